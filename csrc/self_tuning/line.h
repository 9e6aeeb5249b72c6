/* After the opening: a straight line through the probits of the blocks of bits. Each block is
 * linearised once, about the line of its own time, as in a step of Fisher scoring. */
#include "bank/curve.h"
#include "self_tuning/kernels.h"

static probit_line first_line(double value, double error, double scale)
{
    double weight = scale * scale / (error * error);
    return (probit_line){weight, value, 0, 4 * scale * scale, 1 / scale};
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

INLINE double probit_at(const probit_line *line, double position)
{
    return line->probit + line->slope * (position - line->position);
}

/* The chance of a 1 at both probes, and its rise per unit of probit. Far from the value the noise's
 * shape is unknown, so the curve is not followed into its tails. */
INLINE void predict(const probit_line *line, const response *link, const double *positions,
                    probe *probes)
{
    vdouble z = {probit_at(line, positions[0]), probit_at(line, positions[1])};
    curve_point point = curve_at(vclamp(z, vsplat(-2.5), vsplat(2.5)) + link->shift, CUBIC);
    for (int side = 0; side < 2; side++) {
        probes[side].chance =
            between(link->floor + link->span * point.height[side], 1e-12, 1 - 1e-12);
        probes[side].density = link->span * point.slope[side];
    }
}

/* The line after the bits of both probes. `aging` is their share of all the bits so far. */
INLINE probit_line extended(probit_line line, const response *link, const double *positions,
                            const probe *probes, double aging)
{
    const probit_line old = line;
    /* Early probes were wide, where the noise's shape biases both slope and value, so they fade. */
    line.spread *= 1 - 0.25 * aging;
    line.weight *= 1 - 0.17 * aging;
    double covariance = line.slope * line.spread;
    for (int side = 0; side < 2; side++) {
        const probe *at = probes + side;
        if (!at->seen.trials) continue;
        double gain = at->density / (at->chance * (1 - at->chance));
        double weight = at->seen.trials * at->density * gain;
        double across = positions[side] - line.position, fitted = probit_at(&old, positions[side]);
        /* A level far off the probes, which only a user can apply, must not turn the line. */
        double trust = 1 / at_least(1, fitted * fitted / 9);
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
    line.slope = between(covariance / line.spread, old.slope / 1.5, old.slope * 1.5);
    line.slope = between(line.slope, 1e-3, 1 / link->least_scale);
    return line;
}
