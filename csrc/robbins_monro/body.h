#include <float.h>

#include "robbins_monro/kernels.h"
#include "robbins_monro/rule.h"
#include "tile_steps.h"

#define EACH(i, count, step) _Pragma("GCC unroll 32") for (int i = 0; i < (count); i += (step))

/* How many samples ahead a row of a recording is fetched: six cache lines. */
enum { ROW_PREFETCH = 48 };

/* A vector of eight lies in two groups. */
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

INLINE void update_field(double *state, int field, vmask where, vdouble x)
{
    store_field(state, field, vselect(where, x, load_field(state, field)));
}

/* With the vector along time. Small steps rarely change the next bits, so guess them all at the
 * first iterate, add up the steps, and then check the guesses along the path. */
static int guessed(const tile *work, const schedule *plan, ptrdiff_t start)
{
    const brackets signal = work->signal;
    const double *steps = plan->steps + start;
    double *state = work->state, if_zero = *FIELD(state, INVERTED);
    double surprises[GUESSED_STEPS], path[GUESSED_STEPS];
    const vdouble first = vsplat(*FIELD(state, THRESHOLD)),
                  quantile = vsplat(*FIELD(state, QUANTILE));
    const vdouble low = vsplat(*FIELD(state, LOW)), high = vsplat(*FIELD(state, HIGH));
    vmask sure, guess[GUESSED_STEPS / WIDTH], valid = ~(vmask){0};
    uint32_t bits = 0;
    EACH(t, GUESSED_STEPS, WIDTH) {
        vmask ones = guess[t / WIDTH] = bracketed(&signal, start + t, 0, first, &sure);
        vstore(surprises + t, vselect(ones, quantile - (1 - if_zero), quantile - if_zero));
        bits |= (uint32_t)vbits(ones) << t;
    }
    double last = first[0];
    EACH(t, GUESSED_STEPS, 1) path[t] = last, last = MOVED(last, steps[t], surprises[t]);
    EACH(t, GUESSED_STEPS, WIDTH) {
        vdouble iterate = vload(path + t);
        vmask ones = bracketed(&signal, start + t, 0, iterate, &sure);
        valid &= sure & ~(ones ^ guess[t / WIDTH]) & (iterate > low) & (iterate < high);
    }
    if (vbits(~valid) || !(low[0] < last && last < high[0])) return 0;
    *FIELD(state, THRESHOLD) = last;
    *FIELD(state, COUNT) += GUESSED_STEPS;
    if (plan->noting) note_bits_one(state, if_zero ? ~bits : bits, GUESSED_STEPS);
    return 1;
}

/* The sizes of the steps of the `real` lanes, which have had `count` observations. */
INLINE vdouble step_at(schedule *plan, ptrdiff_t at, int by_lane, vdouble gain, vdouble power,
                       vdouble count, int real)
{
    vdouble step = !plan->steps ? decay(count, power, real, &plan->known)
                   : by_lane    ? vload(plan->steps + at)
                                : vsplat(plan->steps[at]);
    return plan->divide ? gain / step : step;
}

INLINE vmask present(const brackets *signal, ptrdiff_t t, ptrdiff_t lane)
{
    ptrdiff_t at = t * signal->stride + lane;
    return ~IS_GAP(vload(signal->lower + at), vload(signal->upper + at));
}

INLINE void append_bit(vword *bits, vword *taken, vmask ones, vmask answered)
{
    *bits |= (vword)(ones & answered) & ((vword){0} + 1) << *taken;
    *taken -= (vword)answered;
}

INLINE void note_block(double *state, vword raw, vword taken)
{
    vdouble recent = load_field(state, RECENT), streak = load_field(state, STREAK);
    note_bits(&recent, &streak, load_field(state, STREAK_CAP),
              raw ^ (vword)(load_field(state, INVERTED) > 0), taken);
    store_field(state, RECENT, recent), store_field(state, STREAK, streak);
}

