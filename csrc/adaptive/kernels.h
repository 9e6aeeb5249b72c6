/* LMS and NLMS, BLOCK samples at a time and exactly as if one by one. */
#ifndef BINID_ADAPTIVE_H
#define BINID_ADAPTIVE_H

#include <stddef.h>

#include "dispatch.h"

enum { BLOCK = 16 };

#define EACH_VECTOR(at) for (int at = 0; at < BLOCK; at += WIDTH)

typedef enum { RULE_LMS, RULE_FIXED_NLMS, RULE_AUTOMATIC_NLMS } update_rule;

typedef struct {
    update_rule rule;
    ptrdiff_t taps;
    ptrdiff_t padded; /* taps, rounded up to whole blocks */
    double step, regularization;
} filter_settings;

/* What a filter knows besides its weights. Each field is an entry of the saved state. */
typedef struct {
    double correlations[BLOCK]; /* the last row times itself and the rows before it, oldest first */
    double peak_energy;         /* the largest |x|^2; by default, since they were summed afresh */
    /* LMS alone: the sum of y^2, and the squared length of the first weights. */
    double y_energy, start_energy;
    /* The rest is for the default regularisation. "Echo" is the prediction of y. */
    double error_power;             /* the recent mean of e^2 */
    double input_level, echo_level; /* the means of |x|^2 and echo^2 outside pauses */
    double last_input, last_echo;   /* those of the last period */
    double plausible_error;         /* the e^2 that halves the step at the input's level */
    double peak_output;             /* the largest mean of y^2 over a block, slowly forgotten */
    double in_doubt;                /* 1 if the weights were last seen to remove little of y */
    /* Sums over this period: of 1 and of squares, then of products of differences. */
    double samples, input_sum, echo_sum, error_sum;
    double echo_echo, error_error, echo_error;
} filter_memory;

/* The samples of some blocks, of which the last may be unfinished and padded with zeros. */
typedef struct {
    ptrdiff_t done, count; /* the blocks before these, and the true samples in these */
    const double *u;       /* u[-padded - BLOCK] can be read */
    const double *y, *adapt;
    double *errors;
    double *drops; /* room for `padded` numbers more than the blocks hold */
} filter_blocks;

typedef struct {
    /* `weights` has `padded` entries, oldest sample first. They change only if `learn` is set;
     * without it there is at most one block. Returns the index of the first sample whose error or
     * update is not finite or shows divergence, or -1. */
    ptrdiff_t (*run)(const filter_settings *settings, filter_memory *memory, double *weights,
                     int learn, const filter_blocks *blocks);
} adaptive_kernels;

DECLARE_TABLES(adaptive)

#endif
