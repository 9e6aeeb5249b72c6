/* The vector steps of a Gaussian posterior of the weights of a regression.
 *
 * Thresholds follow from these sums, so each is taken in one fixed order: the bits depend neither
 * on the instruction set nor on how many rows come at once. */
#ifndef BINID_POSTERIOR_H
#define BINID_POSTERIOR_H

#include <stddef.h>

#include "dispatch.h"

enum {
    PADDING = 8, /* every `width` and `length` is a multiple of this, filled up with zeros */
    VIEWS = 8,   /* the columns of a lens: the mean, its shift, and draws of the error */
    MOST_ROWS = 128
};

/* Values below this count as zero, since their reciprocals would overflow. */
#define TINY 1e-290

typedef struct {
    double mean, shift;
    double variance; /* the sum of the squared draws */
} forecast;

typedef struct {
    double roots[MOST_ROWS], scores[MOST_ROWS], shifts[MOST_ROWS], scale_scores[MOST_ROWS];
} row_terms;

/* Lines of `width` numbers. */
typedef struct {
    double *gram, *gradient, *score, *response;
} batch_sums;

typedef struct {
    /* Each of `count` rows times the (dim, VIEWS) matrix `lens`. */
    void (*look)(const double *rows, ptrdiff_t width, ptrdiff_t count, ptrdiff_t dim,
                 const double *lens, forecast *out);
    /* With a = roots[i] * units * rows[i]: gram += a a' on and below the diagonal,
     * score += scores[i] * a and gradient += (scores[i] + shifts[i]) * a. With s = scale_scores[i]
     * and t = s * a², the three lines of `response` gain t, t * s and t². Rows with a root of 0 are
     * passed over. The terms of the first row are at `first`. Overwrites the rows, and returns how
     * many were added. */
    ptrdiff_t (*gather)(double *rows, ptrdiff_t width, ptrdiff_t count, const double *units,
                        const row_terms *terms, ptrdiff_t first, const batch_sums *sums);
    /* With d the change from the row before, which is `previous` at first and afterwards, the four
     * lines of `sums` gain scores[i] * rows[i], its square, scores[i] * d and scores[i - 1] * d. */
    void (*correlate)(const double *rows, ptrdiff_t width, ptrdiff_t count, const double *scores,
                      double *previous, double *sums);
    /* out[i] = lines[i] . vector */
    void (*dot)(const double *lines, ptrdiff_t width, ptrdiff_t count, ptrdiff_t length,
                const double *vector, double *out);
    /* out += factor * (sum of vector[i] * lines[i]) */
    void (*combine)(const double *lines, ptrdiff_t width, ptrdiff_t count, double factor,
                    const double *vector, double *out);
    /* lines[i] += factor * left[i] * right */
    void (*add_outer)(double *lines, ptrdiff_t width, ptrdiff_t count, double factor,
                      const double *left, const double *right);
    /* The standard normal density and distribution function at z. */
    void (*normal)(double z, double *pdf, double *cdf);
} posterior_kernels;

DECLARE_TABLES(posterior)

#endif
