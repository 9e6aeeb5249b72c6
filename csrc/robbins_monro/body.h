#include <float.h>

#include "robbins_monro/flags.h"
#include "robbins_monro/kernels.h"
#include "robbins_monro/rule.h"
#include "tile_steps.h"

#define EACH(i, count, step) _Pragma("GCC unroll 32") for (int i = 0; i < (count); i += (step))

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

/* The lanes whose sample is surely at or below its threshold, and in `sure` those where the bracket
 * decides either way. */
INLINE vmask bracketed(const brackets *signal, ptrdiff_t step, vdouble threshold, vmask *sure)
{
    vmask ones = vload(signal->upper + step) <= threshold;
    *sure = ones | (vload(signal->lower + step) > threshold);
    return ones;
}

/* With the vector along time. Small steps rarely change the next bits, so guess them all at the
 * first iterate, add up the steps, and then check the guesses along the path. */
static int guessed(const tile *work, const double *steps, ptrdiff_t start)
{
    const brackets signal = work->signal;
    double *state = work->state, if_zero = *FIELD(state, INVERTED);
    double surprises[BLOCK_STEPS], path[BLOCK_STEPS];
    const vdouble first = vsplat(*FIELD(state, THRESHOLD)),
                  quantile = vsplat(*FIELD(state, QUANTILE));
    const vdouble low = vsplat(*FIELD(state, LOW)), high = vsplat(*FIELD(state, HIGH));
    vmask sure, guess[BLOCK_STEPS / WIDTH], valid = ~(vmask){0};
    uint32_t bits = 0;
    EACH(t, BLOCK_STEPS, WIDTH) {
        vmask ones = guess[t / WIDTH] = bracketed(&signal, start + t, first, &sure);
        vstore(surprises + t, vselect(ones, quantile - (1 - if_zero), quantile - if_zero));
        bits |= (uint32_t)vbits(ones) << t;
    }
    double last = first[0];
    EACH(t, BLOCK_STEPS, 1) path[t] = last, last = MOVED(last, steps[start + t], surprises[t]);
    EACH(t, BLOCK_STEPS, WIDTH) {
        vdouble iterate = vload(path + t);
        vmask ones = bracketed(&signal, start + t, iterate, &sure);
        valid &= sure & ~(ones ^ guess[t / WIDTH]) & (iterate > low) & (iterate < high);
    }
    if (vbits(~valid) || !(low[0] < last && last < high[0])) return 0;
    *FIELD(state, THRESHOLD) = last;
    *FIELD(state, COUNT) += BLOCK_STEPS;
    note_bits_one(state, if_zero ? ~bits : bits, BLOCK_STEPS, quantile[0]);
    return 1;
}

/* One vector on its way through a block. `up` and `down` are the surprises of a raw 0 and a raw 1.
 * The raw zeros are noted in `zeros`, the next at `place`. */
typedef struct {
    double *state;
    vdouble iterate, count, inverted, up, down, quantile;
    vword zeros, place;
} progress;

INLINE void seek(progress *c, vdouble quantile)
{
    c->up = quantile - c->inverted, c->down = quantile - (1 - c->inverted);
}

INLINE progress begin_block(const tile *work, ptrdiff_t lane)
{
    double *state = lane_state(work->state, lane, ROBBINS_MONRO_FIELDS);
    progress c = {state,
                  load_field(state, THRESHOLD),
                  load_field(state, COUNT),
                  load_field(state, INVERTED),
                  .quantile = load_field(state, QUANTILE),
                  .place = (vword){0} + 1};
    seek(&c, c.quantile);
    return c;
}

/* After `taken` answers. */
INLINE void end_block(const progress *c, vdouble taken)
{
    vdouble recent = load_field(c->state, RECENT), streak = load_field(c->state, STREAK);
    note_bits(&recent, &streak, c->zeros ^ (vword)(c->up > 0), taken);
    store_field(c->state, THRESHOLD, c->iterate), store_field(c->state, COUNT, c->count);
    store_field(c->state, RECENT, recent), store_field(c->state, STREAK, streak);
    store_field(c->state, LAST_QUANTILE, c->quantile);
}

/* Asks the sensor about the lanes whose bits are set in `unsure`, and returns those that gave 1. */
static __attribute__((noinline)) uint64_t ask_sensor(const tile *work, ptrdiff_t t, ptrdiff_t lane,
                                                     uint64_t unsure, const double *iterates,
                                                     int *failed)
{
    const brackets *signal = &work->signal;
    uint64_t ones = 0;
    for (; unsure && !*failed && lane + __builtin_ctzll(unsure) < work->lanes;
         unsure &= unsure - 1) {
        int i = __builtin_ctzll(unsure);
        int bit = signal->resolve(signal->sensor, signal->time + t, signal->channel + lane + i,
                                  iterates[i]);
        *failed = bit == SENSOR_ERROR;
        ones |= (uint64_t)(bit == 1) << i;
    }
    return ones;
}

