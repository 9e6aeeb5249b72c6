#include "random.h"
#include "self_tuning/kernels.h"
#include "tile_steps.h"
#ifndef P
#define P(i, x) (x)
#endif
#include "self_tuning/bank.h"
#include "self_tuning/line.h"
#include "self_tuning/betting.h"
#include "self_tuning/steadiness.h"

INLINE double width_of(const tuner *c) { return c->given.high - c->given.low; }

INLINE double position_of(const tuner *c, double threshold)
{
    return (threshold - c->given.low) / width_of(c);
}

INLINE double threshold_at(const tuner *c, double position)
{
    return position < 1 ? c->given.low + at_least(position, 0) * width_of(c) : c->given.high;
}

/* Bit i is the side of step i of the 64 that hold `count`. */
INLINE uint64_t sides_around(const tuner *c, int64_t count)
{
    return random_word((uint64_t)(int64_t)c->stream, count >> 6);
}

INLINE int side_of(const tuner *c, int64_t count) { return sides_around(c, count) >> (count & 63) & 1; }

INLINE void add_to(tally *sum, tally more)
{
    sum->trials += more.trials;
    sum->ones += more.ones;
}

/* Several standard errors to either side: near enough to lose little, far enough to show the
 * noise's scale and to win bets. While the error exceeds the noise, this is nearly bisection. */
INLINE double reach_for(double error, double scale, double errors)
{
    double wanted = errors * error, most = P(9, 1.0) * scale;
    return wanted * most / sqrt(wanted * wanted + most * most) + P(10, 0.2) * error;
}

static void place_probes(tuner *c, int64_t count)
{
    /* Where guesses give ones, zeros tell more, and they are worth most a little above the value. */
    double lean = (2 * c->link.floor + c->link.span - 1) * P(26, 0.5) * c->error;
    double centre = between(c->value, 0, 1), at[2];
    for (int side = 0; side < 2; side++) {
        /* A side with no bound yet is probed further out, where bets win sooner. */
        int open = c->block_end && isinf(c->book.edge[side ? cell_count(&c->book) : 0]);
        at[side] = centre + lean + (side ? 1 : -1) * (open ? P(28, 1.5) : 1) * c->reach;
    }
    /* A value that seems to lie outside is checked at the near end, and now and then at the far one,
     * which is the only place where reversed polarity shows. */
    if (c->value != centre && c->ends[centre > 0].trials >= 4) {
        int far = centre == 0;
        at[!far] = centre;
        if (c->ends[far].trials < c->ends[!far].trials / 2) at[far] = far;
    }
    if (!c->given.resolution) {
        for (int side = 0; side < 2; side++) c->probes[side].asked = threshold_at(c, at[side]);
        return;
    }
    /* Codes on both sides of the value; if it may sit on one, its two neighbours take turns. */
    double codes = width_of(c) / c->given.resolution;
    double sway = random_word((uint64_t)(int64_t)c->stream, ~count) & 1 ? 1 : -1;
    double below = floor(centre * codes + sway * at_most(c->error * codes, 0.25));
    double code[2] = {at_most(rint(at[0] * codes), below), at_least(rint(at[1] * codes), below + 1)};
    for (int side = 0; side < 2; side++)
        c->probes[side].asked =
            at_most(c->given.low + between(code[side], 0, rint(codes)) * c->given.resolution, c->given.high);
}

INLINE void cut_book(tuner *c, double threshold)
{
    cut_at(&c->book, threshold, threshold_at(c, c->value), c->reach * width_of(c));
}

INLINE void applied_positions(const tuner *c, double *positions)
{
    for (int side = 0; side < 2; side++) positions[side] = position_of(c, c->probes[side].applied);
}

static void predict_probes(tuner *c)
{
    double positions[2];
    applied_positions(c, positions);
    predict(&c->line, &c->link, positions, c->probes);
}

static void begin_block(tuner *c, int64_t count)
{
    c->value = crossing(&c->line);
    c->error = crossing_error(&c->line);
    c->scale = 1 / c->line.slope;
    c->reach = at_least(reach_for(c->error, c->scale * P(21, 1), P(12, 3.6)), 4 * c->link.least_scale);
    c->block_start = (double)count;
    c->block_end = (double)(count + 1 + count / 12);
    place_probes(c, count);
    for (int side = 0; side < 2; side++) {
        c->probes[side].applied = c->probes[side].asked;
        c->probes[side].seen = (tally){0, 0};
    }
    predict_probes(c);
}

