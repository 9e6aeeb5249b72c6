/* The likelihood of one curve and its derivatives, a vector of levels at a time. */
#include "response/diluted.h"

/* A rate's score is taken as if each variance of a bit were greater by this over the trials. Less
 * lets an ordinary hit in the tail raise a doubt, and more lets a stray one pass. */
#define DOUBT_SOFTENING 0.02

typedef struct {
    vdouble log_likelihood, score[4], observed[10], expected[10];
    /* Each rate's softened score, its variance, and its covariances with the line's scores. */
    vdouble doubt[2][4];
} lane_sums;

typedef struct {
    int dilute, wanted;
    double *residuals, *variances; /* NULL unless the fit is examined */
} sum_options;

INLINE void add_rates(chance_terms terms, const vdouble *leverage, vdouble pdf, vdouble rise,
                      vdouble offset, lane_sums *sums)
{
    for (int j = FLOOR; j <= LAPSE; j++) {
        int row = 3 + 3 * j;
        vdouble seen = terms.observed * leverage[j], mean = terms.expected * leverage[j];
        vdouble mixed = seen * rise + terms.score * pdf;
        sums->score[2 + j] += terms.score * leverage[j];
        sums->observed[row] += mixed, sums->observed[row + 1] += mixed * offset;
        sums->expected[row] += mean * rise, sums->expected[row + 1] += mean * rise * offset;
        for (int k = FLOOR; k <= j; k++) {
            sums->observed[row + 2 + k] += seen * leverage[k];
            sums->expected[row + 2 + k] += mean * leverage[k];
        }
    }
}

INLINE void add_levels(const response_data *data, ptrdiff_t place, vmask open, double pivot,
                       outcomes both, vmask below, sum_options options, int examined,
                       lane_sums *sums)
{
    vdouble ones = vwhere(open, vload(data->ones + place));
    vdouble zeros = vwhere(open, vload(data->zeros + place));
    vdouble offset = vload(data->levels + place) - pivot, trials = ones + zeros;
    double floor = data->rates[FLOOR], lapse = data->rates[LAPSE];
    vdouble reach = vsplat(options.dilute ? 1 - floor - lapse : 1);
    outcome one = pick(below, both.rare, both.common), zero = pick(below, both.common, both.rare);
    /* The derivatives of P(1) in each rate. */
    const vdouble leverage[] = {zero.probability, -one.probability};
    if (options.dilute) {
        one = diluted(one, floor > 0, vsplat(floor), reach);
        zero = diluted(zero, lapse > 0, vsplat(lapse), reach);
    }
    vdouble score = ones * one.slope - zeros * zero.slope;
    vdouble seen = vfma(ones, one.curvature, zeros * zero.curvature);
    vdouble mean = trials * one.slope * zero.slope, pdf = both.rare.probability * both.rare.slope;
    sums->score[0] += score, sums->score[1] += score * offset;
    for (int k = 0; k < 3; k++, seen *= offset, mean *= offset)
        sums->observed[k] += seen, sums->expected[k] += mean;
    if (options.wanted >= WITH_LIKELIHOOD)
        sums->log_likelihood += vfma(ones, log_probability(one), zeros * log_probability(zero));
    if (options.wanted == WITH_RATES)
        add_rates(in_chance(ones, zeros, one, zero), leverage, pdf, reach * pdf, offset, sums);
    if (!examined) return;

    vdouble residual = ones * zero.probability - zeros * one.probability;
    vdouble spread = one.probability * zero.probability, variance = trials * spread;
    vdouble precision = 1 / (spread + DOUBT_SOFTENING / data->trials);
    vstore(options.residuals + place, residual), vstore(options.variances + place, variance);
    for (int j = FLOOR; j <= LAPSE; j++) {
        vdouble weight = leverage[j] * precision, shared = weight * trials * reach * pdf;
        sums->doubt[j][0] += weight * residual, sums->doubt[j][1] += weight * weight * variance;
        sums->doubt[j][2] += shared, sums->doubt[j][3] += shared * offset;
    }
}

/* Many levels of a scan lie far out in a tail, where they add a constant at most. Adds it for those
 * at `place`, and returns the others. Each level is judged alone, so the vector's width is moot. */
