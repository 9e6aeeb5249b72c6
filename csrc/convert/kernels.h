/* Reading blocks of a user's array as doubles, whatever its type and layout. */
#ifndef BINID_CONVERT_H
#define BINID_CONVERT_H

#include <stddef.h>

#include "dispatch.h"

typedef struct {
    const char *data;
    ptrdiff_t rows, columns;
    ptrdiff_t row_stride, column_stride; /* in bytes */
    char kind;                           /* NumPy's 'f', 'i', 'u' or 'b' */
    int item_size, byte_swapped;
} strided_matrix;

typedef struct {
    /* out[i * out_stride + j] = matrix[row + i, column + j] */
    void (*read)(const strided_matrix *matrix, ptrdiff_t row, ptrdiff_t rows, ptrdiff_t column,
                 ptrdiff_t columns, double *out, ptrdiff_t out_stride);
    /* How many of the first `values` are in [low, high]. */
    ptrdiff_t (*count_inside)(const double *values, ptrdiff_t count, double low, double high);
} convert_kernels;

DECLARE_TABLES(convert)

#endif
