/* The inner steps of convolution and correlation.
 *
 * One unaligned load per multiplication would halve the speed. Shifts that lie a whole vector apart
 * meet the same samples, so these steps take four such shifts together, and the compiler loads each
 * vector once. */
#ifndef BINID_SLIDING_H
#define BINID_SLIDING_H

#include "simd.h"

#define SHIFTS (4 * WIDTH)
#define UNROLLED_FOR _Pragma("GCC unroll 16") for
/* Keeps the compiler from carrying loads over to the next turn of a loop, where they would spill.
 */
#define FORGET(pointer) __asm__("" : "+r"(pointer))

/* A load that the compiler shares between its uses, and does not repeat for each. */
INLINE vdouble vload_once(const double *from)
{
    vdouble x = vload(from);
#ifdef __x86_64__
    __asm__("" : "+v"(x));
#endif
    return x;
}

/* GCC would gather the steps of each sum, which then wait for one another. */
INLINE vdouble vfma_in_order(vdouble a, vdouble b, vdouble c)
{
    c = vfma(a, b, c);
#if defined __x86_64__ && !defined __clang__
    __asm__ volatile("" : "+v"(c));
#endif
    return c;
}

/* The even (0) or odd (1) lanes of a and b, in turns. */
INLINE vdouble valternate(const int first, vdouble a, vdouble b)
{
#ifdef X86
    return first ? X86(unpackhi_pd)(a, b) : X86(unpacklo_pd)(a, b);
#else
    return (vdouble){a[first], b[first]};
#endif
}

/* The sums of WIDTH vectors, as one vector. */
INLINE vdouble vsums(const vdouble *x)
{
    vdouble pairs[WIDTH / 2];
    for (int i = 0; i < WIDTH / 2; i++)
        pairs[i] = valternate(0, x[2 * i], x[2 * i + 1]) + valternate(1, x[2 * i], x[2 * i + 1]);
#if WIDTH == 2
    return pairs[0];
#elif WIDTH == 4
    return SHUFFLE(pairs[0], pairs[1], 0, 1, 6, 7) + SHUFFLE(pairs[0], pairs[1], 2, 3, 4, 5);
#else
    for (int left = 2; left; left /= 2)
        for (int i = 0; i < left; i++)
            pairs[i] = SHUFFLE(pairs[2 * i], pairs[2 * i + 1], 0, 1, 4, 5, 8, 9, 12, 13) +
                       SHUFFLE(pairs[2 * i], pairs[2 * i + 1], 2, 3, 6, 7, 10, 11, 14, 15);
    return pairs[0];
#endif
}

/* out[j] += sum over i < count of weights[i] * signal[j - i], for j < vectors * WIDTH.
 * `count` is a multiple of SHIFTS. */
INLINE void slide_combine(const int vectors, const double *signal, ptrdiff_t count,
                          const double *weights, double *out)
{
    vdouble sums[8];
    UNROLLED_FOR(int j = 0; j < 8; j++)
        if (j < vectors) sums[j] = vload(out + j * WIDTH);
    for (ptrdiff_t start = 0; start < count; start += SHIFTS)
#pragma GCC unroll 1
        for (int phase = 0; phase < WIDTH; phase++) {
            const double *from = signal - (start + phase);
            vdouble factors[4];
            UNROLLED_FOR(int i = 0; i < 4; i++)
                factors[i] = vsplat(weights[start + phase + i * WIDTH]);
            UNROLLED_FOR(int at = -3; at < 8; at++)
                UNROLLED_FOR(int i = 0; i < 4; i++) {
                    int j = at + i;
                    if (j >= 0 && j < vectors)
                        sums[j] = vfma_in_order(vload_once(from + at * WIDTH), factors[i], sums[j]);
                }
        }
    UNROLLED_FOR(int j = 0; j < 8; j++)
        if (j < vectors) vstore(out + j * WIDTH, sums[j]);
}

/* out[i] += sum over j < length of vector[j] * signal[j - i], for i < SHIFTS.
 * `length` is a multiple of SHIFTS. */
INLINE void slide_dot(const double *signal, ptrdiff_t length, const double *vector, double *out)
{
    vdouble totals[4][WIDTH];
    UNROLLED_FOR(int phase = 0; phase < WIDTH; phase += 2) {
        vdouble sums[2][4] = {0};
        for (ptrdiff_t start = 0; start < length; start += SHIFTS) {
            const double *from = signal + start - phase;
            FORGET(from);
            vdouble factors[4];
            UNROLLED_FOR(int j = 0; j < 4; j++) factors[j] = vload_once(vector + start + j * WIDTH);
            UNROLLED_FOR(int at = -3; at < 4; at++)
                UNROLLED_FOR(int side = 0; side < 2; side++)
                    UNROLLED_FOR(int i = 0; i < 4; i++) {
                        int j = at + i;
                        if (j >= 0 && j < 4)
                            sums[side][i] = vfma_in_order(vload_once(from - side + at * WIDTH),
                                                          factors[j], sums[side][i]);
                    }
        }
        UNROLLED_FOR(int i = 0; i < 4; i++)
            totals[i][phase] = sums[0][i], totals[i][phase + 1] = sums[1][i];
    }
    UNROLLED_FOR(int i = 0; i < 4; i++)
        vstore(out + i * WIDTH, vload(out + i * WIDTH) + vsums(totals[i]));
}

#endif
