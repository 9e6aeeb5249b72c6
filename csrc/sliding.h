/* The inner steps of convolution and correlation.
 *
 * One unaligned load per multiplication would halve the speed. Shifts that lie a whole vector apart
 * meet the same samples, so these steps take four such shifts together, and the compiler loads each
 * vector once. `direction` is a constant: -1 if shift i reads signal[j - i], +1 for signal[j + i]. */
#ifndef BINID_SLIDING_H
#define BINID_SLIDING_H

#include "simd.h"

#define SHIFTS (4 * WIDTH)

/* out[j] += sum over i < count of weights[i] * signal[j + direction * i], for j < vectors * WIDTH.
 * `count` is a multiple of SHIFTS. */
INLINE void slide_combine(const int direction, const int vectors, const double *signal,
                          ptrdiff_t count, const double *weights, double *out)
{
    vdouble sums[8];
    for (int j = 0; j < vectors; j++) sums[j] = vload(out + j * WIDTH);
    for (ptrdiff_t start = 0; start < count; start += SHIFTS)
#pragma GCC unroll 1
        for (int phase = 0; phase < WIDTH; phase++) {
            const double *from = signal + direction * (start + phase);
            vdouble factors[4];
            for (int i = 0; i < 4; i++) factors[i] = vsplat(weights[start + phase + i * WIDTH]);
#pragma GCC unroll 16
            for (int at = -3; at < vectors + 3; at++)
                for (int i = 0; i < 4; i++) {
                    int j = at - direction * i;
                    if (j >= 0 && j < vectors)
                        sums[j] = vfma(vload(from + at * WIDTH), factors[i], sums[j]);
                }
        }
    for (int j = 0; j < vectors; j++) vstore(out + j * WIDTH, sums[j]);
}

/* out[i] += sum over j < length of vector[j] * signal[j + direction * i], for i < SHIFTS.
 * `length` is a multiple of SHIFTS. */
INLINE void slide_dot(const int direction, const double *signal, ptrdiff_t length,
                      const double *vector, double *out)
{
    for (int phase = 0; phase < WIDTH; phase += 2) {
        vdouble sums[2][4] = {0};
        for (ptrdiff_t start = 0; start < length; start += SHIFTS) {
            vdouble factors[4];
            for (int j = 0; j < 4; j++) factors[j] = vload(vector + start + j * WIDTH);
#pragma GCC unroll 16
            for (int at = -3; at < 7; at++)
                for (int side = 0; side < 2; side++)
                    for (int i = 0; i < 4; i++) {
                        int j = at - direction * i;
                        const double *from = signal + start + direction * (phase + side);
                        if (j >= 0 && j < 4)
                            sums[side][i] = vfma(vload(from + at * WIDTH), factors[j], sums[side][i]);
                    }
        }
        for (int side = 0; side < 2; side++)
            for (int i = 0; i < 4; i++) out[phase + side + i * WIDTH] += vsum(sums[side][i]);
    }
}

#endif
