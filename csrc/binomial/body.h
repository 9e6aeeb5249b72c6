/* The density of the log-odds is smooth and log-concave, so one fixed quadrature gives any of its
 * tails, and the work does not grow with the counts. Positions u are log-odds less those of the
 * mode, for whichever outcome is the rarer: that keeps the exponent from cancelling. */
#define SPECIAL_MAY_FUSE
#include "binomial/kernels.h"
#include "special.h"

/* A tail is cut where the density has fallen by this many nats. */
#define DEPTH 32.0

typedef struct {
    vdouble rarer, total, share;
} beta_shapes;

/* ln Γ(x) less Stirling's formula. */
static double stirling_remainder(double x)
{
    if (x < 16) return lgamma(x) - ((x - 0.5) * log(x) - x + LOG_SQRT_2PI);
    double inverse = 1 / x, y = inverse * inverse;
    return inverse * (1. / 12 - y * (1. / 360 - y * (1. / 1260 - y * (1. / 1680 - y / 1188))));
}

/* The log-density at u less that at the mode, from the logarithm of 1 + share × expm1(u). */
#define HEIGHT(beta, u, logarithm) ((beta)->rarer * (u) - (beta)->total * (logarithm))

INLINE vdouble height_at(const beta_shapes *beta, vdouble u, vdouble *slope)
{
    vdouble growth = vexpm1(u), excess = beta->share * growth;
    *slope = -beta->rarer * (growth - excess) / (1 + excess);
    return HEIGHT(beta, u, vlog1p(excess));
}

/* The weight beyond u on one `side` (±1), over the density at u, which has this `height`. */
INLINE vdouble tail_over_density(const quadrature *rule, const beta_shapes *beta, vdouble u,
                                 vdouble side, vdouble height, vdouble slope)
{
    /* A parabola guesses where the tail ends. Newton's steps from there never fall short. */
    vdouble bend = beta->rarer * (1 - beta->share), sum = {0}, far_slope;
    vdouble length = 2 * DEPTH / (vsqrt(slope * slope + 2 * DEPTH * bend) + vabs(slope));
    length = side * vmin(length, vsplat(3));
    for (int round = 0; round < 2; round++)
        length -= (height_at(beta, u + length, &far_slope) - height + DEPTH) / far_slope;
    /* One function to a loop: short chains of operations overlap, and a long one would not. */
    vdouble nodes[NODES];
    for (int k = 0; k < NODES; k++) nodes[k] = beta->share * vexpm1(u + rule->places[k] * length);
    for (int k = 0; k < NODES; k++) nodes[k] = vlog1p(nodes[k]);
    for (int k = 0; k < NODES; k++)
        sum +=
            rule->weights[k] * vexp(HEIGHT(beta, u + rule->places[k] * length, nodes[k]) - height);
    return sum * vabs(length);
}

/* Cornish and Fisher's expansion. Where that is poor, its skew term alone, bent to keep rising. */
INLINE vdouble first_guess(vdouble share, vdouble deviation, vdouble z)
{
    vdouble skew = deviation * (1 - 2 * share) / 6, square = z * z;
    vdouble kurtosis = deviation * deviation * share * (1 - share) / 12;
    vdouble close =
        z - skew * (square + 2) + z * (skew * skew * (square + 5) + kurtosis * (square + 3));
    vdouble rough = z / (1 + skew * vmax(z, vsplat(0))) - skew * (2 + z * vmin(z, vsplat(0)));
    return deviation * vselect(deviation * vabs(z) < 2, close, rough);
}

INLINE vdouble solve(const quadrature *rule, vdouble a, vdouble b, vdouble risk, vdouble z)
{
    vmask swapped = a > b, open = ~(vmask){0};
    const beta_shapes beta = {vmin(a, b), a + b, vmin(a, b) / (a + b)};
    vdouble deviation = 1 / vsqrt(beta.rarer * (1 - beta.share)), log_peak;
    EACH_LANE(i)
        log_peak[i] = stirling_remainder(beta.total[i]) - stirling_remainder(a[i]) -
                      stirling_remainder(b[i]) - LOG_SQRT_2PI;
    vdouble goal = vlog(risk * deviation) - log_peak;

    z = vselect(swapped, -z, z);
    vdouble side = vselect(z < 0, vsplat(-1), vsplat(1)), u = first_guess(beta.share, deviation, z);
    for (int round = 0; round < 40 && vbits(open); round++) { /* Halley's, on the tail's log */
        vdouble slope, height = height_at(&beta, u, &slope);
        vdouble ratio = side * tail_over_density(rule, &beta, u, side, height, slope);
        vdouble newton = (height + vlog(vabs(ratio)) - goal) * ratio;
        vdouble step = newton / vmax(1 + newton * (slope + 1 / ratio) / 2, vsplat(0.5));
        u += vwhere(open, step);
        open &= vabs(step) > 1e-4 * vsqrt(deviation * vsqrt(deviation));
    }
    return a / (a + b * vexp(vselect(swapped, u, -u)));
}

static void quantiles(const quadrature *rule, const beta_tail *tails, ptrdiff_t count, double *out)
{
    for (ptrdiff_t first = 0; first < count; first += WIDTH) {
        vdouble a, b, risk, z;
        EACH_LANE(i) {
            beta_tail tail = tails[first + i < count ? first + i : first];
            a[i] = tail.a, b[i] = tail.b, risk[i] = tail.risk, z[i] = tail.z;
        }
        vdouble found = solve(rule, a, b, risk, z);
        EACH_LANE(i)
            if (first + i < count) out[first + i] = found[i];
    }
}

const binomial_kernels KERNEL_TABLE(binomial) = {quantiles};
