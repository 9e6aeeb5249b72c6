#include "precise/kernels.h"
#include "simd.h"

typedef struct {
    vdouble high, low;
} vprecise;

/* a * b - c, where c is nearly the product or far smaller. */
INLINE vdouble product_less(vdouble a, vdouble b, vdouble c)
{
#ifdef HAS_FMA
    return vfma(a, b, -c);
#else
    /* Dekker's halves, whose products are exact. */
    vdouble wide_a = (0x1p27 + 1) * a, top_a = wide_a - (wide_a - a), rest_a = a - top_a;
    vdouble wide_b = (0x1p27 + 1) * b, top_b = wide_b - (wide_b - b), rest_b = b - top_b;
    vdouble error = ((top_a * top_b - a * b) + top_a * rest_b + rest_a * top_b) + rest_a * rest_b;
    return (a * b - c) + error;
#endif
}

/* Knuth's exact sum, with the product's own rounding error too. */
INLINE vprecise add_product(vprecise sum, vdouble a, vdouble b)
{
    vdouble total = sum.high + a * b, taken = total - sum.high;
    vdouble lost = (sum.high - (total - taken)) + product_less(a, b, taken);
    return (vprecise){total, sum.low + lost};
}

INLINE vprecise add(vprecise sum, vdouble x) { return add_product(sum, x, vsplat(1)); }

static void subtract(const double *lines, ptrdiff_t count, ptrdiff_t length, const double *vector,
                     double *out)
{
    for (ptrdiff_t i = 0; i < count; i++, lines += length) {
        vprecise lanes = {{0}, {0}};
        ptrdiff_t j = 0;
        for (; j + WIDTH <= length; j += WIDTH)
            lanes = add_product(lanes, vload(lines + j), vload(vector + j));
        vprecise sum = {vsplat(-out[i]), vsplat(vsum(lanes.low))};
        if (j)
            EACH_LANE(lane) sum = add(sum, vsplat(lanes.high[lane]));
        for (; j < length; j++) sum = add_product(sum, vsplat(lines[j]), vsplat(vector[j]));
        out[i] = -(sum.high[0] + sum.low[0]);
    }
}

/* Of WIDTH neighbouring columns, or of one in every lane. */
INLINE vprecise combine_columns(const int one, vprecise sum, const double *lines, ptrdiff_t stride,
                                ptrdiff_t count, const double *vector)
{
    for (ptrdiff_t i = 0; i < count; i++)
        sum = add_product(sum, one ? vsplat(lines[i * stride]) : vload(lines + i * stride),
                          vsplat(vector[i]));
    return add((vprecise){sum.high, {0}}, sum.low);
}

static void combine(const double *lines, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t length,
                    const double *vector, double *high, double *low)
{
    ptrdiff_t j = 0;
    for (; j + WIDTH <= length; j += WIDTH) {
        vprecise sum = {vload(high + j), vload(low + j)};
        sum = combine_columns(0, sum, lines + j, stride, count, vector);
        vstore(high + j, sum.high), vstore(low + j, sum.low);
    }
    for (; j < length; j++) {
        vprecise sum = {vsplat(high[j]), vsplat(low[j])};
        sum = combine_columns(1, sum, lines + j, stride, count, vector);
        high[j] = sum.high[0], low[j] = sum.low[0];
    }
}

const precise_kernels KERNEL_TABLE(precise) = {subtract, combine};
