/* A block's correlation and convolution with the weights, in three quarters of the multiplications.
 *
 * Both multiply by a Hankel matrix. Take vectors of WIDTH entries in pairs, with u0, u1, u2 the
 * signal at three shifts a vector apart. Then, as in Karatsuba's product,
 *     u0 a + u1 b = u1 (a + b) + (u0 - u1) a
 *     u1 a + u2 b = u1 (a + b) - (u1 - u2) b
 * and the `drops` u[t] - u[t + WIDTH] serve every block that sees them. No prediction reads a
 * sample from its future, so an unfinished block rounds as it will once it is whole. */
#ifndef BINID_HALVED_H
#define BINID_HALVED_H

#include "adaptive/kernels.h"
#include "sliding.h"

/* Keeps the compiler from moving loads and stores across it. */
#define IN_ORDER() __asm__("" ::: "memory")

enum { PAIR = 2 * WIDTH, DEPTH = BLOCK / PAIR };

typedef enum { SHARED, EVEN, ODD } term;

/* How far each sample moves the weights along its row: of each pair a + b, a and -b. */
typedef struct {
    double terms[3][BLOCK / 2];
} block_gains;

/* Samples must come in order. */
INLINE void set_gain(block_gains *gains, const int i, double gain)
{
    int at = i / PAIR * WIDTH + i % WIDTH;
    if (i % PAIR < WIDTH)
        gains->terms[EVEN][at] = gain;
    else
        gains->terms[ODD][at] = -gain, gains->terms[SHARED][at] = gains->terms[EVEN][at] + gain;
}

INLINE double get_gain(const block_gains *gains, const int i)
{
    int at = i / PAIR * WIDTH + i % WIDTH;
    return i % PAIR < WIDTH ? gains->terms[EVEN][at] : -gains->terms[ODD][at];
}

/* The vector at from + phase. A load of eight doubles straddles two cache lines, so shuffles take
 * over half of that work. */
INLINE vdouble load_phase(const double *from, const int phase)
{
#if WIDTH == 8
    vdouble a = vload(from), b = vload(from + WIDTH);
    vword lanes = (vword){0, 1, 2, 3, 4, 5, 6, 7} + phase;
    if (phase % 2) return _mm512_permutex2var_pd(a, (__m512i)lanes, b);
#endif
    return vload_once(from + phase);
}

INLINE vdouble term_of_weights(const term which, const double *pair)
{
    if (which == SHARED) return vload(pair) + vload(pair + WIDTH);
    return vload_once(pair + (which == ODD) * WIDTH);
}

/* Adds one of the three terms, without its sign, to sums[d][phase]. Its lanes belong to the
 * prediction of sample d * PAIR + phase, or of the one WIDTH later. */
INLINE void correlate_term(const term which, const double *signal, ptrdiff_t length,
                           const double *weights, vdouble sums[DEPTH][WIDTH])
{
    for (ptrdiff_t start = 0; start < length; start += BLOCK) {
        const double *from = signal + start;
        FORGET(from);
        vdouble factors[DEPTH];
        UNROLLED_FOR(int k = 0; k < DEPTH; k++)
            factors[k] = term_of_weights(which, weights + start + k * PAIR);
        UNROLLED_FOR(int at = 0; at < 2 * DEPTH - 1; at++)
            UNROLLED_FOR(int phase = 0; phase < WIDTH; phase++) {
                vdouble x = load_phase(from + at * PAIR, phase);
                UNROLLED_FOR(int d = 0; d < DEPTH; d++)
                    if (at - d >= 0 && at - d < DEPTH)
                        sums[d][phase] = vfma(x, factors[at - d], sums[d][phase]);
            }
    }
}

/* misses[i] = y[i] - the sum over j < length of weights[j] * u[i + j], for i < BLOCK. */
INLINE void find_misses(const double *u, const double *drops, ptrdiff_t length,
                        const double *weights, const double *y, double *misses)
{
    vdouble shared[DEPTH][WIDTH] = {0};
    correlate_term(SHARED, u + WIDTH, length, weights, shared);
    UNROLLED_FOR(int side = 0; side < 2; side++) {
        vdouble sums[DEPTH][WIDTH] = {0};
        correlate_term(side ? ODD : EVEN, drops + side * WIDTH, length, weights, sums);
        UNROLLED_FOR(int d = 0; d < DEPTH; d++) {
            int at = d * PAIR + side * WIDTH;
            vdouble rest = vload(y + at) - vsums(shared[d]), own = vsums(sums[d]);
            vstore(misses + at, side ? rest + own : rest - own);
        }
    }
}

/* sums[m] += the sum over d and phase of factors[d * WIDTH + phase] * the signal at pair m + d. */
INLINE void convolve_term(const int pairs, const double *signal, const double *factors,
                          vdouble *sums)
{
    UNROLLED_FOR(int phase = 0; phase < WIDTH; phase++) {
        vdouble factor[DEPTH];
        UNROLLED_FOR(int d = 0; d < DEPTH; d++) factor[d] = vsplat(factors[d * WIDTH + phase]);
        UNROLLED_FOR(int at = 0; at < 8 + DEPTH - 1; at++) {
            if (at >= pairs + DEPTH - 1) break;
            vdouble x = load_phase(signal + at * PAIR, phase);
            UNROLLED_FOR(int d = 0; d < DEPTH; d++)
                if (at - d >= 0 && at - d < pairs) sums[at - d] = vfma(x, factor[d], sums[at - d]);
        }
    }
}

INLINE void move_pairs(const int pairs, const double *u, const double *drops,
                       const block_gains *gains, double *weights)
{
    vdouble shared[8] = {0}, sums[8];
    FORGET(gains);
    convolve_term(pairs, u + WIDTH, gains->terms[SHARED], shared);
    UNROLLED_FOR(int m = 0; m < 8; m++)
        if (m < pairs) {
            sums[m] = shared[m] + vload(weights + m * PAIR);
            vstore(weights + m * PAIR + WIDTH, shared[m] + vload(weights + m * PAIR + WIDTH));
        }
    UNROLLED_FOR(int side = 0; side < 2; side++) {
        IN_ORDER();
        UNROLLED_FOR(int m = 0; m < 8; m++)
            if (m < pairs && side) sums[m] = vload(weights + m * PAIR + WIDTH);
        convolve_term(pairs, drops + side * WIDTH, gains->terms[side ? ODD : EVEN], sums);
        UNROLLED_FOR(int m = 0; m < 8; m++)
            if (m < pairs) vstore(weights + m * PAIR + side * WIDTH, sums[m]);
    }
}

/* weights[j] += the sum over i < BLOCK of gain i * u[i + j], for j < length. */
INLINE void move_weights(const double *u, const double *drops, ptrdiff_t length,
                         const block_gains *gains, double *weights)
{
    ptrdiff_t j = 0;
    for (; j + 8 * PAIR <= length; j += 8 * PAIR)
        move_pairs(8, u + j, drops + j, gains, weights + j);
    for (; j + 4 * PAIR <= length; j += 4 * PAIR)
        move_pairs(4, u + j, drops + j, gains, weights + j);
    for (; j < length; j += BLOCK) move_pairs(DEPTH, u + j, drops + j, gains, weights + j);
}

#endif
