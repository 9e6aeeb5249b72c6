/* One step of a channel: in the opening, in a block, and from one stage to the other. */
#include "self_tuning/line.h"

#define BANK KERNEL_TABLE(opening)

/* In the least opening it takes a clear edge at one of the probes. */
INLINE void bet_on(tuner *c, int64_t count, const probe *at, int probes)
{
    double target = c->link.target;
    double edge = at_least(fabs(at[0].chance - target), fabs(at[probes - 1].chance - target));
    if (count <= LEAST_OPENING && !(edge * edge > CLEAR_EDGE * target * (1 - target))) return;
    for (int i = 0; i < probes; i++)
        if (at[i].seen.trials)
            cut_at(&c->bets, at[i].applied, threshold_at(c, c->value), c->reach * width_of(c));
    settle(&c->bets, at, probes, target);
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
    return has_sharp_edge(c) ? NOTHING : on_line(c) ? WRONG_SIDE : PREDICTIONS;
}

INLINE void count_bits(tuner *c, double threshold, tally seen)
{
    add_to(&c->total, seen);
    if (threshold <= c->given.low) add_to(&c->ends[0], seen);
    if (threshold >= c->given.high - c->given.resolution / 2) add_to(&c->ends[1], seen);
}

/* How much further the probes of a two-choice task have come to lie than they did at first. */
INLINE double stretch_at(const tuner *c, double count)
{
    if (!c->link.guessing) return 1;
    double grown = between((count - GROW_FROM) / (GROW_UNTIL - GROW_FROM), 0, 1);
    return 1 + grown * (BLEND(&c->link, LONG_REACH) / BLEND(&c->link, SHORT_REACH) - 1);
}

/* The stretch is for learning the scale, and has no say in which filters the value trusts. */
INLINE bank_summary summary_of(const tuner *c, const filter_bank *bank, double count)
{
    return BANK.summarise(bank, c->reach / stretch_at(c, count));
}

INLINE void teach_bank(const tuner *c, filter_bank *bank)
{
    const probe *at = c->probes;
    double positions[] = {position_of(c, at[0].applied), position_of(c, at[1].applied)};
    BANK.learn_block(bank, &c->link, positions, (tally[]){at[0].seen, at[1].seen});
}

