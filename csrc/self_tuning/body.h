#include "self_tuning/findings.h"

static double start(tuner *c, const tuner_options *given, uint64_t key, ptrdiff_t index)
{
    c->given = *given;
    if (given->resolution) { /* the range ends at its last code */
        double codes = floor(width_of(c) / given->resolution * (1 + 1e-9));
        c->given.high = at_most(given->low + codes * given->resolution, given->high);
    }
    double rise = 1 - given->floor - given->lapse;
    double rounding = 0x1p-53 * at_least(fabs(given->low), fabs(given->high));
    c->link = (response){given->floor,
                         rise,
                         curve_inverse(given->quantile),
                         given->floor + given->quantile * rise,
                         at_least(FINEST_CODES * given->resolution, rounding) / width_of(c),
                         at_most(2 * (1 - rise), 1)};
    c->stream = (double)(channel_stream(key, index) >> 11);
    open_cells(&c->bets, given->confidence);
    begin_opening(c, 0, FIRST_SCALE, 0.5, FIRST_ERROR);
    double first = c->probes[side_of(c, 0)].asked;
    c->rig = (rig_log){{first, first}, {first, first}, EPOCH, first, first, 0, 0};
    return first;
}

static double tell(tuner *c, double count, double applied, int bit, double *finished)
{
    if (take_step(c, (int64_t)count, applied, bit)) *finished = has_finished(c, count + 1);
    return c->probes[side_of(c, (int64_t)count + 1)].asked;
}

/* Lane i is set if bit i is. */
INLINE vmask lanes_of(uint64_t bits)
{
#define LANES_OF(n) {-(n & 1), -(n >> 1 & 1), -(n >> 2 & 1), -(n >> 3)}
#define FOUR_FROM(n) LANES_OF((n)), LANES_OF((n + 1)), LANES_OF((n + 2)), LANES_OF((n + 3))
    static const int64_t table[16][4] = {FOUR_FROM(0), FOUR_FROM(4), FOUR_FROM(8), FOUR_FROM(12)};
    vmask lanes;
    memcpy(&lanes, table[bits & 15], sizeof lanes);
    return lanes;
}

INLINE vdouble column(const double *top, ptrdiff_t stride)
{
    vdouble x;
    EACH_LANE(i) x[i] = top[i * stride];
    return x;
}

/* Bit i of `ones` is step t + i at the level that bit i of `sides` chooses, for a multiple of four
 * steps. Nonzero when the sensor failed. */
INLINE int observe_word(const brackets *signal, ptrdiff_t t, int length, ptrdiff_t lane,
                        const double *levels, uint64_t sides, uint64_t *ones)
{
    const ptrdiff_t stride = signal->stride, first = t * stride + lane;
    const double *lower = signal->lower + first, *upper = signal->upper + first;
    uint64_t sure = 0;
    for (int step = 0; step < length; step += WIDTH) {
        vdouble level = vselect(lanes_of(sides >> step), vsplat(levels[1]), vsplat(levels[0]));
        *ones |= (uint64_t)vbits(column(upper, stride) <= level) << step;
        sure |= (uint64_t)vbits(column(lower, stride) > level) << step;
        lower += WIDTH * stride, upper += WIDTH * stride;
    }
    for (uint64_t unsure = ~(sure | *ones) & ~0ull >> (64 - length); unsure; unsure &= unsure - 1) {
        int step = __builtin_ctzll(unsure);
        int bit = observe_one(signal, t + step, lane, levels[sides >> step & 1]);
        if (bit == SENSOR_ERROR) return 1;
        *ones |= (uint64_t)bit << step;
    }
    return 0;
}

INLINE void count_by_side(tally *lower, tally *upper, int length, uint64_t sides, uint64_t ones)
{
    uint64_t used = ~0ull >> (64 - length);
    int above = __builtin_popcountll(sides & used);
    add_to(lower, (tally){length - above, __builtin_popcountll(ones & ~sides & used)});
    add_to(upper, (tally){above, __builtin_popcountll(ones & sides & used)});
}

