/* What a channel has found so far, and the evidence that something is wrong with it. */
#include "self_tuning/stages.h"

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
    if (on_line(c)) {
        probit_line line = line_so_far(c);
        return crossing(&line);
    }
    filter_bank bank = c->bank;
    teach_bank(c, &bank);
    return summary_of(c, &bank, c->total.trials + block_tally(c).trials).value;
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

/* Only the rarer answers tell a quantile from the plateau beyond it, and the search for it takes
 * more of them the further out it lies. With no floor or lapse the rarity is min(q, 1 − q). */
static double answers_to_arrive(const tuner *c)
{
    double target = c->link.target;
    double room = c->link.rise * at_most(c->given.quantile, 1 - c->given.quantile);
    double rarity = room * room / (target * (1 - target) + room * room);
    return ceil(LEAST_ANSWERS / (rarity * sqrt(rarity)) - 1e-6);
}

static double answers_needed(const tuner *c)
{
    return at_least(answers_to_arrive(c), c->given.tolerance ? LEAST_FOR_TOLERANCE : 0);
}

/* A short run whose tests lean towards unsteady has more to learn, if its noise is large enough to
 * matter. */
INLINE int is_in_doubt(const tuner *c, double count)
{
    return count < LONGEST_DOUBT && c->scale * width_of(c) > c->given.tolerance &&
           unsteadiness(&c->checks, c->link.target) > DOUBTFUL_SCORE;
}

/* With a tolerance, a channel stops when it meets it or when it surely never will. */
static int has_finished(const tuner *c, double count)
{
    if (!c->given.tolerance) return 0;
    double value = value_at(c, c->value);
    double miss = at_least(value - proven_low(&c->bets), proven_high(&c->bets) - value);
    return (miss <= c->given.tolerance && count >= answers_needed(c) && !is_in_doubt(c, count)) ||
           evidence_outside(c) > STUCK_NATS;
}

/* In widths of the range. */
static double error_so_far(const tuner *c, double position)
{
    double error = c->error;
    if (on_line(c))
        error = LINE_CALIBRATION * c->error *
                sqrt(c->block_start / (c->block_start + block_tally(c).trials));
    /* Until bets on both sides have confirmed the scale, the bank's doubt about it still counts. A
     * young line whose interval is far wider than usual has taken the scale too small. */
    double proven = (proven_high(&c->bets) - proven_low(&c->bets)) / width_of(c);
    if (!on_line(c) || (!isfinite(proven) && c->block_start < YOUNG))
        return at_least(BANK_CALIBRATION * sqrt(squared_distance(&c->bank, position)), error);
    return c->block_start < YOUNG ? at_least(proven / WIDEST_INTERVAL, error) : error;
}

/* The distance between the levels around `value`. A rig that applies levels of its own may have a
 * coarse converter, which shows as a wide cell. */
static double level_spacing(const tuner *c, double value)
{
    const double *edge = c->bets.edge + cell_of(&c->bets, value);
    double seen = c->rig.last_count > 0 && isfinite(edge[1] - edge[0]) ? edge[1] - edge[0] : 0;
    return at_least(seen, c->given.resolution);
}

/* With smooth and steady noise the line's residuals sum to about 0, and the estimate lies some six
 * errors inside its interval. A slow drift keeps the line lagging, and leaves the estimate near the
 * bound that it has undone. In a gap of the noise the line lags too, but far from both bounds. */
static int is_unsteady(const tuner *c, double position, double error)
{
    double target = c->link.target, limit = score_limit(target);
    /* Slow noise sends a channel back to the bank too, but there its scale settles again. */
    if (c->at_rounding || (c->opened && !scale_has_settled(c))) limit += SHARP_ALLOWANCE;
    if (!c->bets.cells || c->revived || unsteadiness(&c->checks, target) > limit ||
        recent_evidence(&c->checks, target) > RECENT_NATS)
        return 1;
    double value = threshold_at(c, position), low = proven_low(&c->bets),
           high = proven_high(&c->bets);
    double margin = at_most(value - low, high - value) / width_of(c);
    int smooth =
        on_line(c) && !has_sharp_edge(c) && c->scale > NEARLY_ROUNDED * c->link.least_scale;
    double lag = fabs(c->residual_sum) / sqrt(c->residual_variance + FIRST_LINE_VARIANCE);
    if (smooth && lag > limit && margin < GAP_ERRORS * c->error) return 1;
    if (smooth && 0 < position && position < 1 && isfinite(high - low))
        return margin < BLEND(&c->link, STRAY_ERRORS) * c->error;
    return margin < -error - NEARLY_ROUNDED * c->link.least_scale;
}

/* A streak needs an end of the range to confirm it if the channel is given to streaks, as one with
 * hysteresis is. So it does in the opening, where bisection can give one. */
static int is_stuck(const tuner *c)
{
    int confirmed = evidence_outside(c) > CONFIRMING_NATS;
    if (confirmed && (c->total.ones == 0 || c->total.ones == c->total.trials)) return 1;
    int streaky =
        c->revived || fast_score(&c->checks, c->link.target) > score_limit(c->link.target);
    return on_line(c) && looks_stuck(c, streak_so_far(c)) && (confirmed || !streaky);
}

static void report(const tuner *channel, findings *out)
{
    tuner c = *channel;
    double position = position_so_far(&c), error = error_so_far(&c, position);
    for (int side = 0; side < 2 && c.block_end; side++)
        count_bits(&c, c.probes[side].applied, c.probes[side].seen);
    /* At the rounding of the thresholds the value may be anywhere between the probes. */
    double rounding = c.given.resolution ? 0 : c.at_rounding ? c.reach : c.link.least_scale;
    out->unsteady = is_unsteady(&c, position, at_least(error, rounding));
    /* An unsteady channel's interval is void, so it does not clip the value. */
    out->value = out->unsteady ? threshold_at(&c, position) : value_at(&c, position);
    /* The search leaves a bias, which fades as the answers come to outnumber those that it took. */
    error *= sqrt(variance_inflation(&c.checks) *
                  (1 + answers_to_arrive(&c) / at_least(c.total.trials, 1)));
    out->error = width_of(&c) * at_least(error, rounding);
    out->low = proven_low(&c.bets), out->high = proven_high(&c.bets);
    out->scale = width_of(&c) * c.scale;
    /* Between two codes the value is an interpolation, which more bits do not improve. */
    out->error = at_least(out->error, (level_spacing(&c, out->value) - out->scale) / sqrt(12));
    out->beyond = !(0 <= position && position <= 1);
    out->outside = evidence_outside(&c);
    out->reversed = evidence_reversed(c.ends[0], c.ends[1]);
    out->stuck = is_stuck(&c);
    out->searching =
        !on_line(&c) && streak_evidence(streak_so_far(&c), c.link.target) > RECENT_NATS;
}
