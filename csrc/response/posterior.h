/* A posterior on a grid of curves, a vector of locations at a time. */
#include "response/diluted.h"

/* A free rate has an exponential prior of this mean. */
#define PRIOR_RATE 0.1
/* The free rates of a curve are refined until its log-likelihood is off by about this, or so often.
 */
#define RATE_ERROR 0.05
enum { RATE_ROUNDS = 6 };

/* The log-likelihood of each lane's curve, with its gradient and curvature in that lane's rates. */
typedef struct {
    vdouble rates[2], log_likelihood, score[2], information[2];
} curve_lanes;

INLINE void add_counts(outcome one, outcome zero, double ones, double zeros, int dilute,
                       const int *by_chance, curve_lanes *curves)
{
    if (dilute) {
        const vdouble leverage[] = {zero.probability, -one.probability};
        vdouble reach = 1 - curves->rates[FLOOR] - curves->rates[LAPSE];
        one = diluted(one, by_chance[FLOOR], curves->rates[FLOOR], reach);
        zero = diluted(zero, by_chance[LAPSE], curves->rates[LAPSE], reach);
        chance_terms terms = in_chance(vsplat(ones), vsplat(zeros), one, zero);
        for (int j = FLOOR; j <= LAPSE; j++) {
            curves->score[j] += terms.score * leverage[j];
            curves->information[j] += terms.observed * leverage[j] * leverage[j];
        }
    }
    if (ones) curves->log_likelihood += ones * log_probability(one);
    if (zeros) curves->log_likelihood += zeros * log_probability(zero);
}

/* Levels that are settled for the whole row, whose locations rise, count as one on either side. */
INLINE void sum_curves(int link, const response_data *data, const posterior_row *row,
                       vdouble locations, int dilute, int free, curve_lanes *curves)
{
    int by_chance[2], dwarfs[2];
    for (int j = FLOOR; j <= LAPSE; j++) {
        by_chance[j] = (free >> j & 1) || data->rates[j] > 0;
        dwarfs[j] = (free >> j & 1) || data->rates[j] * data->trials > 0.01;
        curves->score[j] = curves->information[j] = vsplat(0);
    }
    curves->log_likelihood = vsplat(0);
    double start = row->locations[0] + data->certain[0] / row->slope;
    double end = row->locations[row->count - 1] + data->certain[1] / row->slope;
    double ones[2] = {0}, zeros[2] = {0};
    if (free & 1 << FLOOR) ones[0] = data->control_ones, zeros[0] = data->control_zeros;
    link_batch batch;
    ptrdiff_t places[BATCH];
    for (ptrdiff_t next = 0; next < data->count;) {
        int count = 0;
        for (; next < data->count && count < BATCH; next++) {
            double level = data->levels[next] - row->pivot;
            if (level < start && (dwarfs[FLOOR] || !data->ones[next]))
                ones[0] += data->ones[next], zeros[0] += data->zeros[next];
            else if (level > end && (dwarfs[LAPSE] || !data->zeros[next]))
                ones[1] += data->ones[next], zeros[1] += data->zeros[next];
            else
                batch.z[count] = (level - locations) * row->slope, places[count++] = next;
        }
        fill_batch(link, &batch, count);
        for (int i = 0; i < count; i++) {
            outcomes both = outcomes_at(link, &batch, i);
            vmask below = batch.z[i] < 0;
            add_counts(pick(below, both.rare, both.common), pick(below, both.common, both.rare),
                       data->ones[places[i]], data->zeros[places[i]], dilute, by_chance, curves);
        }
    }
    if (!dilute) return;
    const outcome never = {.divisor = vsplat(1)}, surely = {vsplat(1), .divisor = vsplat(1)};
    add_counts(never, surely, ones[0], zeros[0], 1, by_chance, curves);
    add_counts(surely, never, ones[1], zeros[1], 1, by_chance, curves);
}

/* A rate r has a posterior much like r^(shape - 1) exp(-decay r), as that of a count of rare
 * events is. Matching two derivatives gives the integral, and a better place to match them. */
