/* Fourier transforms of radix 2, for correlations.
 *
 * A product of two spectra does not care for their order, so they stay bit-reversed. That, and the
 * real and imaginary parts lying apart, lets every stage work on whole vectors. */
#ifndef BINID_FOURIER_H
#define BINID_FOURIER_H

#include "sliding.h"

/* So many complex numbers and their roots stay in the first-level cache. */
enum { CACHED = 1024 };

typedef struct {
    vdouble re, im;
} vcomplex;

INLINE vcomplex cload(const double *re, ptrdiff_t apart)
{
    return (vcomplex){vload(re), vload(re + apart)};
}

INLINE void cstore(double *re, ptrdiff_t apart, vcomplex z)
{
    vstore(re, z.re), vstore(re + apart, z.im);
}

/* a * b, or a * conj(b). */
INLINE vcomplex ctimes(vcomplex a, vcomplex b, const int conjugate)
{
    if (conjugate) b.im = -b.im;
    return (vcomplex){vfma(a.re, b.re, -(a.im * b.im)), vfma(a.re, b.im, a.im * b.re)};
}

/* The butterflies between numbers that are `half` apart, in groups of twice that. */
INLINE void stage(const int back, double *z, ptrdiff_t apart, ptrdiff_t count, ptrdiff_t half,
                  const double *roots)
{
    for (double *group = z; group < z + count; group += 2 * half)
        for (ptrdiff_t j = 0; j < half; j += WIDTH) {
            vcomplex a = cload(group + j, apart), b = cload(group + half + j, apart);
            vcomplex root = cload(roots + 2 * half + j, half);
            if (back) b = ctimes(b, root, 1);
            vcomplex difference = {a.re - b.re, a.im - b.im};
            cstore(group + j, apart, (vcomplex){a.re + b.re, a.im + b.im});
            cstore(group + half + j, apart, back ? difference : ctimes(difference, root, 0));
        }
}

INLINE vdouble partners(vdouble x, const int half)
{
    vdouble other = x;
    EACH_LANE(lane) other[lane] = x[lane ^ half];
    return other;
}

/* The same between the lanes of one vector. */
INLINE vcomplex lane_stage(const int back, vcomplex z, const int half, const double *roots)
{
    double parts[2 * WIDTH];
    vdouble sign = {0};
    EACH_LANE(lane) {
        int j = lane & half ? lane % half : 0;
        parts[lane] = roots[2 * half + j], parts[WIDTH + lane] = roots[3 * half + j];
        sign[lane] = lane & half ? -1 : 1;
    }
    vcomplex root = cload(parts, WIDTH);
    if (back && half > 1) z = ctimes(z, root, 1);
    vcomplex other = {partners(z.re, half), partners(z.im, half)};
    z = (vcomplex){vfma(sign, z.re, other.re), vfma(sign, z.im, other.im)};
    return !back && half > 1 ? ctimes(z, root, 0) : z;
}

INLINE void lane_stages(const int back, double *z, ptrdiff_t apart, ptrdiff_t count,
                        const double *all_roots)
{
    /* No store can reach a copy, so it stays in registers. */
    double roots[2 * WIDTH];
    memcpy(roots, all_roots, sizeof roots);
    for (ptrdiff_t i = 0; i < count; i += WIDTH) {
        vcomplex x = cload(z + i, apart);
        UNROLLED_FOR(int level = 0; level < __builtin_ctz(WIDTH); level++)
            x = lane_stage(back, x, back ? 1 << level : WIDTH / 2 >> level, roots);
        cstore(z + i, apart, x);
    }
}

static void forward(double *z, ptrdiff_t length, const double *roots)
{
    ptrdiff_t part = length < CACHED ? length : CACHED;
    for (ptrdiff_t at = 0; at < length; at += part) {
        /* Depth first: each group that starts here, and then all within this part. */
        for (ptrdiff_t group = at ? at & -at : length; group > WIDTH; group /= 2)
            stage(0, z + at, length, group > part ? group : part, group / 2, roots);
        lane_stages(0, z + at, length, part, roots);
    }
}

static void backward(double *z, ptrdiff_t length, const double *roots)
{
    ptrdiff_t part = length < CACHED ? length : CACHED;
    for (ptrdiff_t end = part; end <= length; end += part) {
        lane_stages(1, z + end - part, length, part, roots);
        for (ptrdiff_t group = 2 * WIDTH; group <= (end & -end); group *= 2) {
            ptrdiff_t count = group > part ? group : part;
            stage(1, z + end - count, length, count, group / 2, roots);
        }
    }
}

static void cross(const double *a, const double *b, ptrdiff_t length, double *out)
{
    for (ptrdiff_t i = 0; i < length; i += WIDTH) {
        vcomplex sum = cload(out + i, length);
        vcomplex term = ctimes(cload(a + i, length), cload(b + i, length), 1);
        cstore(out + i, length, (vcomplex){sum.re + term.re, sum.im + term.im});
    }
}

#endif
