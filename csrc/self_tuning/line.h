/* After the opening: a straight line through the probits of the blocks of bits. Each block is
 * linearised once, about the line of its own time, as in a step of Fisher scoring. */
#include "self_tuning/probes.h"

/* Floors that keep the quotients finite. */
static const double LEAST_CHANCE = 1e-12, LEAST_SLOPE = 1e-3;

static probit_line first_line(double value, double error, double scale)
{
    double weight = scale * scale / (error * error);
    return (probit_line){weight, value, 0, FIRST_SPREAD * scale * scale, 1 / scale};
}

/* Where the line crosses the target. */
INLINE double crossing(const probit_line *line)
{
    return line->position - line->probit / line->slope;
}

INLINE double crossing_error(const probit_line *line)
{
    double offset = line->probit / line->slope;
    return sqrt(1 / line->weight + offset * offset / line->spread) / line->slope;
}

INLINE double probit_at(const tuner *c, const probe *at)
{
    return c->line.probit + c->line.slope * (position_of(c, at->applied) - c->line.position);
}

/* The chance of a 1 at both probes, and its rise per unit of probit. Far from the value the noise's
 * shape is unknown, so the curve is not followed into its tails. */
static void predict(tuner *c)
{
    const response *link = &c->link;
    vdouble z = {probit_at(c, c->probes), probit_at(c, c->probes + 1)},
            farthest = vsplat(FARTHEST_PROBIT);
    curve_point point = curve_at(vclamp(z, -farthest, farthest) + link->shift, CUBIC[0]);
    for (int side = 0; side < 2; side++) {
        c->probes[side].chance =
            between(link->floor + link->rise * point.height[side], LEAST_CHANCE, 1 - LEAST_CHANCE);
        c->probes[side].density = link->rise * point.slope[side];
    }
}

INLINE tally block_tally(const tuner *c)
{
    tally seen = c->probes[0].seen;
    add_to(&seen, c->probes[1].seen);
    return seen;
}

/* The line with the bits of the present block. */
static probit_line line_so_far(const tuner *c)
{
    probit_line line = c->line;
    double trials = block_tally(c).trials, aging = trials / (c->block_start + trials);
    /* Early probes were wide, where the noise's shape biases both slope and value, so they fade. */
    line.spread *= 1 - SLOPE_FADING * aging;
    line.weight *= 1 - VALUE_FADING * aging;
    double covariance = line.slope * line.spread;
    for (const probe *at = c->probes; at < c->probes + 2; at++) {
        if (!at->seen.trials) continue;
        double gain = at->density / (at->chance * (1 - at->chance));
        double weight = at->seen.trials * at->density * gain;
        double across = position_of(c, at->applied) - line.position, fitted = probit_at(c, at);
        /* A level far off the probes, which only a user can apply, must not turn the line. */
        double trust = 1 / at_least(1, fitted * fitted * (1 / (TRUSTED_PROBIT * TRUSTED_PROBIT)));
        double rise = trust * (weight * (fitted - line.probit) +
                               gain * (at->seen.ones - at->seen.trials * at->chance));
        weight *= trust;
        double share = 1 / (line.weight + weight), kept = line.weight * share;
        line.spread += kept * weight * across * across;
        covariance += kept * rise * across;
        line.position += share * weight * across;
        line.probit += share * rise;
        line.weight += weight;
    }
    line.slope =
        between(covariance / line.spread, c->line.slope / MOST_TURN, c->line.slope * MOST_TURN);
    line.slope = between(line.slope, LEAST_SLOPE, 1 / c->link.least_scale);
    return line;
}