/* Sets the `unsure` lanes of `zero` as the sensor says. */
INLINE void resolve(const tile *work, ptrdiff_t t, ptrdiff_t lane, int vectors,
                    const progress *each, uint64_t unsure, flags *zero, int *failed)
{
    double iterates[INTERLEAVED * WIDTH];
    EACH(v, vectors, 1) vstore(iterates + v * WIDTH, each[v].iterate);
    uint64_t ones = ask_sensor(work, t, lane, unsure, iterates, failed);
    EACH(v, vectors, 1)
        zero[v] = (zero[v] | flags_of(unsure >> v * WIDTH)) & ~flags_of(ones >> v * WIDTH);
}

/* The raw zeros of step `t`; a gap reads as a 1. `signal` is a copy of the tile's, which the
 * compiler can keep in registers. */
INLINE void observe(const tile *work, const brackets *signal, ptrdiff_t t, ptrdiff_t lane,
                    int vectors, const progress *each, flags *zero, int *failed)
{
    const ptrdiff_t at = t * signal->stride + lane;
    flags any = {0};
    EACH(v, vectors, 1) {
        __builtin_prefetch(signal->ahead + at + v * WIDTH, 0, 2);
        zero[v] = above(vload(signal->upper + at + v * WIDTH), each[v].iterate);
        flags unsure = reached(zero[v], vload(signal->lower + at + v * WIDTH), each[v].iterate);
        any = v ? either(any, unsure) : unsure;
    }
    if (__builtin_expect_with_probability(!bits_of(any), 1, 0.99)) return;
    /* Found again, by another comparison, so that the usual path need not keep them. */
    uint64_t unsure = 0;
    EACH(v, vectors, 1) {
        vmask sure = vload(work->signal.lower + at + v * WIDTH) > each[v].iterate;
        unsure |= (uint64_t)(bits_of(zero[v]) & ~vbits(sure)) << v * WIDTH;
    }
    resolve(work, t, lane, vectors, each, unsure, zero, failed);
}

/* The same by a chord, from the cells in `words`. */
INLINE void observe_chord(const tile *work, const chord *line, ptrdiff_t t, ptrdiff_t lane,
                          int vectors, const progress *each, vword *words, flags *zero, int *failed)
{
    const vdouble margin = vsplat(line->margin);
    vdouble distance[INTERLEAVED], least;
    EACH(v, vectors, 1) {
        vdouble excess = above_chord(line, lane + v * WIDTH, words + v, each[v].iterate);
        zero[v] = above(excess, vsplat(0));
        distance[v] = vabs(excess);
        least = v ? vmin(least, distance[v]) : distance[v];
    }
    if (__builtin_expect_with_probability(!bits_of(above(margin, least)), 1, 0.99)) return;
    uint64_t unsure = 0;
    EACH(v, vectors, 1) unsure |= (uint64_t)bits_of(above(margin, distance[v])) << v * WIDTH;
    resolve(work, t, lane, vectors, each, unsure, zero, failed);
}

/* Eq. (29). Both outcomes are worked out first, so that they are ready when the bit is. */
INLINE vdouble moved(const progress *c, vdouble step, flags zero)
{
    return choose(zero, MOVED(c->iterate, step, c->up), MOVED(c->iterate, step, c->down));
}

INLINE double sum_of(const double *x, ptrdiff_t count)
{
    vdouble sum = {0};
    for (; count >= WIDTH; count -= WIDTH) sum += vload(x + count - WIDTH);
    while (count) sum += x[--count] / WIDTH;
    return vsum(sum);
}

/* The ends of where steps that add up to `path` can take the iterates. */
INLINE void reach_of(const progress *c, double path, vdouble *low, vdouble *high)
{
    vdouble rounding = ROUNDING * (path + vabs(c->iterate)) + DBL_MIN;
    *low = c->iterate + (path * vmin(c->up, c->down) - rounding);
    *high = c->iterate + (path * vmax(c->up, c->down) + rounding);
}

/* Whether they can take a real channel to a bound, or off a chord. */
INLINE int can_escape(const tile *work, ptrdiff_t lane, double path, const chord *line)
{
    progress c = begin_block(work, lane);
    vdouble low, high;
    reach_of(&c, path, &low, &high);
    vmask inside = (low > load_field(c.state, LOW)) & (high < load_field(c.state, HIGH));
    if (line) inside &= (low > vload(line->low + lane)) & (high < vload(line->high + lane));
    return ~vbits(inside) & real_lanes(work, lane);
}

