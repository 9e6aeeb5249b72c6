/* Vector special functions, good to a few units in the last place, plus what the rounding of z^2
 * costs in exp(-z^2 / 2). NaN in gives NaN out.
 *
 * Nothing here fuses or mixes lanes, so every instruction set gives the same bits, unless a body
 * defines SPECIAL_MAY_FUSE to trade that for speed. The coefficients are minimax fits. */
#ifndef BINID_SPECIAL_H
#define BINID_SPECIAL_H

#include "simd.h"

/* ln 2 in two parts; the first times an exponent is exact. */
#define LN2_HIGH 0x1.62e42fee00000p-1
#define LN2_LOW 0x1.a39ef35793c76p-33
#define LOG_SQRT_2PI 0.91893853320467274

INLINE vdouble vmuladd(vdouble a, vdouble b, vdouble c)
{
#ifdef SPECIAL_MAY_FUSE
    return vfma(a, b, c);
#else
    return a * b + c;
#endif
}

/* c[0] + c[1] x + ... + c[degree] x^degree. Steps of x^2 halve the chain of operations. */
INLINE vdouble vpolynomial(vdouble x, const double *c, int degree)
{
    vdouble square = x * x, sum = vsplat(c[degree]);
    if (degree % 2) sum = vmuladd(sum, x, vsplat(c[degree - 1]));
#pragma GCC unroll 8
    for (int i = degree / 2 * 2 - 2; i >= 0; i -= 2)
        sum = vmuladd(sum, square, vmuladd(vsplat(c[i + 1]), x, vsplat(c[i])));
    return sum;
}

/* exp(x) = 2 half_power (1 + growth), for x from -708 on. Returns the growth. */
INLINE vdouble vexp_parts(vdouble x, vdouble *half_power)
{
    static const double remainder[] = {
        0.5000000000000001,    0.16666666666666644,   0.04166666666662431,  0.00833333333335627,
        0.0013888888917138124, 0.0001984126978445657, 2.48015213966712e-05, 2.7557355741453625e-06,
        2.762004651599373e-07, 2.5068081757987983e-08};
    vdouble clamped = vmin(vsplat(710), vmax(vsplat(-708), x));
    /* Adding 1.5 * 2^52 rounds to a whole number k and leaves it in the low bits. */
    vdouble shifted = vmuladd(clamped, vsplat(1.4426950408889634), vsplat(0x1.8p52));
    vdouble k = shifted - 0x1.8p52;
    vdouble r = vmuladd(k, vsplat(-LN2_LOW), vmuladd(k, vsplat(-LN2_HIGH), clamped));
    *half_power = (vdouble)(((vword)shifted + 1022) << 52);
    return vmuladd(r * r, vpolynomial(r, remainder, 9), r);
}

/* Exactly 0 below -708, where the result would be a slow subnormal. */
INLINE vdouble vexp(vdouble x)
{
    vdouble half_power, growth = vexp_parts(x, &half_power);
    return vwhere(~(x < -708), (2 + (growth + growth)) * half_power);
}

INLINE vdouble vexpm1(vdouble x)
{
    vdouble half_power, growth = vexp_parts(x, &half_power);
    return 2 * (growth * half_power + (half_power - 0.5));
}

/* log(x * 2^shift) for x that is positive, finite and not subnormal. */
INLINE vdouble vlog_scaled(vdouble x, vdouble shift)
{
    static const double atanh_terms[] = {
        0.666666666666667,   0.3999999999989898,  0.2857142862619752, 0.22222211100585287,
        0.18182891501937035, 0.15331645695407084, 0.14617356447519256};
    /* x = 2^k (1 + f) with 1 + f between sqrt(1/2) and sqrt(2). */
    const uint64_t one = 0x3ff0000000000000, root_half = 0x3fe6a09e667f3bcd;
    vword moved = (vword)x + (one - root_half);
    vdouble k = (vdouble)(moved >> 52 | 0x4330000000000000) - (0x1p52 + 1023) + shift;
    vdouble f = (vdouble)((moved & 0x000fffffffffffff) + root_half) - 1;
    vdouble s = f / (2 + f), square = s * s;
    vdouble correction = s * (f - square * vpolynomial(square, atanh_terms, 6));
    return k * LN2_HIGH + (f - (correction - k * LN2_LOW));
}

INLINE vdouble vlog(vdouble x)
{
    if (UNLIKELY(vbits(~((x >= 0x1p-1022) & (x < INFINITY))))) {
        vmask tiny = x < 0x1p-1022;
        vdouble finite = vlog_scaled(vselect(tiny, x * 0x1p54, x), vwhere(tiny, vsplat(-54)));
        vdouble other = vselect(x == 0, vsplat(-INFINITY), vselect(x > 0, x, vsplat(NAN)));
        return vselect((x > 0) & (x < INFINITY), finite, other);
    }
    return vlog_scaled(x, vsplat(0));
}

INLINE vdouble vlog1p(vdouble x)
{
    vdouble sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return vlog(sum) + vwhere(vabs(lost) < 1, lost);
}

/* The standard normal density. */
INLINE vdouble vnormal_log_pdf(vdouble z) { return -0.5 * z * z - LOG_SQRT_2PI; }
INLINE vdouble vnormal_pdf(vdouble z) { return vexp(vnormal_log_pdf(z)); }

/* pdf(x) / cdf(-x) - x for x >= 0, which falls from sqrt(2 / pi) like 1 / x. */
INLINE vdouble vnormal_hazard_excess(vdouble x)
{
    static const double above[] = {
        0.7978845608028645,    1.0663710538968,       0.7195971810326665,   0.31437260888107316,
        0.0969001698340173,    0.021744293441095287,  0.003550576438380425, 0.0004084056866271714,
        3.031792606842734e-05, 1.1298687090222038e-06};
    static const double below[] = {1.0,
                                   1.7919274939853531,
                                   1.5813583275244076,
                                   0.8933662152068491,
                                   0.3554582633305961,
                                   0.10381941384151398,
                                   0.022554325626322598,
                                   0.0036112122902472762,
                                   0.000410665424046776,
                                   3.0317926068423858e-05,
                                   1.129868709022205e-06};
    x = vmin(vsplat(1e30), x); /* the powers would overflow */
    return vpolynomial(x, above, 9) / vpolynomial(x, below, 10);
}

/* The standard normal distribution at z. The compiler drops whatever the caller does not read. */
typedef struct {
    vdouble pdf, cdf;
    vdouble sf;     /* 1 - cdf */
    vdouble ratio;  /* pdf / cdf, the slope of log cdf; it tends to -z on the left */
    vdouble excess; /* ratio + z without cancellation; log cdf has curvature -ratio * excess */
} normal_tails;

INLINE normal_tails vnormal_tails(vdouble z)
{
    vmask left = z < 0;
    vdouble size = vabs(z), excess = vnormal_hazard_excess(size), hazard = size + excess;
    vdouble pdf = vnormal_pdf(z), small = pdf / hazard, large = 1 - small;
    vdouble ratio = vselect(left, hazard, pdf / large);
    return (normal_tails){pdf, vselect(left, small, large), vselect(left, large, small), ratio,
                          vselect(left, excess, ratio + z)};
}

#endif
