/* Quantiles of the beta distribution, which are the exact limits of a binomial probability. */
#ifndef BINID_BINOMIAL_H
#define BINID_BINOMIAL_H

#include <stddef.h>

#include "dispatch.h"

enum { NODES = 24 };

/* Gauss and Legendre's rule on [0, 1]. */
typedef struct {
    double places[NODES], weights[NODES];
} quadrature;

/* Beta(a, b), with a and b at least 1, has the chance `risk` beyond the quantile: below it if the
 * normal distribution's quantile `z` is negative, and else above. `risk` is below a half. */
typedef struct {
    double a, b, risk, z;
} beta_tail;

typedef struct {
    void (*quantiles)(const quadrature *rule, const beta_tail *tails, ptrdiff_t count, double *out);
} binomial_kernels;

DECLARE_TABLES(binomial)

#endif
