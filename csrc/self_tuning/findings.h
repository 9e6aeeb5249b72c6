/* What a channel has found so far, and the evidence that something is wrong with it. */
#include "self_tuning/stages.h"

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

/* The standard score of more ones at the bottom of the range than at its top. */
static double evidence_reversed(tally bottom, tally top)
{
    double excess = bottom.ones * top.trials - top.ones * bottom.trials,
           ones = bottom.ones + top.ones;
    double spread = ones * (1 - ones / (bottom.trials + top.trials)) * bottom.trials * top.trials;
    return excess > 0 ? excess / sqrt(spread) : 0;
}

static double position_so_far(const tuner *c)
{
    if (!c->block_end || !block_tally(c).trials) return c->value;
    probit_line line = line_so_far(c);
    return crossing(&line);
}

INLINE double value_at(const tuner *c, double position)
{
    return between(threshold_at(c, position), proven_low(&c->bets), proven_high(&c->bets));
}

static bounded_value so_far(const tuner *c)
{
    return (bounded_value){value_at(c, position_so_far(c)), proven_low(&c->bets),
                           proven_high(&c->bets)};
}

/* With a tolerance, a channel stops when it meets it or when it surely never will. */
static int has_finished(const tuner *c)
{
    if (!c->given.tolerance) return 0;
    double value = value_at(c, c->value);
    double miss = at_least(value - proven_low(&c->bets), proven_high(&c->bets) - value);
    return miss <= c->given.tolerance || evidence_outside(c) > 25;
}

/* In widths of the range. */
static double error_so_far(const tuner *c, double position)
{
    double error = c->error;
    if (c->block_end)
        error = LINE_CALIBRATION * c->error *
                sqrt(c->block_start / (c->block_start + block_tally(c).trials));
    /* Until bets on both sides have confirmed the scale, the bank's doubt about it still counts. A
     * young line whose interval is far wider than usual has taken the scale too small. */
    double proven = (proven_high(&c->bets) - proven_low(&c->bets)) / width_of(c);
    if (!c->block_end || (!isfinite(proven) && c->block_start < YOUNG))
        return at_least(BANK_CALIBRATION * sqrt(squared_distance(&c->bank, position)), error);
    return c->block_start < YOUNG ? at_least(proven / 40, error) : error;
}

/* With smooth and steady noise the late evidence has a negative mean, and the estimate lies some
 * eight errors inside its interval. A slow drift leaves it near the bound it has undone. */
static int is_unsteady(const tuner *c, double position, double error)
{
    int smooth =
        c->block_end && !c->opened && !c->at_rounding && c->scale > 8 * c->link.least_scale;
    double value = threshold_at(c, position), low = proven_low(&c->bets),
           high = proven_high(&c->bets);
    double margin = at_most(value - low, high - value) / width_of(c);
    /* Probes at a tolerance prove bounds much nearer than that. */
    int strict =
        smooth && !c->given.tolerance && 0 < position && position < 1 && isfinite(high - low);
    int strayed = margin < (strict ? STRAY_ERRORS * error : -error - 8 * c->link.least_scale);
    return unsteadiness(&c->checks, c->link.target, smooth ? LATE_WEIGHT : 1) > UNSTEADY_SCORE ||
           !c->bets.cells || strayed;
}

/* Bisection can give a long run of one answer, so in the opening only one at an end counts. */
static double evidence_stuck(const tuner *c)
{
    double streak = c->block_end ? streak_after(c->streak, block_tally(c)) : 0;
    int unanimous = c->total.ones == 0 || c->total.ones == c->total.trials;
    return at_least(fabs(evidence((tally){fabs(streak), at_least(streak, 0)}, c->link.target)),
                    unanimous ? 8 * evidence_outside(c) : 0);
}

static void report(const tuner *channel, findings *out)
{
    tuner c = *channel;
    double position = position_so_far(&c), error = error_so_far(&c, position);
    for (int side = 0; side < 2 && c.block_end; side++)
        count_bits(&c, c.probes[side].applied, c.probes[side].seen);
    out->unsteady = is_unsteady(&c, position, error);
    /* An unsteady channel's interval is void, so it does not clip the value. */
    out->value = out->unsteady ? threshold_at(&c, position) : value_at(&c, position);
    out->error = width_of(&c) * at_least(error, c.given.resolution ? 0 : c.link.least_scale);
    out->low = proven_low(&c.bets), out->high = proven_high(&c.bets);
    out->scale = width_of(&c) * c.scale;
    /* Between two codes the value is an interpolation, which more bits do not improve. */
    out->error = at_least(out->error, (c.given.resolution - out->scale) / sqrt(12));
    out->beyond = !(0 <= position && position <= 1);
    out->outside = evidence_outside(&c);
    out->reversed = evidence_reversed(c.ends[0], c.ends[1]);
    out->stuck = evidence_stuck(&c);
}
