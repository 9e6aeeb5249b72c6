/* The vector vocabulary of every kernel body: WIDTH doubles at a time.
 *
 * Lanes never mix, except in vsum, and only vfma may fuse. A body that avoids those two gives the
 * same bits on every instruction set. */
#ifndef BINID_SIMD_H
#define BINID_SIMD_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifndef WIDTH
#define WIDTH 2
#define KERNEL_TABLE(family) family##_baseline
#endif

#if WIDTH == 8
#define X86(name) _mm512_##name
#elif WIDTH == 4
#define X86(name) _mm256_##name
#elif defined __x86_64__
#include <emmintrin.h>
#define X86(name) _mm_##name
#endif

#if WIDTH > 2 || defined __aarch64__
#define HAS_FMA
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define SHUFFLE __builtin_shufflevector
#define EACH_LANE(lane) for (int lane = 0; lane < WIDTH; lane++)

typedef double vdouble __attribute__((vector_size(8 * WIDTH)));
typedef uint64_t vword __attribute__((vector_size(8 * WIDTH)));
/* What a comparison of two vdoubles gives: all ones in a lane where it holds. */
typedef int64_t vmask __attribute__((vector_size(8 * WIDTH)));

INLINE vdouble vsplat(double x) { return x - (vdouble){0}; }

INLINE vdouble vload(const double *from)
{
    vdouble x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void vstore(double *to, vdouble x) { memcpy(to, &x, sizeof x); }

INLINE vdouble vselect(vmask where, vdouble yes, vdouble no)
{
#if WIDTH == 4 && !defined AVX512_WIDTH
    return _mm256_blendv_pd(no, yes, (vdouble)where);
#else
    return (vdouble)((where & (vmask)yes) | (~where & (vmask)no));
#endif
}

/* x in the chosen lanes and 0 in the others. */
INLINE vdouble vwhere(vmask where, vdouble x) { return (vdouble)(where & (vmask)x); }

INLINE vdouble vabs(vdouble x) { return (vdouble)((vword)x << 1 >> 1); }

/* vmin and vmax return b when either is NaN. Bit i of vbits is lane i. */
#ifdef X86
INLINE vdouble vmin(vdouble a, vdouble b) { return X86(min_pd)(a, b); }
INLINE vdouble vmax(vdouble a, vdouble b) { return X86(max_pd)(a, b); }
INLINE vdouble vsqrt(vdouble x) { return X86(sqrt_pd)(x); }
#if WIDTH == 8
INLINE int vbits(vmask mask) { return _mm512_movepi64_mask((__m512i)mask); }
#else
INLINE int vbits(vmask mask) { return X86(movemask_pd)((vdouble)mask); }
#endif
#else
INLINE vdouble vmin(vdouble a, vdouble b) { return vselect(a < b, a, b); }
INLINE vdouble vmax(vdouble a, vdouble b) { return vselect(a > b, a, b); }
INLINE vdouble vsqrt(vdouble x) { return (vdouble){sqrt(x[0]), sqrt(x[1])}; }
INLINE int vbits(vmask mask) { return (int)((mask[0] & 1) | (mask[1] & 2)); }
#endif

INLINE vdouble vclamp(vdouble x, vdouble low, vdouble high) { return vmin(vmax(x, low), high); }

/* a * b + c, fused where that is faster: the last bit depends on the instruction set. */
INLINE vdouble vfma(vdouble a, vdouble b, vdouble c)
{
#if WIDTH > 2
    return X86(fmadd_pd)(a, b, c);
#elif defined __aarch64__
    return (vdouble){fma(a[0], b[0], c[0]), fma(a[1], b[1], c[1])};
#else
    return a * b + c;
#endif
}

/* The vector that starts n lanes into a and runs on into b. n is a constant. */
#if WIDTH == 8
#define vshift_in(a, b, n) SHUFFLE(a, b, n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7)
#elif WIDTH == 4
#define vshift_in(a, b, n) SHUFFLE(a, b, n, n + 1, n + 2, n + 3)
#else
#define vshift_in(a, b, n) SHUFFLE(a, b, n, n + 1)
#endif

INLINE double vsum(vdouble x)
{
#if WIDTH == 8
    return _mm512_reduce_add_pd(x);
#else
    double sum = 0;
    EACH_LANE(lane) sum += x[lane];
    return sum;
#endif
}

/* Leaves work that is too small for eight lanes to the family's kernel of four. */
#if WIDTH == 8
#define PASS_DOWN_IF(small, family, call)                                                          \
    if (small) return family##_avx2.call
#else
#define PASS_DOWN_IF(small, family, call) (void)0
#endif

#endif
