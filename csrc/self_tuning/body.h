#include "self_tuning/findings.h"
#include "tile_steps.h"

static double start(tuner *c, const tuner_options *given, uint64_t key, ptrdiff_t index)
{
    c->given = *given;
    if (given->resolution) { /* the range ends at its last code */
        double codes = floor(width_of(c) / given->resolution * (1 + 1e-9));
        c->given.high = at_most(given->low + codes * given->resolution, given->high);
    }
    double span = 1 - given->floor - given->lapse;
    double rounding = 0x1p-53 * at_least(fabs(given->low), fabs(given->high));
    c->link = (response){given->floor,
                         span,
                         curve_inverse(given->quantile),
                         given->floor + given->quantile * span,
                         at_least(given->resolution / 8, rounding) / width_of(c),
                         at_most(2 * (1 - span), 1)};
    c->stream = (double)(channel_stream(key, index) >> 11);
    open_book(&c->book, given->confidence);
    begin_opening(c, 0, 2, 0.5, 0.26);
    return c->probes[side_of(c, 0)].asked;
}

static double tell(tuner *c, double count, double applied, int bit, double *finished)
{
    if (take_step(c, (int64_t)count, applied, bit)) *finished = has_finished(c);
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

/* `tell` for steps of a built-in sensor within one block: `steps` and `count` are multiples of
 * four. Nonzero when the sensor failed. */
static int tell_within_block(tuner *c, int64_t count, const brackets *sensor, ptrdiff_t lane,
                             ptrdiff_t t, ptrdiff_t steps, int inverted)
{
    const brackets signal = *sensor;
    const double levels[] = {c->probes[0].asked, c->probes[1].asked};
    const double chances[] = {c->probes[0].chance, c->probes[1].chance};
    static const double bits_in[] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
    while (steps) {
        int length = (int)(steps < 64 - (count & 63) ? steps : 64 - (count & 63));
        uint64_t sides = sides_from(c, count), ones = 0, used = ~0ull >> (64 - length);
        if (observe_word(&signal, t, length, lane, levels, sides, &ones)) return 1;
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
    return 0;
}

/* How many of `steps` steps from `t` come before a missing sample. */
INLINE ptrdiff_t before_gap(const brackets *signal, ptrdiff_t lane, ptrdiff_t t, ptrdiff_t steps)
{
    for (ptrdiff_t i = 0; i < steps; i++) {
        ptrdiff_t at = (t + i) * signal->stride + lane;
        if (IS_GAP(signal->lower[at], signal->upper[at])) return i;
    }
    return steps;
}

INLINE void note_finish(const tile *work, ptrdiff_t steps)
{
    if (work->tick + steps > *work->finish) *work->finish = work->tick + steps;
}

static int advance_channel(const tile *work, ptrdiff_t lane)
{
    double *common = lane_state(work->state, lane, SELF_TUNING_FIELDS);
    tuner *c = (tuner *)FIELD(common - lane % LANES, COMMON_FIELDS) + lane % LANES;
    double *threshold = FIELD(common, THRESHOLD), *count = FIELD(common, COUNT);
    double *finished = FIELD(common, FINISHED);
    int inverted = *FIELD(common, INVERTED) != 0;
    history_cursor kept = first_kept(work);

    for (ptrdiff_t t = 0; t < work->steps && (!*finished || kept.step >= 0); t++) {
        /* Steps of this block before the next that goes into the history. */
        ptrdiff_t stop = kept.step >= 0 && kept.step < work->steps ? kept.step : work->steps;
        ptrdiff_t quiet = (ptrdiff_t)between(c->block_end - *count, 0, (double)(stop - t)) & ~3;
        if ((int64_t)*count & 3 || *finished || c->offset ||
            c->probes[0].applied != c->probes[0].asked ||
            c->probes[1].applied != c->probes[1].asked)
            quiet = 0;
        if (quiet && work->signal.has_gaps) quiet = before_gap(&work->signal, lane, t, quiet) & ~3;
        if (quiet) {
            if (tell_within_block(c, (int64_t)*count, &work->signal, lane, t, quiet, inverted))
                return 1;
            if ((*count += quiet) >= c->block_end) {
                end_block(c, (int64_t)*count);
                if ((*finished = has_finished(c))) note_finish(work, t + quiet);
            }
            *threshold = c->probes[side_of(c, (int64_t)*count)].asked;
            t += quiet - 1;
            continue;
        }
        double applied = work->applied ? work->applied[lane] : *threshold;
        int bit = *finished    ? NO_ANSWER
                  : work->bits ? work->bits[lane]
                               : observe_one(&work->signal, t, lane, applied);
        if (bit == SENSOR_ERROR) return 1;
        if (bit != NO_ANSWER) {
            bit = !!bit ^ inverted;
            *threshold = tell(c, (*count)++, applied, bit, finished);
            if (*finished) note_finish(work, t + 1);
        }
        if (t == kept.step)
            keep(work, next_row(work, &kept) + lane, applied, bit, value_at(c, position_so_far(c)),
                 proven_low(&c->book), proven_high(&c->book));
    }
    return 0;
}

static int advance(const tile *work)
{
    for (ptrdiff_t lane = 0; lane < work->lanes; lane++)
        if (advance_channel(work, lane)) return 1;
    return 0;
}

const self_tuning_kernels KERNEL_TABLE(self_tuning) = {start, tell, advance, report};