INLINE void consult_bank(tuner *c, int64_t count)
{
    double stretch = stretch_at(c, count);
    bank_summary summary = summary_of(c, &c->bank, count);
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

/* The probes stay for a block, which ends on a four. */
static void hold_probes(tuner *c, int64_t end)
{
    c->block_end = (double)(end & ~3);
    for (int side = 0; side < 2; side++) {
        c->probes[side].applied = c->probes[side].asked;
        c->probes[side].seen = (tally){0, 0};
    }
    predict(c);
}

/* Blocks grow with the count, so their work is a small share of a long run. */
static void consult_line(tuner *c, int64_t count)
{
    c->value = crossing(&c->line), c->error = crossing_error(&c->line);
    c->scale = 1 / c->line.slope;
    c->reach = reach_for(c, LINE_ERRORS);
    /* At the rounding of the thresholds nothing is left to learn, so stay clear of the value. */
    if (c->at_rounding) c->reach = at_least(c->reach, CLEAR_OF_ROUNDING * c->link.least_scale);
    c->block_start = (double)count;
    place_probes(c, count);
    hold_probes(c, count + 4 + (int64_t)at_most(count * BLOCK_SHARE, LONGEST_BLOCK));
}

INLINE double streak_so_far(const tuner *c)
{
    tally seen = block_tally(c);
    if (!c->block_end || !seen.trials) return c->streak;
    if (seen.ones == seen.trials) return at_least(c->streak, 0) + seen.trials;
    return seen.ones ? 0 : at_most(c->streak, 0) - seen.trials;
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

/* After the line has taken a block, which leaves this `streak`: another block, or the bank. */
static void go_on_with_line(tuner *c, int64_t count, double streak)
{
    if (streak * c->streak <= 0 && looks_stuck(c, c->streak)) {
        c->revived = 1;
        /* What the end answered while the channel was out says nothing of the value. */
        if (0 < c->value && c->value < 1) c->ends[c->streak < 0] = (tally){0, 0};
    }
    c->streak = streak;
    for (const probe *at = c->probes; at < c->probes + 2; at++) {
        c->residual_sum += at->seen.ones - at->seen.trials * at->chance;
        c->residual_variance += at->seen.trials * at->chance * (1 - at->chance);
    }
    int steeper = far_steeper(c);
    consult_line(c, count);
    /* The line cannot follow noise that dies away, or an atom at the value. The bank can, but
     * it would also chase correlated noise, which the line averages. */
    c->widest_scale = at_least(PEAK_MEMORY * c->widest_scale, c->scale);
    if ((steeper || c->scale < SHRUNK * c->widest_scale) && !c->at_rounding && !surely_unsteady(c))
        begin_opening(c, count, REOPENED_SCALE * c->widest_scale, c->value, c->error);
}

INLINE int scale_has_settled(const tuner *c)
{
    return c->scale > BLEND(&c->link, SETTLED) * c->error;
}

/* The steps for which the bank may hold its probes. */
INLINE double steps_to_hold(const tuner *c, int64_t count)
{
    if (count & 3 || c->scale > WIDEST_HELD || fabs(c->checks.mean) > CALM) return 0;
    double most = count < LEAST_OPENING ? at_most(LEAST_OPENING - count, MOST_HELD) : MOST_HELD;
    return at_most(HELD * c->scale * c->scale / (c->error * c->error), most);
}

/* After the bank has taken bits: a single step, a block, or the line. */
static void go_on_with_bank(tuner *c, int64_t count)
{
    int time_to_look = c->block_end || count % 32 == 0; /* the test costs as much as a step */
    c->block_end = 0;
    consult_bank(c, count);
    double age = count - c->opened, held = steps_to_hold(c, count);
    int rounded = c->scale < ROUNDED * c->link.least_scale;
    /* Noise that once defeated the line gets a longer look. */
    int settled = (scale_has_settled(c) || rounded) &&
                  age >= at_most(SECOND_LOOK * c->opened, LONGEST_OPENING / 2);
    if (age >= LEAST_OPENING &&
        (settled || age >= LONGEST_OPENING || (time_to_look && surely_unsteady(c)))) {
        c->at_rounding = rounded && !c->given.resolution;
        c->line = first_line(c->value, c->error, c->scale);
        consult_line(c, count);
    } else if (held >= 4) {
        c->line = first_line(c->value, c->error, c->scale); /* for its predictions alone */
        hold_probes(c, count + (int64_t)held);
    }
}

static void end_block(tuner *c, int64_t count)
{
    if (on_line(c))
        c->line = line_so_far(c);
    else
        teach_bank(c, &c->bank);
    bet_on(c, count, c->probes, 2);
    for (const probe *at = c->probes; at < c->probes + 2; at++)
        count_bits(c, at->applied, at->seen);
    if (on_line(c)) {
        go_on_with_line(c, count, streak_so_far(c));
    } else {
        c->streak = streak_so_far(c);
        go_on_with_bank(c, count);
    }
}

/* While the error exceeds the noise, an answer that repeats the last at a `repeated` level is no
 * news, but the filters' normal posteriors would take it for some. */
static void single_step(tuner *c, int64_t count, double applied, int bit, int repeated)
{
    probe at = {.applied = applied, .chance = bit, .seen = {1, bit}};
    double sign = 2 * bit - 1; /* the streak without a branch, since a bit cannot be foreseen */
    c->streak = (c->streak + sign * fabs(c->streak)) / 2 + sign;
    if (!(repeated && fabs(c->streak) > 1 && c->error > c->scale)) {
        at.chance = BANK.learn(&c->bank, &c->link, position_of(c, applied), bit);
        bet_on(c, count + 1, &at, 1);
    }
    count_bits(c, applied, at.seen);
    note_step(&c->checks, count, 0, bit, at.chance, c->link.target, evidence_at(c, count));
    go_on_with_bank(c, count + 1);
}

/* Returns whether the estimate and the interval are up to date, as they are after a block. */
INLINE int take_step(tuner *c, int64_t count, double applied, int bit)
{
    int side = side_of(c, count), last = 0, repeated = 0;
    double asked = c->probes[side].asked;
    if (UNLIKELY(applied != asked)) {
        repeated = applied == c->rig.last_applied && count == c->rig.last_count + 1;
        c->offset =
            offset_after(&c->rig, count, c->offset, asked, applied, width_of(c), on_line(c));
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
        single_step(c, count, applied, bit, repeated);
        return 1;
    }
    add_to(&at->seen, (tally){1, bit});
    note_step(&c->checks, count, side, bit, at->chance, c->link.target, evidence_at(c, count));
    if ((last |= count + 1 >= c->block_end)) end_block(c, count + 1);
    return last;
}
