/* One step of a channel: in the opening, in a block, and from one stage to the other. */
#include "self_tuning/line.h"

#define BANK KERNEL_TABLE(bank)

INLINE void bet_on(tuner *c, double threshold, double predicted, tally seen)
{
    cut_at(&c->bets, threshold, threshold_at(c, c->value), c->reach * width_of(c));
    settle(&c->bets, threshold, predicted, c->link.target, seen);
    drop_refuted(&c->bets);
}

/* Far beyond what sets the status: a false alarm that changed the probes could feed itself. */
INLINE int surely_unsteady(const tuner *c)
{
    return unsteadiness(&c->checks, c->link.target) > SURE_SCORE;
}

/* Noise that has sent a channel back to the bank, or down to the rounding, has a sharp edge. */
INLINE int has_sharp_edge(const tuner *c) { return c->opened || c->at_rounding; }

/* The probes may well miss a sharp edge. A move of the value then shows by the estimate leaving its
 * interval. */
INLINE slow_evidence evidence_at(const tuner *c, int64_t count)
{
    if (count < YOUNG) return PREDICTIONS;
    return has_sharp_edge(c) ? NOTHING : c->block_end ? WRONG_SIDE : PREDICTIONS;
}

INLINE void count_bits(tuner *c, double threshold, tally seen)
{
    add_to(&c->total, seen);
    if (threshold <= c->given.low) add_to(&c->ends[0], seen);
    if (threshold >= c->given.high - c->given.resolution / 2) add_to(&c->ends[1], seen);
}

/* How much further the probes of a two-choice task have come to lie than they did at first. */
INLINE double stretch_at(const tuner *c, int64_t count)
{
    if (!c->link.guessing) return 1;
    double grown = between((count - GROW_FROM) / (GROW_UNTIL - GROW_FROM), 0, 1);
    return 1 + grown * (BLEND(&c->link, LONG_REACH) / BLEND(&c->link, SHORT_REACH) - 1);
}

/* The stretch is for learning the scale, and has no say in which filters the value trusts. */
INLINE void consult_bank(tuner *c, int64_t count)
{
    double stretch = stretch_at(c, count);
    bank_summary summary = BANK.summarise(&c->bank, c->reach / stretch);
    c->value = summary.value, c->error = summary.error, c->scale = summary.scale;
    double least = WIDE_REACH * c->scale * c->scale * c->scale;
    c->reach =
        at_least(reach_for(c, OPENING_ERRORS), least) * (BLEND(&c->link, SHORT_REACH) * stretch);
    place_probes(c, count);
}

static void begin_opening(tuner *c, int64_t count, double top_scale, double value, double error)
{
    BANK.open(&c->bank, &c->link, top_scale, value, error);
    c->opened = (double)count;
    c->block_start = c->block_end = c->widest_scale = c->streak = 0;
    c->steepness = c->steepness_variance = 0;
    consult_bank(c, count);
}

/* Blocks grow with the count, so their work is a small share of a long run, and end on a four. */
static void begin_block(tuner *c, int64_t count)
{
    c->value = crossing(&c->line), c->error = crossing_error(&c->line);
    c->scale = 1 / c->line.slope;
    c->reach = reach_for(c, LINE_ERRORS);
    /* At the rounding of the thresholds nothing is left to learn, so stay clear of the value. */
    if (c->at_rounding) c->reach = at_least(c->reach, 64 * c->link.least_scale);
    c->block_start = (double)count;
    c->block_end = (double)((count + 4 + (count < 4000 ? count / 10 : 400)) & ~3);
    place_probes(c, count);
    for (int side = 0; side < 2; side++) {
        c->probes[side].applied = c->probes[side].asked;
        c->probes[side].seen = (tally){0, 0};
    }
    predict(c);
}

INLINE double streak_after(double streak, tally seen)
{
    if (!seen.trials) return streak;
    if (seen.ones == seen.trials) return at_least(streak, 0) + seen.trials;
    return seen.ones ? 0 : at_most(streak, 0) - seen.trials;
}

/* Whether, of late, the chance has risen between the probes by far more than the line said. */
INLINE int far_steeper(tuner *c)
{
    const probe *lower = c->probes, *upper = c->probes + 1;
    double below = lower->seen.trials, above = upper->seen.trials, share = 1 / (below + above);
    c->steepness =
        STEEP_MEMORY * c->steepness + share * ((upper->seen.ones - above * upper->chance) * below -
                                               (lower->seen.ones - below * lower->chance) * above);
    c->steepness_variance =
        STEEP_MEMORY * STEEP_MEMORY * c->steepness_variance + share * below * above / 4;
    return c->steepness > STEEP_SCORE * sqrt(c->steepness_variance);
}

