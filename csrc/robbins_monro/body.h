#include "robbins_monro/kernels.h"
#include "robbins_monro/rule.h"
#include "tile_steps.h"

/* Constant arguments, so that each use of a function compiles to a loop of its own. */
enum {
    TOLD = 1,  /* one step of answers, which may be missing */
    EXACT = 2, /* each bracket is one sample */
    ALONE = 4, /* the tile is one vector wide */
    GAPS = 8,  /* samples may be missing */
    OWN = 16   /* channels differ in their steps, or may come to */
};

enum { STINT = 8, LEAP = 32 };

/* A vector of eight spans two groups. */
enum { NEXT_GROUP = LANES * ROBBINS_MONRO_FIELDS };

INLINE vdouble load_field(const double *state, int field)
{
    const double *first = FIELD(state, field);
#if WIDTH == 8
    return SHUFFLE(_mm256_loadu_pd(first), _mm256_loadu_pd(first + NEXT_GROUP), 0, 1, 2, 3, 4, 5, 6,
                   7);
#else
    return vload(first);
#endif
}

INLINE void store_field(double *state, int field, vdouble x)
{
#if WIDTH == 8
    _mm256_storeu_pd(FIELD(state, field), SHUFFLE(x, x, 0, 1, 2, 3));
    _mm256_storeu_pd(FIELD(state, field) + NEXT_GROUP, SHUFFLE(x, x, 4, 5, 6, 7));
#else
    vstore(FIELD(state, field), x);
#endif
}

/* For one channel with the vector along time. Small steps rarely change the next bits, so guess
 * them all at the first iterate, add up the steps, and then check the guesses along the path.
 * Returns whether they held; if not, nothing has changed. */
INLINE int leap(double *state, const brackets *signal, const double *steps, ptrdiff_t start)
{
    double surprises[LEAP], path[LEAP], if_zero = *FIELD(state, INVERTED);
    const vdouble first = vsplat(*FIELD(state, THRESHOLD)),
                  quantile = vsplat(*FIELD(state, QUANTILE));
    const vdouble low = vsplat(*FIELD(state, LOW)), high = vsplat(*FIELD(state, HIGH));
    vmask sure, guess[LEAP / WIDTH], valid = ~(vmask){0};
#pragma GCC unroll 16
    for (int t = 0; t < LEAP; t += WIDTH) {
        guess[t / WIDTH] = bracketed(signal, start + t, 0, first, &sure);
        vstore(surprises + t,
               vselect(guess[t / WIDTH], quantile - (1 - if_zero), quantile - if_zero));
    }
    double last = first[0];
#pragma GCC unroll 32
    for (int t = 0; t < LEAP; t++)
        path[t] = last, last = MOVED(last, steps[start + t], surprises[t]);
#pragma GCC unroll 16
    for (int t = 0; t < LEAP; t += WIDTH) {
        vdouble iterate = vload(path + t);
        vmask ones = bracketed(signal, start + t, 0, iterate, &sure);
        valid &= sure & ~(ones ^ guess[t / WIDTH]) & (iterate > low) & (iterate < high);
    }
    if (vbits(~valid) || !(low[0] < last && last < high[0])) return 0;
    *FIELD(state, THRESHOLD) = last;
    *FIELD(state, COUNT) += LEAP;
    return 1;
}

/* The sizes of step `t` for the `real` lanes, which have had `count` observations. */
INLINE vdouble step_at(const schedule *plan, int form, const double *state, ptrdiff_t t,
                       ptrdiff_t lane, vdouble count, int real, known_power *known)
{
    vdouble step = !plan->steps  ? decay(count, load_field(state, POWER), real, known)
                   : form & TOLD ? vload(plan->steps + lane)
                                 : vsplat(plan->steps[t]);
    return plan->divide ? load_field(state, GAIN) / step : step;
}

INLINE vmask present(const brackets *signal, ptrdiff_t t, ptrdiff_t lane)
{
    ptrdiff_t at = t * signal->stride + lane;
    return ~IS_GAP(vload(signal->lower + at), vload(signal->upper + at));
}

/* A stint of steps without a branch, on the bet that it needs neither a bound nor the sensor.
 * Returns whether that held; if not, nothing has changed. */
