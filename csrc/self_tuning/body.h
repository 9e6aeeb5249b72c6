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
    double rounding = 0x1p-51 * at_least(fabs(given->low), fabs(given->high));
    c->link = (response){given->floor, span, curve_inverse(given->quantile),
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

/* `tell` for steps of a built-in sensor that end no block: `steps` and `count` are multiples of
 * four. Nonzero when the sensor failed. */
static int tell_within_block(tuner *c, int64_t count, const brackets *sensor, ptrdiff_t lane,
                             ptrdiff_t t, ptrdiff_t steps, int inverted)
{
    const brackets signal = *sensor;
    const double levels[] = {c->probes[0].asked, c->probes[1].asked};
    const double residuals[] = {-c->probes[0].chance, 1 - c->probes[0].chance,
                                -c->probes[1].chance, 1 - c->probes[1].chance};
    static const double bits_in[] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
    tally seen[2] = {c->probes[0].seen, c->probes[1].seen};
    uint64_t sides = sides_from(c, count);
    for (ptrdiff_t stop = t + steps; t < stop; t += 4, count += 4, sides >>= 4) {
        if (!(count & 63)) sides = sides_from(c, count);
        four_steps four;
        unsigned ones = 0, upper = sides & 15;
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) {
            int side = upper >> i & 1, bit = observe_one(&signal, t + i, lane, levels[side]);
            if (UNLIKELY(bit == SENSOR_ERROR)) return 1;
            bit ^= inverted;
            ones |= bit << i;
            four.residual[i] = residuals[2 * side + bit];
        }
        four.seen[0] = (tally){bits_in[upper ^ 15], bits_in[ones & ~upper]};
        four.seen[1] = (tally){bits_in[upper], bits_in[ones & upper]};
        add_to(seen, four.seen[0]), add_to(seen + 1, four.seen[1]);
        note_four(&c->checks, &four, c->link.target, still_trusting(count));
    }
    c->probes[0].seen = seen[0], c->probes[1].seen = seen[1];
    return 0;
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
        /* Steps before the one that ends the block or goes into the history. */
        ptrdiff_t stop = kept.step >= 0 && kept.step < work->steps ? kept.step : work->steps;
        ptrdiff_t quiet = (ptrdiff_t)between(c->block_end - 1 - *count, 0, (double)(stop - t)) & ~3;
        if (quiet && !((int64_t)*count & 3) && !*finished &&
            c->probes[0].applied == c->probes[0].asked && c->probes[1].applied == c->probes[1].asked) {
            if (tell_within_block(c, (int64_t)*count, &work->signal, lane, t, quiet, inverted)) return 1;
            *count += quiet;
            *threshold = c->probes[side_of(c, (int64_t)*count)].asked;
            if ((t += quiet) == work->steps) break;
        }
        double applied = work->applied ? work->applied[lane] : *threshold;
        int bit = *finished    ? NO_ANSWER
                  : work->bits ? work->bits[lane]
                               : observe_one(&work->signal, t, lane, applied);
        if (bit == SENSOR_ERROR) return 1;
        if (bit != NO_ANSWER) {
            bit = !!bit ^ inverted;
            *threshold = tell(c, (*count)++, applied, bit, finished);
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
