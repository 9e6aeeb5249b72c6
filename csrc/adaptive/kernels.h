/* LMS and NLMS, BLOCK samples at a time and exactly as if one by one. */
#ifndef BINID_ADAPTIVE_H
#define BINID_ADAPTIVE_H

#include <stddef.h>

enum { BLOCK = 16 };

typedef enum { RULE_LMS, RULE_FIXED_NLMS, RULE_AUTOMATIC_NLMS } update_rule;

typedef struct {
    update_rule rule;
    ptrdiff_t taps;
    ptrdiff_t padded; /* taps, rounded up to whole blocks */
    double step, regularization;
} filter_settings;

/* What a filter knows besides its weights. Only doubles, so that it can be saved as an array. */
typedef struct {
    double correlations[BLOCK]; /* the last row times itself and the rows before it, oldest first */
    double peak_energy;         /* the largest |x|^2 */
    double error_power;         /* the recent mean of e^2 */
    double path_gain;           /* the squared length of the weights that the data support, or 1 */
    /* Sums of products of y and its prediction since the last review, after differencing. */
    double y_y, y_prediction, prediction_prediction;
    double y_energy;     /* the sum of y^2 */
    double start_energy; /* the squared length of the first weights */
} filter_memory;

typedef struct {
    /* Filters `blocks` blocks that follow `done` earlier ones. `weights` has `padded` entries,
     * oldest sample first, and u[-padded - BLOCK] can be read. `adapt` holds zeros and ones. The
     * last block has only `last_count` true samples. `drops` is room for padded + blocks * BLOCK
     * numbers, and memory from `upcoming` on is fetched into the cache meanwhile.
     * Returns the index of the first error that is not finite or shows divergence, or -1. */
    ptrdiff_t (*run)(const filter_settings *settings, filter_memory *memory, double *weights,
                     ptrdiff_t done, ptrdiff_t blocks, int last_count, const double *u,
                     const double *y, const double *adapt, double *errors, double *drops,
                     const char *upcoming);
} adaptive_kernels;

extern const adaptive_kernels adaptive_baseline, adaptive_avx2;

#endif
