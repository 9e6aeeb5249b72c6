#include "likelihood/bit.h"
#include "likelihood/kernels.h"

/* Beyond this |z| the rare outcome has a probability below 1e-18. */
INLINE double certain_beyond(int logistic) { return logistic ? 42 : 9; }

INLINE vdouble log_probability(outcome bit)
{
    return bit.exponent - vlog_scaled(bit.divisor, vsplat(0));
}

INLINE void sum_response_as(const response_data *data, const response_line *line, int logistic,
                            int dilute, int with_likelihood, response_sums *sums)
{
    vdouble log_likelihood = {0}, score[2] = {{0}}, observed[3] = {{0}}, expected[3] = {{0}};
    double reach = 1 - data->floor - data->lapse;
    for (ptrdiff_t i = 0; i < data->count; i += WIDTH) {
        vdouble offset = vload(data->levels + i) - line->pivot;
        vdouble z = line->height + line->slope * offset;
        vdouble ones = vload(data->ones + i), zeros = vload(data->zeros + i);
        vmask below = z < 0;
        /* Most levels of a scan lie far out in a tail, where they add nothing. */
        if (!dilute && !vbits((vabs(z) < certain_beyond(logistic)) |
                              (vselect(below, ones, zeros) > 0)))
            continue;
        outcomes both = outcomes_at(z, logistic);
        /* `up` is the outcome that a larger z favours and `down` the other, after mirroring z to
         * the left of zero where the symmetry of the curve allows it. */
        outcome up = both.rare, down = both.common;
        vdouble ups = vselect(below, ones, zeros), downs = vselect(below, zeros, ones);
        if (dilute) {
            up = diluted(pick(both, below), data->floor, reach), ups = ones;
            down = diluted(pick(both, ~below), data->lapse, reach), downs = zeros;
        }
        vdouble pull = ups * up.slope - downs * down.slope;
        if (!dilute) pull = vselect(below, pull, -pull);
        vdouble seen = vfma(ups, up.curvature, downs * down.curvature);
        vdouble mean = (ones + zeros) * up.slope * down.slope;
        score[0] += pull, score[1] = vfma(pull, offset, score[1]);
        for (int k = 0; k < 3; k++, seen *= offset, mean *= offset)
            observed[k] += seen, expected[k] += mean;
        if (with_likelihood)
            log_likelihood += vfma(ups, log_probability(up), downs * log_probability(down));
    }
    *sums = (response_sums){vsum(log_likelihood),
                            {vsum(score[0]), vsum(score[1])},
                            {vsum(observed[0]), vsum(observed[1]), vsum(observed[2])},
                            {vsum(expected[0]), vsum(expected[1]), vsum(expected[2])}};
}

static void sum_response(const response_data *data, const response_line *line, int with_likelihood,
                         response_sums *sums)
{
    if (data->floor > 0 || data->lapse > 0)
        sum_response_as(data, line, data->logistic, 1, with_likelihood, sums);
    else if (data->logistic)
        sum_response_as(data, line, 1, 0, with_likelihood, sums);
    else
        sum_response_as(data, line, 0, 0, with_likelihood, sums);
}

INLINE double score_bits_as(int logistic, const double *z, const double *signs, ptrdiff_t count,
                            double *slopes, double *curvatures)
{
    /* One logarithm serves the product of a few divisors. */
    enum { RUN = 8 * WIDTH };
    vdouble total = {0};
    for (ptrdiff_t start = 0; start < count; start += RUN) {
        vdouble product = vsplat(1);
        for (ptrdiff_t i = start; i < start + RUN && i < count; i += WIDTH) {
            vdouble sign = vload(signs + i), margin = sign * vload(z + i);
            outcome bit = pick(outcomes_at(margin, logistic), margin < 0);
            vmask answered = sign != 0;
            total += vwhere(answered, bit.exponent);
            product *= vselect(answered, bit.divisor, vsplat(1));
            vstore(slopes + i, sign * bit.slope);
            vstore(curvatures + i, vwhere(answered, bit.curvature));
        }
        total -= vlog(product);
    }
    return vsum(total);
}

static double score_bits(int logistic, const double *z, const double *signs, ptrdiff_t count,
                         double *slopes, double *curvatures)
{
    return logistic ? score_bits_as(1, z, signs, count, slopes, curvatures)
                    : score_bits_as(0, z, signs, count, slopes, curvatures);
}

const likelihood_kernels KERNEL_TABLE(likelihood) = {sum_response, score_bits};