INLINE void count_bits(tuner *c, double threshold, tally seen)
{
    add_to(&c->total, seen);
    if (threshold <= c->given.low) add_to(&c->ends[0], seen);
    if (threshold >= c->given.high - c->given.resolution / 2) add_to(&c->ends[1], seen);
}

INLINE tally block_tally(const tuner *c)
{
    tally seen = c->probes[0].seen;
    add_to(&seen, c->probes[1].seen);
    return seen;
}

static probit_line line_so_far(const tuner *c)
{
    double positions[2], trials = block_tally(c).trials;
    applied_positions(c, positions);
    return extended(c->line, &c->link, positions, c->probes, trials / (c->block_start + trials));
}

INLINE double streak_after(double streak, tally seen)
{
    if (seen.ones == seen.trials) return at_least(streak, seen.trials ? 0 : streak) + seen.trials;
    return seen.ones ? 0 : at_most(streak, 0) - seen.trials;
}

INLINE void consult_bank(tuner *c, int64_t count)
{
    bank_summary summary = summarise(&c->bank, c->reach);
    c->value = summary.value, c->error = summary.error, c->scale = summary.scale;
    c->reach = at_least(reach_for(c->error, c->scale, P(11, 4)) * GUESS(&c->link, 1, count < 100 ? P(41, 0.3) : 1), 4 * c->link.least_scale);
    place_probes(c, count);
}

static void end_block(tuner *c, int64_t count)
{
    for (int side = 0; side < 2; side++) {
        const probe *at = c->probes + side;
        if (!at->seen.trials) continue;
        cut_book(c, at->applied);
        settle(&c->book, at->applied, at->chance, c->link.target, at->seen);
        count_bits(c, at->applied, at->seen);
    }
    drop_refuted(&c->book);
    c->streak = streak_after(c->streak, block_tally(c));
    c->line = line_so_far(c);
    begin_block(c, count);
    /* The line cannot follow noise that dies away, or an atom at the value. The bank can. */
    c->widest_scale = at_least(c->widest_scale, c->scale);
    if (c->scale < P(34, 0.3) * c->widest_scale) {
        open_bank(&c->bank, &c->link, 8 * c->widest_scale, c->value, 2 * c->error);
        c->opened = (double)count, c->block_start = c->block_end = 0;
        consult_bank(c, count);
    }
}

static void opening_step(tuner *c, int64_t count, double applied, int bit)
{
    tally seen = {1, bit};
    double chance = weigh_bit(&c->bank, &c->link, position_of(c, applied), bit);
    /* Probes close in, so a cut now and then serves the bets that follow it too. */
    if (count % 3 == 0 || c->given.resolution) cut_book(c, applied);
    settle(&c->book, applied, chance, c->link.target, seen);
    drop_refuted(&c->book);
    count_bits(c, applied, seen);
    note_step(&c->checks, count, 0, 0, bit - chance, 1);
    count++;
    mingle(&c->bank, &c->link);
    slide(&c->bank, &c->link);
    consult_bank(c, count);
    double age = count - c->opened;
    if (age >= 128 && (c->scale > P(13, 6.5) * c->error || c->scale < 4 * c->link.least_scale || age >= 4000)) {
        c->widest_scale = 0;
        c->line = first_line(c->value, c->error, c->scale);
        begin_block(c, count);
    }
}

/* The nats by which a share of ones refutes `target`, negative if the share is below it. */
static double evidence(tally seen, double target)
{
    if (!seen.trials) return 0;
    double zeros = seen.trials - seen.ones;
    vdouble ratios = vsplat(1);
    ratios[0] = at_least(seen.ones, 1e-9) / (seen.trials * target);
    ratios[1] = at_least(zeros, 1e-9) / (seen.trials * (1 - target));
    vdouble logs = vlog(ratios);
    return copysign(seen.ones * logs[0] + zeros * logs[1], ratios[0] - 1);
}

static double evidence_outside(const tuner *c)
{
    return at_least(evidence(c->ends[0], c->link.target), -evidence(c->ends[1], c->link.target));
}

INLINE double reported_value(const tuner *c, double position)
{
    return between(threshold_at(c, position), c->book.edge[0], c->book.edge[cell_count(&c->book)]);
}