INLINE int glide(double *state, const brackets *signal, const schedule *plan, int form,
                 ptrdiff_t start, ptrdiff_t lane, int real, known_power *known)
{
    vdouble iterate = load_field(state, THRESHOLD), least = iterate, most = iterate, sum = {0};
    vdouble if_zero = load_field(state, INVERTED), quantile = load_field(state, QUANTILE);
    vdouble down = quantile - (1 - if_zero), up = quantile - if_zero;
    vdouble count = load_field(state, COUNT);
    vmask valid = ~(vmask){0};
#pragma GCC unroll 8
    for (ptrdiff_t t = start; t < start + STINT; t++) {
        vmask sure, ones = bracketed(signal, t, lane, iterate, &sure);
        if (form & EXACT)
            sum += vload(signal->upper + t * signal->stride + lane); /* to catch a NaN */
        else
            valid &= sure;
        vdouble step = form & OWN ? step_at(plan, form, state, t, lane, count, real, known)
                                  : vsplat(plan->steps[t]);
        vmask answered = form & OWN ? present(signal, t, lane) : ~(vmask){0};
        if (form & OWN) {
            vdouble lower = vselect(answered, MOVED(iterate, step, down), iterate);
            iterate = vselect(ones, lower, MOVED(iterate, step, up)); /* a gap reads as a 1 */
            count += vwhere(answered, vsplat(1));
        } else if (form == EXACT) {
            /* bound by memory: fewest operations, and each row fetched ahead */
            __builtin_prefetch(signal->upper + t * signal->stride + lane + 48, 0, 2);
            iterate = MOVED(iterate, step, vselect(ones, down, up));
        } else { /* bound by latency: both outcomes are ready when the bit is */
            iterate = vselect(ones, MOVED(iterate, step, down), MOVED(iterate, step, up));
        }
        least = vmin(least, iterate), most = vmax(most, iterate);
    }
    valid &= (sum == sum) & (least > load_field(state, LOW)) & (most < load_field(state, HIGH));
    if (UNLIKELY(~vbits(valid) & real)) return 0;
    store_field(state, THRESHOLD, iterate);
    store_field(state, COUNT, form & OWN ? count : count + (double)STINT);
    return 1;
}

/* Steps of one vector, with everything that a step can need. Nonzero when the sensor failed. */
INLINE int walk(const tile *work, schedule plan, int form, ptrdiff_t start, ptrdiff_t stop,
                ptrdiff_t lane, history_cursor kept, known_power *known)
{
    const brackets signal = work->signal;
    double *state = lane_state(work->state, lane, ROBBINS_MONRO_FIELDS);
    vdouble iterate = load_field(state, THRESHOLD), count = load_field(state, COUNT);
    vdouble low = load_field(state, LOW), high = load_field(state, HIGH);
    vdouble quantile = load_field(state, QUANTILE), pinned = load_field(state, LAST_PINNED);
    /* The bit that a raw 0 stands for, and a raw 1. */
    vdouble if_zero = load_field(state, INVERTED), if_one = 1 - if_zero;
    int real = real_lanes(work, lane), failed = 0;

    for (ptrdiff_t t = start; t < stop; t++) {
        vdouble step = step_at(&plan, form, state, t, lane, count, real, known);
        if (plan.quantiles)
            quantile = form & TOLD ? vload(plan.quantiles + lane) : vsplat(plan.quantiles[t]);

        vmask answered = ~(vmask){0}, ones;
        if (form & TOLD) {
            vdouble bits = told_bits(work, lane);
            answered = bits >= 0, ones = bits > 0;
        } else {
            if (form & GAPS) answered = present(&signal, t, lane);
            ones = observe(work, &signal, t, lane, real, iterate, &failed);
        }

        vdouble next = vselect(ones, next_iterate(iterate, step, quantile - if_one, low, high),
                               next_iterate(iterate, step, quantile - if_zero, low, high));
        if (form & (TOLD | GAPS)) next = vselect(answered, next, iterate);
        count += vwhere(answered, vsplat(1));
        pinned = vselect(answered & ((next <= low) | (next >= high)), count, pinned);

        if (t == kept.step) {
            ptrdiff_t at = next_row(work, &kept) + lane;
            vmask bits = ((ones ^ (if_zero > 0)) & 1) | ~answered;
            EACH_LANE(i)
                if (real >> i & 1)
                    keep(work, at + i, work->applied ? work->applied[lane + i] : iterate[i],
                         (int)bits[i], next[i], -INFINITY, INFINITY);
        }
        iterate = next;
    }
    store_field(state, THRESHOLD, iterate);
    store_field(state, COUNT, count);
    store_field(state, LAST_PINNED, pinned);
    return failed;
}