INLINE vdouble log_marginal(int link, const response_data *data, const posterior_row *row,
                            vdouble locations, int free, double weight)
{
    curve_lanes curves;
    for (int j = FLOOR; j <= LAPSE; j++)
        curves.rates[j] =
            vsplat(data->rates[j] + (free >> j & 1) * (1 - data->rates[!j] - data->rates[j]) /
                                        (weight * data->trials / 2 + 1 / PRIOR_RATE));
    vdouble result = {0};
    vmask open = ~(vmask){0}; /* each lane stops by itself, so the width of a vector is moot */
    for (int round = 0; round < RATE_ROUNDS && vbits(open); round++) {
        sum_curves(link, data, row, locations, 1, free, &curves);
        vdouble total = weight * curves.log_likelihood;
        vmask moved = {0};
        for (int j = FLOOR; j <= LAPSE; j++) {
            if (!(free >> j & 1)) continue;
            vdouble rate = curves.rates[j],
                    shape = 1 + weight * curves.information[j] * rate * rate;
            vdouble decay = shape - 1 - (weight * curves.score[j] - 1 / PRIOR_RATE) * rate;
            vdouble most = (1 - curves.rates[!j]) / 2;
            vdouble growth = vclamp(shape / vmax(decay, shape / 8), vsplat(0.125), most / rate);
            total += shape * vlog(growth) - decay * (growth - 1) - rate / PRIOR_RATE +
                     vlog(rate / vsqrt(shape));
            curves.rates[j] *= growth;
            /* The match errs at third order in the move, and two rates also pull on each other. */
            vdouble move = vabs(growth - 1),
                    coupling = vsplat(free == (1 << FLOOR | 1 << LAPSE) ? 0.1 : 0);
            moved |= shape * move * move * (move + coupling) > RATE_ERROR;
        }
        result = vselect(open, total, result);
        open &= moved;
    }
    return result;
}

INLINE vdouble log_posterior(int link, const response_data *data, const posterior_row *row,
                             vdouble locations, int free, double weight)
{
    if (free || data->rates[FLOOR] + data->rates[LAPSE] > 0)
        return log_marginal(link, data, row, locations, free, weight);
    curve_lanes curves;
    sum_curves(link, data, row, locations, 0, 0, &curves);
    return weight * curves.log_likelihood;
}

static void weigh_row(const response_data *data, int free, double weight, posterior_row *row)
{
    vdouble top = vsplat(-1e300), total = {0}, moment = {0}, distance = {0};
    for (ptrdiff_t i = 0; i < row->count; i += WIDTH) {
        vdouble at = vload(row->locations + i), half = vload(row->cells + i) / 2;
        vdouble height = WITH_LINK(data->link, log_posterior, data, row, at, free, weight);
        vmask inside = (at + half > row->lowest) & (at - half < row->highest);
        height = vselect(inside, height, vsplat(-1e300));
        vstore(row->masses + i, height);
        top = vmax(height, top);
    }
    row->log_top = top[0];
    EACH_LANE(lane) row->log_top = top[lane] > row->log_top ? top[lane] : row->log_top;
    for (ptrdiff_t i = 0; i < row->count; i += WIDTH) {
        vdouble at = vload(row->locations + i), half = vload(row->cells + i) / 2;
        vdouble width =
            vmin(at + half, vsplat(row->highest)) - vmax(at - half, vsplat(row->lowest));
        vdouble mass = vexp(vload(row->masses + i) - row->log_top) * vmax(width, vsplat(0));
        vstore(row->masses + i, mass);
        total += mass, moment += mass * at;
    }
    row->total = vsum(total), row->mean = vsum(moment) / row->total;
    for (ptrdiff_t i = 0; i < row->count; i += WIDTH)
        distance += vload(row->masses + i) * vabs(vload(row->locations + i) - row->mean);
    row->spread = vsum(distance) / row->total;
}

/* Each cell is spread by a kernel whose second and fourth moments are 0, so that it smooths the
 * grid away without widening the posterior. */
static double mass_beyond(const posterior_cells *cells, double value, double side, double *density)
{
    static const double kernel[] = {15, -140, 378, -396, 143};
    static const double integral[] = {15, -140. / 3, 378. / 5, -396. / 7, 143. / 9};
    const double unit = 315. / 2048;
    vdouble mass = {0}, slope = {0};
    for (ptrdiff_t i = 0; i < cells->count; i += WIDTH) {
        vdouble sharpness = vload(cells->sharpness + i), weight = vload(cells->masses + i);
        vdouble t = side * (value - vload(cells->values + i)) * sharpness;
        vmask reached = t > -1;
        t = vclamp(t, vsplat(-1), vsplat(1));
        vdouble square = t * t;
        mass += vwhere(reached, weight * (0.5 + unit * t * vpolynomial(square, integral, 4)));
        slope += weight * sharpness * vpolynomial(square, kernel, 4);
    }
    *density = unit * vsum(slope);
    return vsum(mass);
}
