/* Products of a vector with `count` lines of `length` doubles, in twice the working precision. */
#ifndef BINID_PRECISE_H
#define BINID_PRECISE_H

#include <stddef.h>

#include "dispatch.h"

typedef struct {
    /* out[i] -= sum over j of lines[i * length + j] * vector[j], rounded once */
    void (*subtract)(const double *lines, ptrdiff_t count, ptrdiff_t length, const double *vector,
                     double *out);
    /* high[j] + low[j] += sum over i of lines[i * stride + j] * vector[i]. Afterwards high[j] is
     * the nearest double. */
    void (*combine)(const double *lines, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t length,
                    const double *vector, double *high, double *low);
} precise_kernels;

DECLARE_TABLES(precise)

#endif