static int confined(const tile *work, const double *steps, ptrdiff_t count, const chord *line)
{
    double path = sum_of(steps, count);
    int escapes = 0;
    for (ptrdiff_t lane = 0; lane < work->lanes; lane += WIDTH)
        escapes |= can_escape(work, lane, path, line);
    return !escapes;
}

static void reach(const tile *work, double path, chord *line)
{
    for (ptrdiff_t lane = 0; lane < work->lanes; lane += WIDTH) {
        progress c = begin_block(work, lane);
        vdouble low, high;
        reach_of(&c, path, &low, &high);
        vstore(line->low + lane, low), vstore(line->high + lane, high);
    }
}

/* `vectors` is a constant here and below, so that each count compiles to a loop of its own. */
INLINE int unprojected_vectors(const tile *work, const double *steps, ptrdiff_t start,
                               ptrdiff_t stop, ptrdiff_t lane, const chord *line, int vectors)
{
    const brackets signal = work->signal;
    progress each[INTERLEAVED];
    int escapes = 0, failed = 0;
    double path = sum_of(steps + start, stop - start);
    EACH(v, vectors, 1) {
        each[v] = begin_block(work, lane + v * WIDTH);
        if (!line) escapes |= can_escape(work, lane + v * WIDTH, path, NULL);
    }
    if (escapes) return 0;
    vword place = (vword){0} + 1, words[INTERLEAVED];
    if (line)
        EACH(v, vectors, 1) words[v] = draw_cells(line, lane + v * WIDTH, signal.time + start);
    for (ptrdiff_t t = start; t < stop; t++, place += place) {
        flags zero[INTERLEAVED];
        if (line)
            observe_chord(work, line, t, lane, vectors, each, words, zero, &failed);
        else
            observe(work, &signal, t, lane, vectors, each, zero, &failed);
        uint64_t next = signal.time + t + 1;
        if (line && next % STEPS_PER_WORD == 0)
            EACH(v, vectors, 1) words[v] = draw_cells(line, lane + v * WIDTH, next);
        EACH(v, vectors, 1) {
            each[v].iterate = moved(each + v, vsplat(steps[t]), zero[v]);
            each[v].zeros = add_where(zero[v], each[v].zeros, place);
        }
    }
    EACH(v, vectors, 1) {
        each[v].count += (double)(stop - start);
        end_block(each + v, vsplat(stop - start));
    }
    return failed ? SENSOR_ERROR : vectors * WIDTH;
}

INLINE int unprojected_lanes(const tile *work, const double *steps, ptrdiff_t start, ptrdiff_t stop,
                             ptrdiff_t lane, const chord *line)
{
    ptrdiff_t vectors = (work->lanes - lane + WIDTH - 1) / WIDTH;
    if (vectors >= INTERLEAVED)
        return unprojected_vectors(work, steps, start, stop, lane, line, INTERLEAVED);
    return vectors >= 2 ? unprojected_vectors(work, steps, start, stop, lane, line, 2)
                        : unprojected_vectors(work, steps, start, stop, lane, line, 1);
}

static int unprojected(const tile *work, const double *steps, ptrdiff_t start, ptrdiff_t stop,
                       ptrdiff_t lane, const chord *line)
{
    return line ? unprojected_lanes(work, steps, start, stop, lane, line)
                : unprojected_lanes(work, steps, start, stop, lane, NULL);
}

/* The tile's answers as numbers, NO_ANSWER beyond its last channel. */
INLINE vdouble told_bits(const tile *work, ptrdiff_t lane)
{
    int32_t __attribute__((vector_size(4 * WIDTH))) bits;
    if (lane + WIDTH <= work->lanes)
        EACH_LANE(i) bits[i] = work->bits[lane + i];
    else
        EACH_LANE(i) bits[i] = lane + i < work->lanes ? work->bits[lane + i] : NO_ANSWER;
    return __builtin_convertvector(bits, vdouble);
}

/* What the plan gives for step `t` of the vector at `lane`. */
INLINE vdouble planned(const double *given, int told, ptrdiff_t t, ptrdiff_t lane)
{
    return told ? vload(given + lane) : vsplat(given[t]);
}

INLINE void keep_vector(const tile *work, ptrdiff_t row, ptrdiff_t lane, vdouble iterate,
                        vdouble bits, vdouble next)
{
    EACH_LANE(i)
        if (lane + i < work->lanes)
            keep(work, row + lane + i, work->applied ? work->applied[lane + i] : iterate[i],
                 (int)bits[i], next[i], -INFINITY, INFINITY);
}

