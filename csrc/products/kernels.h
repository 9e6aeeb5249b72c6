/* Products of a vector with `count` lines of `length` doubles, each `stride` after the last.
 *
 * The lines are the rows of a matrix, or its columns, or with a stride of -1 the lags of a signal:
 * `combine` is then a convolution and `dot` a correlation. */
#ifndef BINID_PRODUCTS_H
#define BINID_PRODUCTS_H

#include <stddef.h>

#include "dispatch.h"

typedef void line_product(const double *lines, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t length,
                          const double *vector, double *out);

typedef struct {
    /* out[i] += sum over j of lines[i * stride + j] * vector[j] */
    line_product *dot;
    /* out[j] += sum over i of lines[i * stride + j] * vector[i] */
    line_product *combine;
    /* out[j * length + k] += sum over i of lines[i * length + j] * lines[i * length + k] *
     * weights[i], at least for k >= j. Weights that are NULL count as 1. */
    void (*square)(const double *lines, ptrdiff_t count, ptrdiff_t length, const double *weights,
                   double *out);
    /* out[i * stride + j] = signal[j - i], for i < count and j < length */
    void (*spread)(const double *signal, ptrdiff_t count, ptrdiff_t length, double *out,
                   ptrdiff_t stride);
    /* The Fourier transform of `length` real parts and then as many imaginary ones, in place, and
     * `length` times its inverse. The length is a power of two from 16 on. For each smaller one, h,
     * roots[2 h] starts the h cosines and then the h sines of -pi j / h. */
    void (*forward)(double *z, ptrdiff_t length, const double *roots);
    void (*backward)(double *z, ptrdiff_t length, const double *roots);
    /* out += a * conj(b), for such numbers */
    void (*cross)(const double *a, const double *b, ptrdiff_t length, double *out);
} products_kernels;

DECLARE_TABLES(products)

#endif