/* One vector on its way through an unprojected block. */
typedef struct {
    double *state;
    vdouble iterate, least, most, down, up, gain, power, count, sum;
    vword bits, taken;
    vmask sure;
    int real;
} progress;

INLINE progress begin_block(const tile *work, ptrdiff_t lane)
{
    double *state = lane_state(work->state, lane, ROBBINS_MONRO_FIELDS);
    vdouble iterate = load_field(state, THRESHOLD), if_zero = load_field(state, INVERTED);
    vdouble quantile = load_field(state, QUANTILE);
    return (progress){state,
                      iterate,
                      iterate,
                      iterate,
                      .down = quantile - (1 - if_zero),
                      .up = quantile - if_zero,
                      .real = real_lanes(work, lane),
                      .gain = load_field(state, GAIN),
                      .power = load_field(state, POWER),
                      .count = load_field(state, COUNT),
                      .sure = ~(vmask){0}};
}

INLINE void step_unprojected(progress *c, schedule *plan, const brackets *signal, ptrdiff_t t,
                             ptrdiff_t lane, int kind)
{
    vmask sure, ones = bracketed(signal, t, lane, c->iterate, &sure);
    vmask answered = kind == OWN_STEPS ? present(signal, t, lane) : ~(vmask){0};
    vdouble step = kind == OWN_STEPS ? step_at(plan, t, 0, c->gain, c->power, c->count, c->real)
                                     : vsplat(plan->steps[t]);
    if (kind == EXACT) { /* bound by memory: the fewest operations, and each row fetched ahead */
        const double *samples = signal->upper + t * signal->stride + lane;
        __builtin_prefetch(samples + ROW_PREFETCH, 0, 2);
        c->sum += vload(samples); /* to catch a NaN */
        c->iterate = MOVED(c->iterate, step, vselect(ones, c->down, c->up));
    } else { /* bound by latency: both outcomes are ready when the bit is. A gap reads as a 1. */
        vdouble lowered = vselect(answered, MOVED(c->iterate, step, c->down), c->iterate);
        c->iterate = vselect(ones, lowered, MOVED(c->iterate, step, c->up));
        c->sure &= sure;
    }
    c->least = vmin(c->least, c->iterate), c->most = vmax(c->most, c->iterate);
    if (kind == OWN_STEPS) c->count += vwhere(answered, vsplat(1));
    append_bit(&c->bits, &c->taken, ones, answered);
}

/* `kind` and `vectors` are constants, so that each pair compiles to a loop without a branch. */
INLINE int unprojected(const tile *work, schedule *plan, ptrdiff_t start, ptrdiff_t lane, int kind,
                       int vectors)
{
    const brackets signal = work->signal;
    schedule local = *plan;
    progress each[INTERLEAVED];
    int lost = 0;
    EACH(v, vectors, 1) each[v] = begin_block(work, lane + v * WIDTH);
    EACH(t, BLOCK_STEPS, 1)
        EACH(v, vectors, 1)
            step_unprojected(each + v, &local, &signal, start + t, lane + v * WIDTH, kind);
    plan->known = local.known;
    EACH(v, vectors, 1) {
        const progress *c = each + v;
        vmask won = c->sure & (c->sum == c->sum) & (c->least > load_field(c->state, LOW)) &
                    (c->most < load_field(c->state, HIGH));
        if (UNLIKELY(~vbits(won) & c->real)) {
            lost |= 1 << v;
            continue;
        }
        store_field(c->state, THRESHOLD, c->iterate);
        store_field(c->state, COUNT, c->count + (kind == OWN_STEPS ? 0.0 : BLOCK_STEPS));
        if (plan->noting) note_block(c->state, c->bits, c->taken);
    }
    return lost;
}

