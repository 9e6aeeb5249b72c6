#include "censored/kernels.h"
#include "links.h"

/* Below this h, the density times the width has more digits than a difference of two F. */
#define NARROW 1e-3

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

INLINE double score_counts_as(int link, const double *z, const double *ones, const double *zeros,
                              ptrdiff_t count, const sample_terms *terms)
{
    vdouble total = {0};
    for (ptrdiff_t i = 0; i < count; i += WIDTH) {
        vdouble up = vload(ones + i), down = vload(zeros + i);
        link_values at = vlink(link, vwhere(up + down > 0, vload(z + i)));
        total += up * at.log_cdf + down * at.log_sf;
        vstore(terms->slope + i, up * at.one.slope - down * at.zero.slope);
        vstore(terms->curvature + i, up * at.one.curvature + down * at.zero.curvature);
    }
    return vsum(total);
}

typedef struct {
    vdouble log_likelihood, slope, curvature, widening, shift, stiffness;
} vector_terms;

INLINE vector_terms narrow_terms(int link, vdouble z, vdouble h, double log_precision)
{
    link_values at = vlink(link, z);
    vdouble log_width = vsplat(log_precision), one = vsplat(1);
    if (vbits(h > 0)) log_width = vselect(h > 0, vlog(2 * h), log_width);
    return (vector_terms){at.log_pdf + log_width, at.pdf_slope, at.pdf_curvature, one, {0}, one};
}

INLINE vector_terms wide_terms(int link, vdouble z, vdouble h)
{
    /* The probability is the difference of two tails, on the side where they are small. */
    link_values top = vlink(link, z + h), bottom = vlink(link, z - h);
    vmask left = z < 0;
    vdouble larger = vselect(left, top.log_cdf, bottom.log_sf);
    vdouble log_ratio = vselect(left, bottom.log_cdf, top.log_sf) - larger;
    vdouble ratio = vexp(log_ratio), rest = -vexpm1(log_ratio);
    /* The density at each end over the probability, and each one's derivative. */
    vdouble high = vselect(left, top.one.slope, top.zero.slope * ratio) / rest;
    vdouble low = vselect(left, bottom.one.slope * ratio, bottom.zero.slope) / rest;
    vdouble high_bend = high * top.pdf_slope, low_bend = low * bottom.pdf_slope;
    vdouble slope = high - low, opening = high + low;
    vdouble curvature = vmax(slope * slope - high_bend + low_bend, vsplat(1e-100));
    vdouble cross = h * (slope * opening - high_bend - low_bend), shift = cross / curvature;
    vdouble stiffness = h * h * (opening * opening - high_bend + low_bend) - cross * shift;
    vmask curved = curvature > 1e-100;
    return (vector_terms){larger + vlog(rest),
                          slope,
                          curvature,
                          h * opening,
                          vwhere(curved, shift),
                          vwhere(curved, vmax(stiffness, vsplat(0)))};
}

INLINE vdouble put_terms(vector_terms found, vmask where, const sample_terms *terms, ptrdiff_t i)
{
    double *places[] = {terms->slope, terms->curvature, terms->widening, terms->shift,
                        terms->stiffness};
    vdouble values[] = {found.slope, found.curvature, found.widening, found.shift, found.stiffness};
    for (int k = 0; k < 5; k++)
        vstore(places[k] + i, vselect(where, values[k], vload(places[k] + i)));
    return vwhere(where, found.log_likelihood);
}

INLINE double score_intervals_as(int link, const double *z, const double *half_widths,
                                 double precision, ptrdiff_t count, const sample_terms *terms)
{
    vdouble total = {0}, zero = {0};
    double log_precision = log(precision);
    for (ptrdiff_t i = 0; i < count; i += WIDTH) {
        vdouble centre = vload(z + i), h = precision * vload(half_widths + i);
        vmask wide = h >= NARROW, narrow = (h >= 0) & ~wide;
        vstore(terms->widening + i, zero), vstore(terms->shift + i, zero);
        vstore(terms->stiffness + i, zero);
        if (vbits(narrow))
            total += put_terms(narrow_terms(link, centre, h, log_precision), narrow, terms, i);
        if (vbits(wide))
            total +=
                put_terms(wide_terms(link, centre, vselect(wide, h, zero + 1)), wide, terms, i);
    }
    return vsum(total);
}

static double score_bits(int link, const double *z, const double *signs, ptrdiff_t count,
                         double *slopes, double *curvatures)
{
    return WITH_LINK(link, score_bits_as, z, signs, count, slopes, curvatures);
}

static double score_counts(int link, const double *z, const double *ones, const double *zeros,
                           ptrdiff_t count, const sample_terms *terms)
{
    return WITH_LINK(link, score_counts_as, z, ones, zeros, count, terms);
}

static double score_intervals(int link, const double *z, const double *half_widths,
                              double precision, ptrdiff_t count, const sample_terms *terms)
{
    if (!(precision > 0)) return -INFINITY;
    return WITH_LINK(link, score_intervals_as, z, half_widths, precision, count, terms);
}

const censored_kernels KERNEL_TABLE(censored) = {score_bits, score_counts, score_intervals};
