#include "opening/curve.h"
#include "opening/kernels.h"

#define EACH_FILTER(j) for (int j = 0; j < FILTERS; j += WIDTH)

static const double HALVINGS[FILTERS] = {0x1p0,   0x1p-1,  0x1p-2,  0x1p-3, 0x1p-4,  0x1p-5,
                                         0x1p-6,  0x1p-7,  0x1p-8,  0x1p-9, 0x1p-10, 0x1p-11,
                                         0x1p-12, 0x1p-13, 0x1p-14, 0x1p-15};

/* Floors that keep every filter alive, and clear of subnormal numbers. */
static const double UNRESOLVED_WEIGHT = 1e-9, LEAST_WEIGHT = 1e-30, LEAST_VARIANCE = 1e-40;

/* A level further out than this tells no more, and would overflow the curve. */
static const double FARTHEST = 1e9;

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
        if (j > 2 && scale < link->least_scale) bank->weight[j] = UNRESOLVED_WEIGHT;
        bank->mean[j] = value;
        bank->variance[j] = error * error;
    }
}

/* With no branch on a count that cannot be foreseen. It stops at 15: more takes a whole block of
 * one answer at one of the two positions. */
INLINE vdouble power(vdouble x, double count)
{
    int64_t whole = (int64_t)between(count, 0, 15);
    vdouble square = x * x, fourth = square * square, eighth = fourth * fourth;
    vdouble low[] = {vsplat(1), x, square, square * x},
            high[] = {vsplat(1), fourth, eighth, eighth * fourth};
    return low[whole & 3] * high[whole >> 2];
}

/* Moment matching of each posterior after one bit, or after the bits of a block at its two
 * positions. Returns the chance that the bank gave to the bits, and the `total` of the new weights.
 */
INLINE double weigh_bits(filter_bank *bank, const response *link, int places,
                         const double *position, const tally *seen, double bits, double *total)
{
    const double wild = BLEND(link, WILD), rise = link->rise * (1 - wild);
    const double base = (1 - wild) * link->floor + wild * link->target;
    filter_sum before = {0}, after = {0};
    EACH_FILTER(j) {
        vdouble scale = bank->top_scale * vload(HALVINGS + j), mean = vload(bank->mean + j);
        vdouble variance = vload(bank->variance + j), weight = vload(bank->weight + j);
        vdouble spread = variance + scale * scale;
        vdouble precision = vsqrt(spread) * (1 / spread), gain = variance * precision;
        vdouble score = {0}, curvature = {0}, chance = vsplat(1), most = vsplat(MOST_CURVATURE);
#pragma GCC unroll 2
        for (int i = 0; i < places; i++) {
            double ones = seen[i].ones, zeros = seen[i].trials - ones;
            double at = between(position[i], -FARTHEST, FARTHEST);
            vdouble z = (at - mean + link->shift * scale) * precision;
            curve_point point = curve_at(z, BLEND(link, CUBIC));
            vdouble one = base + rise * point.height, zero = 1 - one, scaled = rise / (one * zero);
            vdouble up = scaled * (zero * point.slope), down = scaled * (one * point.slope);
            score += ones * up - zeros * down;
            curvature += ones * vmin(up * up - scaled * (zero * point.bend), most) +
                         zeros * vmin(down * down + scaled * (one * point.bend), most);
            chance *=
                places == 1 ? ones * one + zeros * zero : power(one, ones) * power(zero, zeros);
        }
        if (places > 1) {
            /* The bits share the doubt about the value. Each acts on a posterior that the others
             * have narrowed, and they are likelier to agree than independent ones. */
            vdouble shared = gain * precision * (1 - 1 / bits);
            vdouble damping = 1 / (1 + shared * vmax(curvature, vsplat(0)));
            vdouble agreement = 0.5 * shared * score * score * damping;
            chance *= vsqrt(damping) * (1 + agreement * (1 + 0.5 * agreement));
            score *= damping, curvature *= damping;
        }
        vstore(bank->mean + j, mean - gain * score);
        vstore(bank->variance + j, variance - gain * gain * curvature);
        vstore(bank->weight + j, weight * chance);
        add_at(&before, j, weight);
        add_at(&after, j, weight * chance);
    }
    *total = TOTAL(after);
    return TOTAL(after) / TOTAL(before);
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
INLINE void mix_neighbours(filter_bank *bank, const response *link, double bits, double total)
{
    filter_bank old;
    EACH_FILTER(j) {
        vstore(old.weight + j, vload(bank->weight + j));
        vstore(old.mean + j, vload(bank->mean + j));
        vstore(old.variance + j, vload(bank->variance + j));
    }
#pragma GCC unroll 8
    EACH_FILTER(j) {
        vdouble own = vload(old.weight + j) + LEAST_WEIGHT * total, mean = vload(old.mean + j);
        vdouble up = bits * BLEND(link, FROM_WIDER) * wider(old.weight, j);
        vdouble down = bits * BLEND(link, FROM_NARROWER) * narrower(old.weight, j);
        vdouble weight = own + up + down, share = 1 / weight;
        vdouble to_up = wider(old.mean, j) - mean, to_down = narrower(old.mean, j) - mean;
        vdouble move = (up * to_up + down * to_down) * share;
        vdouble second = own * vload(old.variance + j) +
                         up * (wider(old.variance, j) + to_up * to_up) +
                         down * (narrower(old.variance, j) + to_down * to_down);
        vstore(bank->weight + j, weight * (1 / total));
        vstore(bank->mean + j, mean + move);
        vstore(bank->variance + j, vclamp(second * share - move * move, vsplat(LEAST_VARIANCE),
                                          vsplat(WIDEST_SCALE * WIDEST_SCALE)));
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
               bank->weight[LAST] > SLIDE_DOWN + SLIDE_LEAD * bank->weight[0]) {
        for (int i = 0; i < 3; i++) memmove(columns[i], columns[i] + 1, LAST * sizeof(double));
        bank->top_scale /= 2;
    }
}

INLINE double take_in(filter_bank *bank, const response *link, int places, const double *position,
                      const tally *seen, double bits)
{
    double total, chance = weigh_bits(bank, link, places, position, seen, bits, &total);
    mix_neighbours(bank, link, bits, total);
    slide(bank, link);
    return chance;
}

static double learn(filter_bank *bank, const response *link, double position, int bit)
{
    double chance = take_in(bank, link, 1, &position, &(tally){1, bit}, 1);
    return (1 - bit) + (2 * bit - 1) * chance;
}

static void learn_block(filter_bank *bank, const response *link, const double position[2],
                        const tally seen[2])
{
    take_in(bank, link, 2, position, seen, seen[0].trials + seen[1].trials);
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

const opening_kernels KERNEL_TABLE(opening) = {open_bank, learn, learn_block, summarise};
