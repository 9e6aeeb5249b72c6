/* Losses and their sums over a block of rows. */
#ifndef BINID_RISK_H
#define BINID_RISK_H

#include <stddef.h>

#include "dispatch.h"

/* LOSS_GIVEN takes the values of a user's loss in place of residuals. */
typedef enum { LOSS_SQUARED, LOSS_ABSOLUTE, LOSS_HUBER, LOSS_PINBALL, LOSS_GIVEN } loss_kind;

typedef struct {
    loss_kind kind;
    double parameter; /* Huber's k or the pinball's q */
    double lam;       /* the truncation, or 0 for none */
} loss_function;

typedef struct {
    /* out[i] = loss(residuals[i]) */
    void (*values)(const loss_function *loss, const double *residuals, ptrdiff_t count,
                   double *out);
    /* The sum of loss(y[i] - predictions[i]). */
    double (*sum)(const loss_function *loss, const double *y, const double *predictions,
                  ptrdiff_t count);
    /* sums[c] = the sum of loss(y[i] + sum over j of x[i * dim + j] * negated[j * panel + c]) */
    void (*panel_sums)(const loss_function *loss, const double *x, const double *y, ptrdiff_t rows,
                       ptrdiff_t dim, const double *negated, double *sums);
    ptrdiff_t panel; /* how many candidates that scores side by side */
} risk_kernels;

DECLARE_TABLES(risk)

#endif