#define UNPROJECTED(kind)                                                                          \
    static int unprojected_##kind(const tile *work, schedule *plan, ptrdiff_t t, ptrdiff_t lane,   \
                                  int vectors)                                                     \
    {                                                                                              \
        return vectors == 1 ? unprojected(work, plan, t, lane, kind, 1)                            \
                            : unprojected(work, plan, t, lane, kind, INTERLEAVED);                 \
    }
UNPROJECTED(BRACKETED)
UNPROJECTED(EXACT)
UNPROJECTED(OWN_STEPS)

static int projected(const tile *work, schedule *plan, ptrdiff_t start, ptrdiff_t stop,
                     ptrdiff_t lane, history_cursor kept)
{
    const brackets *signal = &work->signal;
    double *state = lane_state(work->state, lane, ROBBINS_MONRO_FIELDS);
    vdouble iterate = load_field(state, THRESHOLD), count = load_field(state, COUNT);
    vdouble low = load_field(state, LOW), high = load_field(state, HIGH);
    vdouble quantile = load_field(state, QUANTILE), pinned = load_field(state, LAST_PINNED);
    vword raw = {0}, taken = {0};
    /* The bit that a raw 0 stands for, and a raw 1. */
    vdouble if_zero = load_field(state, INVERTED), if_one = 1 - if_zero;
    int real = real_lanes(work, lane), failed = 0;

    for (ptrdiff_t t = start; t < stop; t++) {
        vdouble step = step_at(plan, work->bits ? lane : t, work->bits != NULL,
                               load_field(state, GAIN), load_field(state, POWER), count, real);
        if (plan->quantiles)
            quantile = work->bits ? vload(plan->quantiles + lane) : vsplat(plan->quantiles[t]);

        vmask answered, ones;
        if (work->bits) {
            vdouble told = told_bits(work, lane);
            answered = told >= 0, ones = told > 0;
        } else {
            answered = present(signal, t, lane);
            ones = observe(work, signal, t, lane, real, iterate, &failed);
        }

        vdouble next = vselect(ones, next_iterate(iterate, step, quantile - if_one, low, high),
                               next_iterate(iterate, step, quantile - if_zero, low, high));
        next = vselect(answered, next, iterate);
        count += vwhere(answered, vsplat(1));
        pinned = vselect(answered & ((next <= low) | (next >= high)), count, pinned);
        append_bit(&raw, &taken, ones, answered);
        if (plan->quantiles) {
            update_field(state, GIVEN_QUANTILE, answered, quantile);
            update_field(state, LAST_GIVEN, answered, count);
            update_field(state, STREAK_CAP, answered, vsplat(DBL_MAX));
        }
        if (t == kept.step) {
            vmask bits = ((ones ^ (if_zero > 0)) & 1) | ~answered;
            ptrdiff_t at = next_row(work, &kept) + lane;
            EACH_LANE(i)
                if (real >> i & 1)
                    keep(work, at + i, work->applied ? work->applied[lane + i] : iterate[i],
                         (int)bits[i], next[i], -INFINITY, INFINITY);
        }
        iterate = next;
    }
    store_field(state, THRESHOLD, iterate), store_field(state, COUNT, count);
    store_field(state, LAST_PINNED, pinned);
    if (plan->noting) note_block(state, raw, taken);
    return failed;
}

static void shared_steps(double gain, double power, double count, ptrdiff_t length, double *steps)
{
    vdouble counts;
    known_power known = {0};
    EACH_LANE(i) counts[i] = count + i;
    for (ptrdiff_t t = 0; t < length; t += WIDTH, counts += WIDTH) {
        vdouble divisor = decay(counts, vsplat(power), (1 << WIDTH) - 1, &known);
        vstore(steps + t, gain ? gain / divisor : divisor);
    }
}

const robbins_monro_kernels KERNEL_TABLE(robbins_monro) = {
    WIDTH,
    projected,
    {unprojected_BRACKETED, unprojected_EXACT, unprojected_OWN_STEPS},
    guessed,
    shared_steps};
