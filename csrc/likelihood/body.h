#include "likelihood/kernels.h"
#include "links.h"

/* The same outcome when its probability is chance + reach * p. */
INLINE outcome diluted(outcome pure, double chance, double reach)
{
    if (chance == 0) {
        pure.divisor *= 1 / reach;
        return pure;
    }
    vdouble probability = chance + reach * pure.probability, divisor = 1 / probability;
    vdouble share = reach * pure.probability * divisor, slope = share * pure.slope;
    return (outcome){probability, vsplat(0), divisor, slope,
                     share * pure.curvature - slope * pure.slope * chance * divisor};
}

typedef struct {
    vdouble log_likelihood, score[2], observed[3], expected[3];
} lane_sums;

INLINE void add_levels(const response_data *data, ptrdiff_t place, double pivot, outcomes both,
                       vmask below, int dilute, int with_likelihood, lane_sums *sums)
{
    vdouble ones = vload(data->ones + place), zeros = vload(data->zeros + place);
    /* A larger z favours `up`. Without floor or lapse that is the rare outcome, with z mirrored
     * to the left of zero. */
    outcome up = both.rare, down = both.common;
    vdouble ups = vselect(below, ones, zeros), downs = vselect(below, zeros, ones);
    if (dilute) {
        double reach = 1 - data->floor - data->lapse;
        up = diluted(pick(below, both.rare, both.common), data->floor, reach), ups = ones;
        down = diluted(pick(below, both.common, both.rare), data->lapse, reach), downs = zeros;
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
INLINE int add_if_settled(const response_data *data, ptrdiff_t place, vdouble z, int dilute,
                          lane_sums *sums)
{
    vmask below = z < 0, near = ~((z <= data->certain[0]) | (z >= data->certain[1]));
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

INLINE void sum_response_as(int link, const response_data *data, const response_line *line,
                            int dilute, int with_likelihood, response_sums *sums)
{
    lane_sums lanes = {0};
    link_batch batch;
    ptrdiff_t places[BATCH];
    for (ptrdiff_t next = 0; next < data->count;) {
        int count = 0;
        for (; next < data->count && count < BATCH; next += WIDTH) {
            vdouble z = line->height + line->slope * (vload(data->levels + next) - line->pivot);
            batch.z[count] = z, places[count] = next;
            count += !add_if_settled(data, next, z, dilute, &lanes);
        }
        fill_batch(link, &batch, count);
        for (int i = 0; i < count; i++)
            add_levels(data, places[i], line->pivot, outcomes_at(link, &batch, i), batch.z[i] < 0,
                       dilute, with_likelihood, &lanes);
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
        WITH_LINK(data->link, sum_response_as, data, line, 1, with_likelihood, sums);
    else
        WITH_LINK(data->link, sum_response_as, data, line, 0, with_likelihood, sums);
}

INLINE double score_bits_as(int link, const double *z, const double *signs, ptrdiff_t count,
                            double *slopes, double *curvatures)
{
    vdouble total = {0};
    link_batch batch;
    for (ptrdiff_t start = 0; start < count; start += BATCH * WIDTH) {
        int vectors = 0;
        for (ptrdiff_t i = start; i < count && vectors < BATCH; i += WIDTH)
            batch.z[vectors++] = vload(z + i);
        fill_batch(link, &batch, vectors);
        vdouble product = vsplat(1); /* one logarithm serves the divisors of a batch */
        for (int j = 0; j < vectors; j++) {
            ptrdiff_t i = start + j * WIDTH;
            vdouble sign = vload(signs + i);
            outcomes both = outcomes_at(link, &batch, j);
            outcome bit = pick((batch.z[j] < 0) ^ (sign < 0), both.rare, both.common);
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

static double score_bits(int link, const double *z, const double *signs, ptrdiff_t count,
                         double *slopes, double *curvatures)
{
    return WITH_LINK(link, score_bits_as, z, signs, count, slopes, curvatures);
}

const likelihood_kernels KERNEL_TABLE(likelihood) = {sum_response, score_bits};