static void end_block(tuner *c, int64_t count)
{
    for (const probe *at = c->probes; at < c->probes + 2; at++)
        if (at->seen.trials) {
            bet_on(c, at->applied, at->chance, at->seen);
            count_bits(c, at->applied, at->seen);
            c->residual_sum += at->seen.ones - at->seen.trials * at->chance;
            c->residual_variance += at->seen.trials * at->chance * (1 - at->chance);
        }
    double streak = streak_after(c->streak, block_tally(c));
    if (streak * c->streak <= 0 && looks_stuck(c, c->streak)) {
        c->revived = 1;
        /* What the end answered while the channel was out says nothing of the value. */
        if (0 < c->value && c->value < 1) c->ends[c->streak < 0] = (tally){0, 0};
    }
    c->streak = streak;
    c->line = line_so_far(c);
    int steeper = far_steeper(c);
    begin_block(c, count);
    /* The line cannot follow noise that dies away, or an atom at the value. The bank can, but
     * it would also chase correlated noise, which the line averages. */
    c->widest_scale = at_least(PEAK_MEMORY * c->widest_scale, c->scale);
    if ((steeper || c->scale < SHRUNK * c->widest_scale) && !c->at_rounding && !surely_unsteady(c))
        begin_opening(c, count, 8 * c->widest_scale, c->value, c->error);
}

INLINE int scale_has_settled(const tuner *c)
{
    return c->scale > BLEND(&c->link, SETTLED) * c->error;
}

/* While the error exceeds the noise, an answer that repeats the last at a `repeated` level is no
 * news, but the filters' normal posteriors would take it for some. */
static void opening_step(tuner *c, int64_t count, double applied, int bit, int repeated)
{
    double target = c->link.target, age = count + 1 - c->opened, predicted = bit;
    double sign = 2 * bit - 1; /* the streak without a branch, since a bit cannot be foreseen */
    c->streak = (c->streak + sign * fabs(c->streak)) / 2 + sign;
    if (!(repeated && fabs(c->streak) > 1 && c->error > c->scale)) {
        predicted = BANK.learn(&c->bank, &c->link, position_of(c, applied), bit);
        double edge = predicted - target;
        if (count >= LEAST_OPENING || edge * edge > CLEAR_EDGE * target * (1 - target))
            bet_on(c, applied, predicted, (tally){1, bit});
    }
    count_bits(c, applied, (tally){1, bit});
    note_step(&c->checks, count, 0, bit, predicted, target, evidence_at(c, count));
    consult_bank(c, ++count);

    int settled = scale_has_settled(c) || c->scale < 4 * c->link.least_scale;
    /* Noise that once defeated the line gets a longer look. */
    settled &= age >= at_most(2 * c->opened, LONGEST_OPENING / 2);
    if (age >= LEAST_OPENING &&
        (settled || age >= LONGEST_OPENING || (count % 32 == 0 && surely_unsteady(c)))) {
        c->at_rounding = !c->given.resolution && c->scale < 4 * c->link.least_scale;
        c->line = first_line(c->value, c->error, c->scale);
        begin_block(c, count);
    }
}

/* Returns whether the estimate and the interval are up to date, as they are after a block. */
INLINE int take_step(tuner *c, int64_t count, double applied, int bit)
{
    int side = side_of(c, count), last = 0, repeated = 0;
    double asked = c->probes[side].asked;
    if (UNLIKELY(applied != asked)) {
        repeated = applied == c->rig.last_applied && count == c->rig.last_count + 1;
        c->offset =
            offset_after(&c->rig, count, c->offset, asked, applied, width_of(c), c->block_end > 0);
        side = applied > threshold_at(c, c->value) || applied >= c->given.high;
    } else {
        c->offset = 0;
    }
    probe *at = c->probes + side;
    if (UNLIKELY(c->block_end && applied != at->applied)) { /* a probe holds bits of one level */
        if ((last = at->seen.trials > 0)) end_block(c, count);
        at->applied = applied;
        predict(c);
    }
    if (!c->block_end) {
        opening_step(c, count, applied, bit, repeated);
        return 1;
    }
    add_to(&at->seen, (tally){1, bit});
    note_step(&c->checks, count, side, bit, at->chance, c->link.target, evidence_at(c, count));
    if ((last |= count + 1 >= c->block_end)) end_block(c, count + 1);
    return last;
}