/* With a tolerance, a channel stops when it meets it or when it surely never will. */
static int has_finished(const tuner *c)
{
    if (!c->given.tolerance) return 0;
    double value = reported_value(c, c->value);
    return at_least(value - c->book.edge[0], c->book.edge[cell_count(&c->book)] - value) <=
               c->given.tolerance ||
           evidence_outside(c) > 25;
}

/* Where the curve reaches `quantile`, by bisection. */
static double shift_for(double quantile)
{
    double shift = 0;
    for (double step = 128; step > 1e-9 && quantile != 0.5; step /= 2)
        shift += curve_at(vsplat(shift), P(22, 0.15)).height[0] < quantile ? step : -step;
    return shift;
}

static double start(tuner *c, const tuner_options *given, uint64_t key, ptrdiff_t index)
{
    c->given = *given;
    if (given->resolution) { /* the range ends at its last code */
        double codes = floor(width_of(c) / given->resolution * (1 + 1e-9));
        c->given.high = at_most(given->low + codes * given->resolution, given->high);
    }
    double span = 1 - given->floor - given->lapse;
    double rounding = 0x1p-51 * at_least(fabs(given->low), fabs(given->high));
    c->link = (response){given->floor, span, shift_for(given->quantile),
                         given->floor + given->quantile * span,
                         at_least(given->resolution / 8, rounding) / width_of(c),
                         at_most(2 * (1 - span), 1)};
    c->stream = (double)(channel_stream(key, index) >> 11);
    open_bank(&c->bank, &c->link, 2, 0.5, sqrt(GUESS(&c->link, P(3, 0.09), P(40, 0.056))));
    open_book(&c->book, given->confidence);
    consult_bank(c, 0);
    return c->probes[side_of(c, 0)].asked;
}

static double tell(tuner *c, double observations, double applied, int bit, double *finished)
{
    int64_t count = (int64_t)observations;
    probe *at = c->probes + side_of(c, count);
    int settled = 0;
    if (UNLIKELY(c->block_end && applied != at->applied)) { /* a probe holds one level only */
        if ((settled = at->seen.trials > 0)) end_block(c, count);
        at->applied = applied;
        if (c->block_end) predict_probes(c);
    }
    if (!c->block_end) {
        opening_step(c, count, applied, bit);
        settled = 1;
    } else {
        add_to(&at->seen, (tally){1, bit});
        note_step(&c->checks, count, at != c->probes, bit - c->link.target, bit - at->chance, 0);
        if ((settled |= count + 1 >= c->block_end)) end_block(c, count + 1);
    }
    if (settled) *finished = has_finished(c);
    return c->probes[side_of(c, count + 1)].asked;
}

/* `tell` for many steps of a built-in sensor inside one block. Returns nonzero if that failed. */
static int tell_within_block(tuner *c, int64_t count, const brackets *sensor, ptrdiff_t lane,
                             ptrdiff_t t, ptrdiff_t stop, int inverted)
{
    const brackets signal = *sensor;
    const double levels[] = {c->probes[0].asked, c->probes[1].asked};
    const double residuals[] = {-c->probes[0].chance, 1 - c->probes[0].chance,
                                -c->probes[1].chance, 1 - c->probes[1].chance};
    const double surpluses[] = {-c->link.target, 1 - c->link.target};
    steadiness sums = c->checks;
    while (t < stop) {
        int steps = (int)(64 - (count & 63) < stop - t ? 64 - (count & 63) : stop - t);
        uint64_t sides = sides_around(c, count) >> (count & 63) & ~0ull >> (64 - steps), ones = 0;
        for (int i = 0; i < steps; i++) {
            int side = sides >> i & 1, bit = observe_one(&signal, t + i, lane, levels[side]);
            if (UNLIKELY(bit == SENSOR_ERROR)) return 1;
            bit ^= inverted;
            ones |= (uint64_t)bit << i;
            note_step(&sums, count + i, side, surpluses[bit], residuals[2 * side + bit], 0);
        }
        int upper = __builtin_popcountll(sides);
        add_to(&c->probes[0].seen, (tally){steps - upper, __builtin_popcountll(ones & ~sides)});
        add_to(&c->probes[1].seen, (tally){upper, __builtin_popcountll(ones & sides)});
        t += steps, count += steps;
    }
    c->checks = sums;
    return 0;
}

