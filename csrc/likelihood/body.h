#include "likelihood/bit.h"
#include "likelihood/kernels.h"

/* Beyond this |z| the rare outcome has a probability below 1e-18. */
INLINE double certain_beyond(int logistic) { return logistic ? 42 : 9; }

INLINE vdouble log_probability(outcome bit)
{
    return bit.exponent - vlog_scaled(bit.divisor, vsplat(0));
}

typedef struct {
    vdouble log_likelihood, score[2], observed[3], expected[3];
} lane_sums;

INLINE void add_levels(const response_data *data, ptrdiff_t place, double pivot, outcomes both,
                       vmask below, int dilute, int with_likelihood, lane_sums *sums)
{
    vdouble ones = vload(data->ones + place), zeros = vload(data->zeros + place);
    /* A larger z favours `up`. A curve without floor or lapse is symmetric, so z is mirrored to
     * the left of zero, where that is the rare outcome. */
    outcome up = both.rare, down = both.common;
    vdouble ups = vselect(below, ones, zeros), downs = vselect(below, zeros, ones);
    if (dilute) {
        double reach = 1 - data->floor - data->lapse;
        up = diluted(pick(both, below), data->floor, reach), ups = ones;
        down = diluted(pick(both, ~below), data->lapse, reach), downs = zeros;
    }
    vdouble pull = ups * up.slope - downs * down.slope;
    if (!dilute) pull = vselect(below, pull, -pull);
    vdouble seen = vfma(ups, up.curvature, downs * down.curvature);
    vdouble mean = (ones + zeros) * up.slope * down.slope;
    vdouble offset = vload(data->levels + place) - pivot;
    sums->score[0] += pull, sums->score[1] += pull * offset;
    for (int k = 0; k < 3; k++, seen *= offset, mean *= offset)
        sums->observed[k] += seen, sums->expected[k] += mean;
    if (with_likelihood)
        sums->log_likelihood += vfma(ups, log_probability(up), downs * log_probability(down));
}

/* Many levels of a scan lie far out in a tail, where they add a constant at most. Returns whether
 * those at `place` do, and then adds it. */
INLINE int add_if_settled(const response_data *data, ptrdiff_t place, vdouble z, int logistic,
                          int dilute, lane_sums *sums)
{
    vmask below = z < 0, near = ~(vabs(z) >= certain_beyond(logistic));
    vdouble ones = vload(data->ones + place), zeros = vload(data->zeros + place);
    vdouble rare = vselect(below, ones, zeros);
    if (!dilute) return !vbits(near | (rare > 0));
    /* A rare outcome is settled only by a floor or lapse that dwarfs the tail. */
    vdouble log_rare = vselect(below, vsplat(data->far_below[1]), vsplat(data->far_above[0]));
    if (vbits(near | ((rare > 0) & (log_rare < -10)))) return 0;
    vdouble common = vselect(below, zeros * data->far_below[0], ones * data->far_above[1]);
    sums->log_likelihood += common + vwhere(rare > 0, rare * log_rare);
    return 1;
}

INLINE void sum_response_as(const response_data *data, const response_line *line, int logistic,
                            int dilute, int with_likelihood, response_sums *sums)
{
    lane_sums lanes = {0};
    tail_batch batch;
    ptrdiff_t places[BATCH];
    for (ptrdiff_t next = 0; next < data->count;) {
        int count = 0;
        for (; next < data->count && count < BATCH; next += WIDTH) {
            vdouble z = line->height + line->slope * (vload(data->levels + next) - line->pivot);
            batch.z[count] = z, places[count] = next;
            count += !add_if_settled(data, next, z, logistic, dilute, &lanes);
        }
        fill_tails(&batch, count, logistic);
        for (int i = 0; i < count; i++)
            add_levels(data, places[i], line->pivot, outcomes_at(&batch, i, logistic),
                       batch.z[i] < 0, dilute, with_likelihood, &lanes);
    }
    sums->log_likelihood = with_likelihood ? vsum(lanes.log_likelihood) : 0;
    for (int k = 0; k < 2; k++) sums->score[k] = vsum(lanes.score[k]);
    for (int k = 0; k < 3; k++)
        sums->observed[k] = vsum(lanes.observed[k]), sums->expected[k] = vsum(lanes.expected[k]);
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
    vdouble total = {0};
    tail_batch batch;
    for (ptrdiff_t start = 0; start < count; start += BATCH * WIDTH) {
        int vectors = 0;
        for (ptrdiff_t i = start; i < count && vectors < BATCH; i += WIDTH)
            batch.z[vectors++] = vload(signs + i) * vload(z + i);
        fill_tails(&batch, vectors, logistic);
        vdouble product = vsplat(1); /* one logarithm serves the divisors of a batch */
        for (int j = 0; j < vectors; j++) {
            ptrdiff_t i = start + j * WIDTH;
            vdouble sign = vload(signs + i);
            outcome bit = pick(outcomes_at(&batch, j, logistic), batch.z[j] < 0);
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
