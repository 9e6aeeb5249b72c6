/* LMS and NLMS, BLOCK samples at a time and exactly as if one by one. */
#ifndef BINID_ADAPTIVE_H
#define BINID_ADAPTIVE_H

#include <stddef.h>

#include "dispatch.h"

enum { BLOCK = 16 };

typedef enum { RULE_LMS, RULE_FIXED_NLMS, RULE_AUTOMATIC_NLMS } update_rule;

typedef struct {
    update_rule rule;
    ptrdiff_t taps;
    ptrdiff_t padded; /* taps, rounded up to whole blocks */
    double step, regularization;
} filter_settings;

/* The input's background is judged once in SPAN blocks. */
enum { SPAN = 64, LAGS = 16 };

/* What the automatic rule knows of that background. All zeros is a valid start. */
typedef struct {
    double samples[SPAN];             /* the last of each block of this span */
    double correlations[LAGS], power; /* of those samples, over recent spans of background */
    /* Sums of |x|^2, and of x times the row before: in this span, and in those. */
    double neighbours[2], background_neighbours[2];
    double loudest;      /* the largest |x|^2 of this span */
    double level, spans; /* that of an earlier one, and how many were alike since */
    double background;   /* that of the background */
    double ceiling;      /* nothing is learnt from a smaller |x|^2 */
} pause_watch;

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

/* The samples of some blocks, of which the last may be unfinished and padded with zeros. */
typedef struct {
    ptrdiff_t done, count; /* the blocks before these, and the true samples in these */
    const double *u;       /* u[-padded - BLOCK] can be read */
    const double *y, *adapt;
    double *errors;
    double *drops;        /* room for `padded` numbers more than the blocks hold */
    const char *upcoming; /* memory from here on is fetched into the cache meanwhile */
} filter_blocks;

typedef struct {
    /* `weights` has `padded` entries, oldest sample first. They and `pauses` change only if `learn`
     * is set; without it there is at most one block. Returns the index of the first sample whose
     * error or update is not finite or shows divergence, or -1. */
    ptrdiff_t (*run)(const filter_settings *settings, filter_memory *memory, pause_watch *pauses,
                     double *weights, int learn, const filter_blocks *blocks);
} adaptive_kernels;

DECLARE_TABLES(adaptive)

#endif
