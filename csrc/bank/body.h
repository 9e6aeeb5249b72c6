#include "bank/curve.h"
#include "bank/kernels.h"

#define EACH_FILTER(j) for (int j = 0; j < FILTERS; j += WIDTH)

static const double HALVINGS[FILTERS] = {0x1p0,   0x1p-1,  0x1p-2,  0x1p-3, 0x1p-4,  0x1p-5,
                                         0x1p-6,  0x1p-7,  0x1p-8,  0x1p-9, 0x1p-10, 0x1p-11,
                                         0x1p-12, 0x1p-13, 0x1p-14, 0x1p-15};

/* A sum over filters in four lanes, which rounds alike at every vector width. */
typedef struct {
    double lanes __attribute__((vector_size(32)));
} filter_sum;

INLINE void add_at(filter_sum *sum, int j, vdouble x)
{
#if WIDTH == 8
    sum->lanes = sum->lanes + SHUFFLE(x, x, 0, 1, 2, 3) + SHUFFLE(x, x, 4, 5, 6, 7);
#else
    double *lane = (double *)sum + j % 4;
    vstore(lane, vload(lane) + x);
#endif
}

#define TOTAL(sum) ((sum.lanes[0] + sum.lanes[2]) + (sum.lanes[1] + sum.lanes[3]))

/* A continuous log2 that is exact at powers of two and straight between them, and its inverse. */
INLINE vdouble rough_log2(vdouble x)
{
    return (vdouble)((vword)x >> 12 | 0x4330000000000000) * 0x1p-40 - (0x1p12 + 1023);
}

