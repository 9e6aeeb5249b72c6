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
                         at_least(given->resolution / 8, rounding) / width_of(c),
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
    vword own;
    EACH_LANE(i) own[i] = 1u << i;
    return (bits & own) == own;
}

/* Bit i of `ones` is step t + i at the level that bit i of `sides` chooses, for a multiple of four
 * steps. Nonzero when the sensor failed. */
INLINE int observe_word(const brackets *signal, ptrdiff_t t, int length, ptrdiff_t lane,
                        const double *levels, uint64_t sides, uint64_t *ones)
{
    uint64_t sure = 0;
    for (int step = 0; step < length; step += WIDTH) {
        vdouble level = vselect(lanes_of(sides >> step), vsplat(levels[1]), vsplat(levels[0]));
        vdouble lower, upper;
        EACH_LANE(i) {
            ptrdiff_t at = (t + step + i) * signal->stride + lane;
            lower[i] = signal->lower[at], upper[i] = signal->upper[at];
        }
        *ones |= (uint64_t)vbits(upper <= level) << step;
        sure |= (uint64_t)vbits(lower > level) << step;
    }
    for (uint64_t unsure = ~(sure | *ones) & ~0ull >> (64 - length); unsure; unsure &= unsure - 1) {
        int step = __builtin_ctzll(unsure);
        int bit = observe_one(signal, t + step, lane, levels[sides >> step & 1]);
        if (bit == SENSOR_ERROR) return 1;
        *ones |= (uint64_t)bit << step;
    }
    return 0;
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
    const double chances[] = {c->probes[0].chance, c->probes[1].chance};
    static const double bits_in[] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
    for (ptrdiff_t steps = taken; steps;) {
        int length = (int)(steps < 64 - (count & 63) ? steps : 64 - (count & 63));
        uint64_t sides = sides_from(c, count), ones = 0, used = ~0ull >> (64 - length);
        if (observe_word(&signal, t, length, lane, levels, sides, &ones)) return SENSOR_ERROR;
        ones = (inverted ? ~ones : ones) & used, sides &= used;
        int upper = __builtin_popcountll(sides);
        add_to(&c->probes[0].seen, (tally){length - upper, __builtin_popcountll(ones & ~sides)});
        add_to(&c->probes[1].seen, (tally){upper, __builtin_popcountll(ones & sides)});
        for (int i = 0; i < length; i += 4, ones >>= 4, sides >>= 4) {
            four_steps four = {.seen = {{bits_in[~sides & 15], bits_in[ones & ~sides & 15]},
                                        {bits_in[sides & 15], bits_in[ones & sides & 15]}}};
            for (int j = 0; j < 4; j += WIDTH)
                vstore(four.residual + j,
                       vwhere(lanes_of(ones >> j), vsplat(1)) -
                           vselect(lanes_of(sides >> j), vsplat(chances[1]), vsplat(chances[0])));
            note_four(&c->checks, &four, c->link.target, evidence_at(c, count + i));
        }
        t += length, count += length, steps -= length;
    }
    if (count >= c->block_end) end_block(c, count), *finished = has_finished(c, count);
    *threshold = c->probes[side_of(c, count)].asked;
    return taken;
}

const self_tuning_kernels KERNEL_TABLE(self_tuning) = {start,          tell,   tell_block,
                                                       answers_needed, so_far, report};