static double position_so_far(const tuner *c)
{
    if (!c->block_end || !block_tally(c).trials) return c->value;
    probit_line line = line_so_far(c);
    return crossing(&line);
}

static int advance_channel(const tile *work, ptrdiff_t lane)
{
    double *group = work->state + lane / LANES * LANES * SELF_TUNING_FIELDS;
    double *common = group + lane % LANES;
    tuner *c = (tuner *)FIELD(group, COMMON_FIELDS) + lane % LANES;
    double *threshold = FIELD(common, THRESHOLD), *count = FIELD(common, COUNT);
    double *finished = FIELD(common, FINISHED);
    int inverted = *FIELD(common, INVERTED) != 0;
    history_cursor kept = first_kept(work);

    for (ptrdiff_t t = 0; t < work->steps && (!*finished || kept.step >= 0); t++) {
        /* Up to the step that ends the block, ends the tile or goes into the history. */
        ptrdiff_t stop = kept.step >= 0 && kept.step < work->steps ? kept.step : work->steps - 1;
        ptrdiff_t quiet = (ptrdiff_t)between(c->block_end - 1 - *count, 0, (double)(stop - t));
        if (quiet && !*finished && c->probes[0].applied == c->probes[0].asked &&
            c->probes[1].applied == c->probes[1].asked) {
            if (tell_within_block(c, (int64_t)*count, &work->signal, lane, t, t + quiet, inverted))
                return 1;
            t += quiet, *count += quiet;
            *threshold = c->probes[side_of(c, (int64_t)*count)].asked;
        }
        double applied = work->applied ? work->applied[lane] : *threshold;
        int bit = *finished     ? NO_ANSWER
                  : work->bits ? work->bits[lane]
                               : observe_one(&work->signal, t, lane, applied);
        if (bit == SENSOR_ERROR) return 1;
        if (bit != NO_ANSWER) {
            bit = !!bit ^ inverted;
            *threshold = tell(c, (*count)++, applied, bit, finished);
        }
        if (t == kept.step)
            keep(work, next_row(work, &kept) + lane, applied, bit,
                 reported_value(c, position_so_far(c)), c->book.edge[0],
                 c->book.edge[cell_count(&c->book)]);
    }
    return 0;
}

static int advance(const tile *work)
{
    for (ptrdiff_t lane = 0; lane < work->lanes; lane++)
        if (advance_channel(work, lane)) return 1;
    return 0;
}

static void report(const tuner *channel, findings *out)
{
    tuner c = *channel;
    double width = width_of(&c), position = position_so_far(&c), target = c.link.target;
    out->error = width * (c.block_end ? c.error * sqrt(c.block_start / (c.block_start + block_tally(&c).trials)) : P(20, 1.1) * bank_error(&c.bank, position));
    for (int side = 0; side < 2 && c.block_end; side++)
        count_bits(&c, c.probes[side].applied, c.probes[side].seen);
    out->value = reported_value(&c, position);
    out->beyond = !(0 <= position && position <= 1);
    out->scale = width * c.scale;
    out->low = c.book.edge[0];
    out->high = c.book.edge[cell_count(&c.book)];
    out->outside = evidence_outside(&c);
    out->correlated = unsteadiness(&c.checks, target);
    out->contradicted = c.book.cells ? fabs(threshold_at(&c, position) - out->value) / (out->error + 8 * width * c.link.least_scale) : INFINITY;

    /* A healthy opening can give a long run of one answer, but not at the end of the range. */
    double streak = streak_after(c.streak, block_tally(&c));
    out->stuck = c.total.ones == 0 || c.total.ones == c.total.trials ? 8 * out->outside : 0;
    out->stuck = at_least(out->stuck, fabs(evidence((tally){fabs(streak), at_least(streak, 0)}, target)));

    tally bottom = c.ends[0], top = c.ends[1], both = bottom;
    add_to(&both, top);
    double excess = bottom.ones * top.trials - top.ones * bottom.trials;
    out->reversed = excess > 0 ? excess / sqrt(both.ones * (1 - both.ones / both.trials) *
                                               bottom.trials * top.trials)
                               : 0;
}

const self_tuning_kernels KERNEL_TABLE(self_tuning) = {start, tell, advance, report};