INLINE double rough_exp2(double x)
{
    uint64_t bits = (uint64_t)(int64_t)(between(x + 1023, 0, 2047) * 0x1p52);
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* The prior is flat in the logarithm of the scale, with extra weight on the usual ones. */
static void open_bank(filter_bank *bank, const response *link, double top_scale, double value,
                      double error)
{
    bank->top_scale = top_scale;
    for (int j = 0; j < FILTERS; j++) {
        double scale = top_scale * HALVINGS[j], fineness = BLEND(link, USUAL_SCALE) / scale;
        bank->weight[j] =
            (j < 2 ? WIDE_PRIOR : 1) * (1 + BLEND(link, USUAL_PRIOR) / (1 + fineness * fineness));
        if (j > 2 && scale < link->least_scale) bank->weight[j] = 1e-9;
        bank->mean[j] = value;
        bank->variance[j] = error * error;
    }
}

/* Moment matching of each posterior after a bit at `position`. Returns the chance that the bank
 * gave to a 1, and the `total` of the new weights. */
INLINE double weigh_bit(filter_bank *bank, const response *link, double position, int bit,
                        double *total)
{
    const double wild = BLEND(link, WILD), sign = bit ? 1 : -1, rise = link->rise * (1 - wild);
    const double base = (1 - wild) * (bit ? link->floor : 1 - link->floor - link->rise) +
                        wild * (bit ? link->target : 1 - link->target);
    filter_sum before = {0}, after = {0};
    EACH_FILTER(j) {
        vdouble scale = bank->top_scale * vload(HALVINGS + j), mean = vload(bank->mean + j);
        vdouble variance = vload(bank->variance + j), weight = vload(bank->weight + j);
        vdouble precision = 1 / vsqrt(variance + scale * scale);
        vdouble z = sign * (position - mean + link->shift * scale) * precision;
        curve_point point = curve_at(z, BLEND(link, CUBIC));
        vdouble chance = base + rise * point.height, scaled = rise / chance;
        vdouble ratio = scaled * point.slope, gain = variance * precision;
        vdouble curvature = vmin(ratio * ratio - scaled * point.bend, vsplat(MOST_CURVATURE));
        vstore(bank->mean + j, mean - sign * gain * ratio);
        vstore(bank->variance + j, variance - gain * gain * curvature);
        vstore(bank->weight + j, weight * chance);
        add_at(&before, j, weight);
        add_at(&after, j, weight * chance);
    }
    double chance = TOTAL(after) / TOTAL(before);
    *total = TOTAL(after);
    return bit ? chance : 1 - chance;
}

/* The vector of filters next to those at j; a filter at the end is its own neighbour. */
INLINE vdouble wider(const double *x, int j)
{
    vdouble here = vload(x + j), before = j ? vload(x + j - WIDTH) : vsplat(x[0]);
    return vshift_in(before, here, WIDTH - 1);
}

INLINE vdouble narrower(const double *x, int j)
{
    vdouble after = j + WIDTH < FILTERS ? vload(x + j + WIDTH) : vsplat(x[FILTERS - 1]);
    return vshift_in(vload(x + j), after, 1);
}

/* Each filter takes a little weight and posterior from its neighbours. That revives one that an
 * outlier led astray, and lets the scale follow the noise's slope near the value. */
INLINE void mix_neighbours(filter_bank *bank, const response *link, double total)
{
    filter_bank old;
    EACH_FILTER(j) {
        vstore(old.weight + j, vload(bank->weight + j));
        vstore(old.mean + j, vload(bank->mean + j));
        vstore(old.variance + j, vload(bank->variance + j));
    }
#pragma GCC unroll 8
    EACH_FILTER(j) {
        vdouble own = vload(old.weight + j) + 1e-30, mean = vload(old.mean + j);
        vdouble up = BLEND(link, FROM_WIDER) * wider(old.weight, j);
        vdouble down = BLEND(link, FROM_NARROWER) * narrower(old.weight, j);
        vdouble weight = own + up + down, share = 1 / weight;
        vdouble to_up = wider(old.mean, j) - mean, to_down = narrower(old.mean, j) - mean;
        vdouble move = (up * to_up + down * to_down) * share;
        vdouble second = own * vload(old.variance + j) +
                         up * (wider(old.variance, j) + to_up * to_up) +
                         down * (narrower(old.variance, j) + to_down * to_down);
        vstore(bank->weight + j, weight * (1 / total));
        vstore(bank->mean + j, mean + move);
        vstore(bank->variance + j, vclamp(second * share - move * move, vsplat(1e-40), vsplat(16)));
    }
}

static void slide(filter_bank *bank, const response *link)
{
    enum { LAST = FILTERS - 1 };
    double least = bank->top_scale * HALVINGS[LAST];
    double *columns[] = {bank->weight, bank->mean, bank->variance};
    if (bank->weight[0] > SLIDE_UP && bank->top_scale < WIDEST_SCALE) {
        for (int i = 0; i < 3; i++) memmove(columns[i] + 1, columns[i], LAST * sizeof(double));
        bank->top_scale *= 2;
        bank->variance[0] *= 4;
        bank->weight[0] /= 4;
    } else if (bank->variance[LAST] < RESOLVED * least * least && least > link->least_scale &&
               bank->weight[LAST] > SLIDE_DOWN + 10 * bank->weight[0]) {
        for (int i = 0; i < 3; i++) memmove(columns[i], columns[i] + 1, LAST * sizeof(double));
        bank->top_scale /= 2;
    }
}

static double learn(filter_bank *bank, const response *link, double position, int bit)
{
    double total, predicted = weigh_bit(bank, link, position, bit, &total);
    mix_neighbours(bank, link, total);
    slide(bank, link);
    return predicted;
}

/* Geometric means of the errors and scales, which halve the doubt about the scale much as a
 * bisection would. */
static bank_summary summarise(const filter_bank *bank, double reach)
{
    filter_sum weights = {0}, log_variances = {0}, log_scales = {0}, trusts = {0}, values = {0};
    EACH_FILTER(j) {
        vdouble weight = vload(bank->weight + j), variance = vload(bank->variance + j);
        vdouble trust = weight / (variance + TRUST_FLOOR * reach * reach);
        add_at(&weights, j, weight);
        add_at(&log_variances, j, weight * rough_log2(variance));
        add_at(&log_scales, j, weight * rough_log2(vload(HALVINGS + j)));
        add_at(&trusts, j, trust);
        add_at(&values, j, trust * (vload(bank->mean + j) - bank->mean[FILTERS / 2]));
    }
    double share = 1 / TOTAL(weights);
    return (bank_summary){bank->mean[FILTERS / 2] + TOTAL(values) / TOTAL(trusts),
                          rough_exp2(0.5 * share * TOTAL(log_variances)),
                          bank->top_scale * rough_exp2(share * TOTAL(log_scales))};
}

const bank_kernels KERNEL_TABLE(bank) = {open_bank, learn, summarise};