INLINE int projected_vectors(const tile *work, schedule *shared, ptrdiff_t start, ptrdiff_t stop,
                             ptrdiff_t first, history_cursor kept, int told, int vectors)
{
    const brackets signal = work->signal;
    const schedule plan = *shared;
    progress each[2];
    vdouble low[2], high[2], gain[2], power[2], pinned[2];
    int odd[2], failed = 0;
    EACH(v, vectors, 1) {
        each[v] = begin_block(work, first + v * WIDTH);
        const double *state = each[v].state;
        low[v] = load_field(state, LOW), high[v] = load_field(state, HIGH);
        gain[v] = load_field(state, GAIN), power[v] = load_field(state, POWER);
        pinned[v] = load_field(state, LAST_PINNED);
        odd[v] = fractional(power[v]) & real_lanes(work, first + v * WIDTH);
    }
    for (ptrdiff_t t = start; t < stop; t++) {
        flags zero[2], answered;
        if (!told) observe(work, &signal, t, first, vectors, each, zero, &failed);
        ptrdiff_t row = UNLIKELY(t == kept.step) ? next_row(work, &kept) : -1;
        EACH(v, vectors, 1) {
            progress *c = each + v;
            ptrdiff_t lane = first + v * WIDTH, at = t * signal.stride + lane;
            if (told) {
                vdouble bits = told_bits(work, lane);
                answered = above(bits, vsplat(NO_ANSWER));
                zero[v] = reached(answered, bits, vsplat(0));
            } else
                answered = reached(~(flags){0}, vload(signal.lower + at), vload(signal.upper + at));
            vdouble step = plan.steps ? planned(plan.steps, told, t, lane)
                                      : decay(c->count, power[v], odd[v], &shared->known);
            if (plan.divide) step = gain[v] / step;
            if (UNLIKELY(plan.quantiles)) {
                vdouble quantile = planned(plan.quantiles, told, t, lane);
                seek(c, quantile);
                c->quantile = choose(answered, quantile, c->quantile);
            }

            step = choose(answered, step, vsplat(0));
            /* Eq. (30). */
            vdouble next = vclamp(moved(c, step, zero[v]), low[v], high[v]);
            if (UNLIKELY(row >= 0)) {
                vdouble bits = choose(zero[v], c->inverted, 1 - c->inverted);
                keep_vector(work, row, lane, c->iterate, choose(answered, bits, vsplat(NO_ANSWER)),
                            next);
            }
            c->iterate = next, c->count = choose(answered, c->count + 1, c->count);
            c->zeros = add_where(zero[v], c->zeros, c->place);
            c->place = add_where(answered, c->place, c->place);
            vdouble room = vmin(next - low[v], high[v] - next);
            pinned[v] = choose(above(room, vsplat(0)), pinned[v], c->count);
        }
    }
    EACH(v, vectors, 1) {
        progress *c = each + v;
        vdouble taken = c->count - load_field(c->state, COUNT);
        c->quantile = vselect(taken > 0, c->quantile, load_field(c->state, LAST_QUANTILE));
        store_field(c->state, LAST_PINNED, pinned[v]);
        end_block(c, taken);
    }
    return failed ? SENSOR_ERROR : vectors * WIDTH;
}

static int projected(const tile *work, schedule *plan, ptrdiff_t start, ptrdiff_t stop,
                     ptrdiff_t lane, history_cursor kept)
{
    return work->lanes - lane > WIDTH
               ? projected_vectors(work, plan, start, stop, lane, kept, 0, 2)
               : projected_vectors(work, plan, start, stop, lane, kept, 0, 1);
}

static void told_step(const tile *work, schedule *plan)
{
    history_cursor kept = first_kept(work);
    for (ptrdiff_t lane = 0; lane < work->lanes; lane += WIDTH)
        projected_vectors(work, plan, 0, 1, lane, kept, 1, 1);
}

static void shared_steps(double gain, double power, double count, ptrdiff_t length, double *steps)
{
    vdouble counts;
    known_power known = {0};
    EACH_LANE(i) counts[i] = count + i;
    for (ptrdiff_t t = 0; t < length; t += WIDTH, counts += WIDTH) {
        vdouble divisor = decay(counts, vsplat(power), fractional(vsplat(power)), &known);
        vstore(steps + t, gain ? gain / divisor : divisor);
    }
}

const robbins_monro_kernels KERNEL_TABLE(robbins_monro) = {
    told_step, projected, unprojected, guessed, reach, confined, shared_steps};