INLINE vmask add_settled(const response_data *data, ptrdiff_t place, vdouble z, int dilute,
                         lane_sums *sums)
{
    vmask below = z < 0, near = ~((z <= data->certain[0]) | (z >= data->certain[1]));
    vdouble ones = vload(data->ones + place), zeros = vload(data->zeros + place);
    vdouble rare = vselect(below, ones, zeros);
    if (!dilute) return near | (rare > 0);
    /* A rare outcome is settled only by a floor or lapse that dwarfs the tail. */
    vdouble log_rare = vselect(below, vsplat(data->far_below[1]), vsplat(data->far_above[0]));
    vmask open = near | ((rare > 0) & (log_rare < -10));
    vdouble common = vselect(below, zeros * data->far_below[0], ones * data->far_above[1]);
    sums->log_likelihood += vwhere(~open, common + vwhere(rare > 0, rare * log_rare));
    return open;
}

/* The score of a rate over its deviation, once the line has taken its share of the variance. */
INLINE double standard_doubt(const vdouble *lanes, const double *matrix)
{
    double variance = vsum(lanes[1]), height = vsum(lanes[2]), centre = matrix[1] / matrix[0];
    double slope = vsum(lanes[3]) - centre * height;
    double taken = height * height / matrix[0] + slope * slope / (matrix[2] - centre * matrix[1]);
    return vsum(lanes[0]) / sqrt((taken < variance ? variance - taken : 0) + 1e-9 * variance + 1);
}

INLINE void sum_as(int link, const response_data *data, const response_line *line,
                   sum_options options, int examined, response_sums *sums, double *doubts)
{
    /* Clearing only those that are used keeps them in registers. */
    const int all = options.wanted == WITH_RATES, scores = all ? 4 : 2, entries = all ? 10 : 3;
    const vdouble none = {0};
    lane_sums lanes;
    lanes.log_likelihood = none;
    for (int k = 0; k < scores; k++) lanes.score[k] = none;
    for (int k = 0; k < entries; k++) lanes.observed[k] = lanes.expected[k] = none;
    for (int k = 0; examined && k < 4; k++) lanes.doubt[FLOOR][k] = lanes.doubt[LAPSE][k] = none;
    link_batch batch;
    ptrdiff_t places[BATCH];
    vmask open[BATCH];
    int skips = options.wanted != WITH_RATES && !(examined && options.dilute);
    for (ptrdiff_t next = 0; next < data->count;) {
        int count = 0;
        for (; next < data->count && count < BATCH; next += WIDTH) {
            vdouble z = line->height + line->slope * (vload(data->levels + next) - line->pivot);
            batch.z[count] = z, places[count] = next;
            open[count] = skips ? add_settled(data, next, z, options.dilute, &lanes) : ~(vmask){0};
            count += vbits(open[count]) != 0;
            if (examined)
                vstore(options.residuals + next, vsplat(0)),
                    vstore(options.variances + next, vsplat(0));
        }
        fill_batch(link, &batch, count);
        for (int i = 0; i < count; i++)
            add_levels(data, places[i], open[i], line->pivot, outcomes_at(link, &batch, i),
                       batch.z[i] < 0, options, examined, &lanes);
    }
    sums->log_likelihood = options.wanted == LINE_SUMS ? 0 : vsum(lanes.log_likelihood);
    for (int k = 0; k < entries; k++) sums->expected[k] = vsum(lanes.expected[k]);
    if (!examined) {
        for (int k = 0; k < scores; k++) sums->score[k] = vsum(lanes.score[k]);
        for (int k = 0; k < entries; k++) sums->observed[k] = vsum(lanes.observed[k]);
    }
    for (int j = FLOOR; examined && j <= LAPSE; j++)
        doubts[j] = standard_doubt(lanes.doubt[j], sums->expected);
}

INLINE int is_diluted(const response_data *data)
{
    return data->rates[FLOOR] + data->rates[LAPSE] > 0;
}

static void sum(const response_data *data, const response_line *line, int wanted,
                response_sums *sums)
{
#define SUM(dilute, wanted)                                                                        \
    WITH_LINK(data->link, sum_as, data, line, ((sum_options){dilute, wanted}), 0, sums, NULL)
    if (wanted == WITH_RATES)
        SUM(1, WITH_RATES);
    else if (is_diluted(data))
        SUM(1, WITH_LIKELIHOOD);
    else if (wanted == WITH_LIKELIHOOD)
        SUM(0, WITH_LIKELIHOOD);
    else
        SUM(0, LINE_SUMS);
}

static void examine(const response_data *data, const response_line *line, response_sums *sums,
                    double *residuals, double *variances, double *doubts)
{
    const sum_options plain = {0, WITH_LIKELIHOOD, residuals, variances};
    const sum_options dilute = {1, WITH_LIKELIHOOD, residuals, variances};
    if (is_diluted(data))
        WITH_LINK(data->link, sum_as, data, line, dilute, 1, sums, doubts);
    else
        WITH_LINK(data->link, sum_as, data, line, plain, 1, sums, doubts);
}