/* The tests of steadiness on such steps: by fours... */
INLINE void note_fours(tuner *c, int length, uint64_t sides, uint64_t ones, slow_evidence kind)
{
    const vdouble lower = vsplat(c->probes[0].chance), upper = vsplat(c->probes[1].chance);
    fast_test test = resume(&c->checks);
    for (int i = 0; i < length; i += 4, ones >>= 4, sides >>= 4) {
        double residual[4];
        for (int j = 0; j < 4; j += WIDTH)
            vstore(residual + j, vwhere(lanes_of(ones >> j), vsplat(1)) -
                                     vselect(lanes_of(sides >> j), upper, lower));
        note_four(&c->checks, &test, residual, kind);
    }
    put_away(&c->checks, &test);
}

/* ...and by spans, of which the first may have begun and the last may stay unfinished. */
INLINE void note_spans(steadiness *sums, int64_t count, int length, uint64_t sides, uint64_t ones,
                       double target)
{
    for (int rest = SPAN - (count & (SPAN - 1)); rest <= length; rest = SPAN) {
        tally seen[] = {sums->seen[0], sums->seen[1]};
        count_by_side(seen, seen + 1, rest, sides, ones);
        note_span(sums, seen, target);
        length -= rest, sides >>= rest, ones >>= rest;
    }
    if (length) count_by_side(sums->seen, sums->seen + 1, length, sides, ones);
}

/* How many of `steps` steps from `t` are whole fours of one block, all answered as asked. */
INLINE ptrdiff_t plain_steps(const tuner *c, int64_t count, const brackets *signal, ptrdiff_t lane,
                             ptrdiff_t t, ptrdiff_t steps)
{
    if (count & 3 || c->offset || c->probes[0].applied != c->probes[0].asked ||
        c->probes[1].applied != c->probes[1].asked)
        return 0;
    steps = (ptrdiff_t)between(c->block_end - count, 0, (double)steps);
    for (ptrdiff_t i = 0, at = t * signal->stride + lane; signal->has_gaps && i < steps;
         i++, at += signal->stride)
        if (IS_GAP(signal->lower[at], signal->upper[at])) steps = i;
    return steps & ~3;
}

static ptrdiff_t tell_block(tuner *c, double before, const brackets *sensor, ptrdiff_t lane,
                            ptrdiff_t t, ptrdiff_t most, int inverted, double *threshold,
                            double *finished)
{
    int64_t count = (int64_t)before;
    const ptrdiff_t taken = plain_steps(c, count, sensor, lane, t, most);
    if (!taken) return 0;
    const brackets signal = *sensor;
    const double levels[] = {c->probes[0].asked, c->probes[1].asked};
    for (ptrdiff_t steps = taken; steps;) {
        int length = (int)(steps < 64 - (count & 63) ? steps : 64 - (count & 63));
        if (count < YOUNG) length = (int)at_most(length, YOUNG - count);
        uint64_t sides = sides_from(c, count), ones = 0;
        if (observe_word(&signal, t, length, lane, levels, sides, &ones)) return SENSOR_ERROR;
        ones = inverted ? ~ones : ones;
        count_by_side(&c->probes[0].seen, &c->probes[1].seen, length, sides, ones);
        slow_evidence kind = evidence_at(c, count);
        note_fours(c, length, sides, ones, kind);
        if (kind == WRONG_SIDE) note_spans(&c->checks, count, length, sides, ones, c->link.target);
        t += length, count += length, steps -= length;
    }
    if (count >= c->block_end) end_block(c, count), *finished = has_finished(c, count);
    *threshold = c->probes[side_of(c, count)].asked;
    return taken;
}

const self_tuning_kernels KERNEL_TABLE(self_tuning) = {start,          tell,   tell_block,
                                                       answers_needed, so_far, report};
