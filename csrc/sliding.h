/* The inner steps of convolution and correlation.
 *
 * One unaligned load per multiplication would halve the speed. Shifts that lie a whole vector apart
 * meet the same samples, so these steps take `depth` such shifts together, at most four, and the
 * compiler loads each vector once. The signal slides by `step`, 1 or -1, from shift to shift. */
#ifndef BINID_SLIDING_H
#define BINID_SLIDING_H

#include "simd.h"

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

/* The vector at from + step * phase, for a phase below WIDTH. A load of eight doubles straddles two
 * cache lines, so on the way forward shuffles take over half of that work. They read on to the end
 * of the next vector. */
INLINE vdouble vload_shifted(const double *from, const int step, int phase)
{
#if WIDTH == 8
    vword lanes = (vword){0, 1, 2, 3, 4, 5, 6, 7} + phase;
    if (step > 0 && phase % 2)
        return _mm512_permutex2var_pd(vload(from), (__m512i)lanes, vload(from + WIDTH));
#endif
    return vload_once(from + step * phase);
}

/* out[j] += sum over i < count of weights[i] * signal[j + step * i], for j < vectors * WIDTH.
 * `count` is a multiple of depth * WIDTH. */
INLINE void slide_combine(const int depth, const int step, const int vectors, const double *signal,
                          ptrdiff_t count, const double *weights, double *out)
{
    vdouble sums[8];
    UNROLLED_FOR(int j = 0; j < 8; j++)
        if (j < vectors) sums[j] = vload(out + j * WIDTH);
    for (ptrdiff_t start = 0; start < count; start += depth * WIDTH) {
        const double *from = signal + step * start;
        FORGET(from);
        UNROLLED_FOR(int phase = 0; phase < WIDTH; phase++) {
            vdouble factors[4];
            UNROLLED_FOR(int i = 0; i < depth; i++)
                factors[i] = vsplat(weights[start + phase + i * WIDTH]);
            UNROLLED_FOR(int at = -3; at < 8 + 3; at++)
                UNROLLED_FOR(int i = 0; i < depth; i++) {
                    int j = at - step * i;
                    if (j < 0 || j >= vectors) continue;
                    vdouble x = vload_shifted(from + at * WIDTH, step, phase);
                    sums[j] = vfma_in_order(x, factors[i], sums[j]);
                }
        }
    }
    UNROLLED_FOR(int j = 0; j < 8; j++)
        if (j < vectors) vstore(out + j * WIDTH, sums[j]);
}

/* out[i] += sum over j < length of vector[j] * signal[j + step * i], for i < depth * WIDTH.
 * `length` is a multiple of that too. */
INLINE void slide_dot(const int depth, const int step, const double *signal, ptrdiff_t length,
                      const double *vector, double *out)
{
    /* The phases that are summed side by side. Shuffles share their loads among all. */
    const int sides = WIDTH == 8 && step > 0 ? WIDTH : 2;
    vdouble sums[4][WIDTH] = {0};
    UNROLLED_FOR(int first = 0; first < WIDTH; first += sides)
        for (ptrdiff_t start = 0; start < length; start += depth * WIDTH) {
            const double *from = signal + start;
            FORGET(from);
            vdouble factors[4];
            UNROLLED_FOR(int j = 0; j < depth; j++)
                factors[j] = vload_once(vector + start + j * WIDTH);
            UNROLLED_FOR(int at = -3; at < 4 + 3; at++)
                UNROLLED_FOR(int phase = first; phase < first + sides; phase++)
                    UNROLLED_FOR(int i = 0; i < depth; i++) {
                        int j = at - step * i;
                        if (j < 0 || j >= depth) continue;
                        vdouble x = vload_shifted(from + at * WIDTH, step, phase);
                        sums[i][phase] = vfma_in_order(x, factors[j], sums[i][phase]);
                    }
        }
    UNROLLED_FOR(int i = 0; i < depth; i++)
        vstore(out + i * WIDTH, vload(out + i * WIDTH) + vsums(sums[i]));
}

#endif