static __attribute__((noinline)) int walk_on_sensor(const tile *work, const schedule *plan,
                                                    ptrdiff_t start, ptrdiff_t stop, ptrdiff_t lane,
                                                    history_cursor kept, known_power *known)
{
    return work->signal.has_gaps ? walk(work, *plan, GAPS, start, stop, lane, kept, known)
                                 : walk(work, *plan, 0, start, stop, lane, kept, known);
}

/* Stint by stint across the tile, so that the processor overlaps neighbouring vectors. */
INLINE int advance_on_sensor(const tile *work, const schedule *plan, int form)
{
    const brackets signal = work->signal;
    const ptrdiff_t lanes = form & ALONE ? 1 : work->lanes;
    history_cursor kept = first_kept(work);
    known_power known = {0};
    const schedule local = *plan;
    int may_glide = !plan->quantiles, misses = 0;
    int along_time = form & ALONE && may_glide && work->lanes == 1 && signal.stride == 1;
    for (ptrdiff_t start = 0; start < work->steps; start += STINT) {
        /* Large steps spoil most guesses, so a few misses end the leaps for this tile. */
        while (along_time && misses < 4 && !(start % LEAP) &&
               start + LEAP <=
                   (kept.step >= 0 && kept.step < work->steps ? kept.step : work->steps)) {
            if (!leap(work->state, &signal, plan->steps, start)) {
                misses++;
                break;
            }
            start += LEAP;
        }
        ptrdiff_t stop = start + STINT < work->steps ? start + STINT : work->steps;
        int plain = may_glide && stop == start + STINT && (kept.step < 0 || kept.step >= stop);
        for (ptrdiff_t lane = 0; lane < lanes; lane += WIDTH) {
            double *state = lane_state(work->state, lane, ROBBINS_MONRO_FIELDS);
            if (plain &&
                glide(state, &signal, &local, form, start, lane, real_lanes(work, lane), &known))
                continue;
            if (walk_on_sensor(work, plan, start, stop, lane, kept, &known)) return 1;
        }
        while (kept.step >= 0 && kept.step < stop) next_row(work, &kept);
    }
    return 0;
}

static int advance(const tile *work, const schedule *plan)
{
    PASS_DOWN_IF(work->bits || work->lanes % WIDTH || work->lanes == WIDTH, robbins_monro,
                 advance(work, plan));
    if (work->bits) {
        const history_cursor kept = first_kept(work);
        known_power known = {0};
        for (ptrdiff_t lane = 0; lane < work->lanes; lane += WIDTH)
            walk(work, *plan, TOLD, 0, 1, lane, kept, &known);
        return 0;
    }
    /* A lone vector that cannot glide has no use for stints. */
    if (work->lanes <= WIDTH && (plan->quantiles || work->history.every == 1))
        return walk_on_sensor(work, plan, 0, work->steps, 0, first_kept(work), &(known_power){0});
    if (plan->divide || work->signal.has_gaps) return advance_on_sensor(work, plan, OWN);
    int exact = work->signal.lower == work->signal.upper;
    if (work->lanes <= WIDTH)
        return exact ? advance_on_sensor(work, plan, ALONE | EXACT)
                     : advance_on_sensor(work, plan, ALONE);
    return exact ? advance_on_sensor(work, plan, EXACT) : advance_on_sensor(work, plan, 0);
}

static void shared_steps(double gain, double power, double count, ptrdiff_t length, double *steps)
{
    PASS_DOWN_IF(WIDTH > LANES, robbins_monro, shared_steps(gain, power, count, length, steps));
    vdouble counts;
    known_power known = {0};
    EACH_LANE(i) counts[i] = count + i;
    for (ptrdiff_t t = 0; t < length; t += WIDTH, counts += WIDTH) {
        vdouble divisor = decay(counts, vsplat(power), (1 << WIDTH) - 1, &known);
        vstore(steps + t, gain ? gain / divisor : divisor);
    }
}

const robbins_monro_kernels KERNEL_TABLE(robbins_monro) = {advance, shared_steps};
