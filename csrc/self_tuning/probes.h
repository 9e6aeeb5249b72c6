/* Where a channel probes next. */
#include "random.h"
#include "self_tuning/betting.h"
#include "self_tuning/offset.h"
#include "self_tuning/steadiness.h"

/* Whether the line has taken over from the bank. */
INLINE int on_line(const tuner *c) { return c->block_start > 0; }

INLINE double width_of(const tuner *c) { return c->given.high - c->given.low; }

INLINE double position_of(const tuner *c, double threshold)
{
    return (threshold - c->given.low) / width_of(c);
}

/* Also the projection on the range. */
INLINE double threshold_at(const tuner *c, double position)
{
    if (position >= 1) return c->given.high;
    return at_most(c->given.low + at_least(position, 0) * width_of(c), c->given.high);
}

INLINE uint64_t stream_of(const tuner *c) { return (uint64_t)between(c->stream, 0, 0x1p53); }

/* Bit i is the side of step `count` + i, up to the next multiple of 64. */
INLINE uint64_t sides_from(const tuner *c, int64_t count)
{
    return random_word(stream_of(c), count >> 6) >> (count & 63);
}

INLINE int side_of(const tuner *c, int64_t count) { return sides_from(c, count) & 1; }

/* Some standard errors to either side, but at most some noise scales: near enough to lose little,
 * far enough to show the scale and win bets. While the error exceeds the noise, this is nearly
 * bisection. */
INLINE double reach_for(const tuner *c, double errors)
{
    double wanted = errors * c->error, most = MOST_SCALES * c->scale;
    double squares = wanted * wanted + most * most; /* its root and the quotient run side by side */
    double reach = wanted * most / squares * sqrt(squares) + LEAST_REACH * c->error;
    return at_least(reach, ROUNDED * c->link.least_scale);
}

/* A side whose bound is missing, or at first far away, is probed further out, where bets win. */
INLINE double reach_on(const tuner *c, int side)
{
    if (!on_line(c) && !c->given.tolerance) return c->reach;
    double bound = side ? proven_high(&c->bets) : proven_low(&c->bets);
    double distance = fabs(bound - threshold_at(c, c->value)), reach = c->reach;
    if (on_line(c) && isinf(bound))
        reach *= at_most(c->block_start / FAR_STEPS, FAR_MOST);
    else if (on_line(c) && c->block_start < TIGHTENING_UNTIL)
        reach = between(TIGHTENING * distance / width_of(c), reach, TIGHTENING_MOST * reach);
    if (c->given.tolerance && distance > c->given.tolerance) {
        double room = (c->given.tolerance - c->given.resolution / 2) / width_of(c);
        if (room > TOLERANCE_ERRORS * c->error)
            return at_most(room - TOLERANCE_MARGIN * c->error, TOLERANCE_SHARE * room);
    }
    return reach;
}

/* Codes on both sides of the value; if it may sit on one, its two neighbours take turns. */
static void round_to_codes(tuner *c, int64_t count, double centre, const double *at)
{
    double codes = width_of(c) / c->given.resolution;
    double sway = random_word(stream_of(c), ~count) & 1 ? 1 : -1;
    double below = floor(centre * codes + sway * at_most(c->error * codes, SWAY_CODES));
    double code[] = {at_most(rint(at[0] * codes), below), at_least(rint(at[1] * codes), below + 1)};
    for (int side = 0; side < 2; side++) {
        double level = c->given.low + between(code[side], 0, rint(codes)) * c->given.resolution;
        c->probes[side].asked = between(level, c->given.low, c->given.high);
    }
}

INLINE int looks_stuck(const tuner *c, double streak)
{
    return streak && streak_evidence(streak, c->link.target) > STUCK_NATS;
}

INLINE void place_probes(tuner *c, int64_t count)
{
    /* Where guesses give ones, zeros tell more, and most of all a little above the value. */
    double lean = (c->given.floor - c->given.lapse) * LEAN * c->error;
    if (UNLIKELY(c->offset)) lean -= c->offset / width_of(c); /* the applied levels land right */
    double centre = between(c->value, 0, 1), at[2];
    for (int side = 0; side < 2; side++)
        at[side] = centre + lean + (side ? 1 : -1) * reach_on(c, side);
    /* A value that seems to lie outside is checked at the near end, and now and then at the far
     * one, which is the only place where reversed polarity shows. */
    int near = centre > 0, far = !near;
    if (c->value != centre && c->ends[near].trials >= BITS_AT_END) {
        at[near] = near;
        if (c->ends[far].trials < c->ends[near].trials / 2) at[far] = far;
    }
    /* One answer for far too long: a dead channel will give it at the end of the range too. */
    if (on_line(c) && looks_stuck(c, c->streak)) at[c->streak < 0] = c->streak < 0;
    if (c->given.resolution)
        round_to_codes(c, count, centre, at);
    else
        for (int side = 0; side < 2; side++) c->probes[side].asked = threshold_at(c, at[side]);
    note_asks(&c->rig, count, c->probes[0].asked, c->probes[1].asked);
}
