/* A bank of probit Kalman filters for bit = 1[x·weights + noise <= threshold].
 *
 * Each filter, a rung, holds a normal posterior of the weights and of ln(scale), the noise's
 * deviation, under its own hypothesis of how they change (ladders.h). Rungs are weighted by how
 * well they have predicted the bits, and one that falls far behind starts again from the best.
 * Outputs are counted in halves of the comparator's range. Thresholds follow from these steps, so
 * their bits are the same on every instruction set. */
#ifndef BINID_KALMAN_H
#define BINID_KALMAN_H

#include <stddef.h>
#include <stdint.h>

#include "dispatch.h"

enum { STEADY_RUNGS = 8, DRIFT_RUNGS = 16, MOST_TRACKED = 4 };

/* The bit of a random word that puts a threshold above the prediction. */
enum { SIDE_BIT = 2 };

/* What the bits have shown of the channel. */
typedef struct {
    double rows, ones;
    /* The bits in a row that equal the last, and the chance that the bank gave to them all. */
    double last_bit, streak, streak_chance;
    /* The odds of the bank against a constant rate of ones, kept in a range so that they forget. */
    double odds;
    /* Fading Σ ±w and Σ w², where w is the lead of the likelier bit, with + where it came. */
    double followed, followed_norm;
} bank_vitals;

/* The vitals are followed by lines with a number for each rung: these, and then `dim` means, `dim`
 * velocities, and the covariance U D U' as the dim + 1 entries of D and the columns of U above its
 * diagonal of ones. ln(scale) comes last there, and a variance of 0 says that it is known. */
enum { WEIGHT, DRIFT, BURST, TREND, SCALE, FIRST_MEAN };
#define BANK_LINES(dim) (FIRST_MEAN + 3 * (dim) + 1 + (dim) * ((dim) + 1) / 2)
#define WORK_LINES(dim) (9 + 2 * (dim))

typedef struct {
    ptrdiff_t dim, rungs;
    bank_vitals *vitals;
    double *work;
    double low, high; /* the bounds */
    double vague;     /* the prior deviation of a weight */
} kalman_bank;

/* The mixture's forecast of one sample. */
typedef struct {
    double median, spread;
    double noise_share; /* the noise's deviation over `spread` */
    double doubt;       /* the variance of ln(scale) */
} outlook;

/* What the mixture gave to a bit, and the slope of the logarithm of that in the output. */
typedef struct {
    double chance, score;
} lesson;

/* The mixture's estimate of one weight, and a 95% interval. */
typedef struct {
    double value, low, high;
} marginal;

/* A channel's bit and its threshold, which `track` replaces by the next. */
typedef struct {
    bank_vitals *vitals;
    double threshold;
    int bit;
    uint64_t word;
} tracked;

typedef struct {
    /* Starts at `mean` in each weight. A scale of 0 is not known. */
    void (*open)(const kalman_bank *bank, double mean, double deviation, double scale);
    /* The next three steps refer to the row that was last looked at. */
    outlook (*look)(const kalman_bank *bank, const double *row);
    /* The prior: an output is within about the range of its centre. Look again if this is true. */
    int (*confine)(const kalman_bank *bank);
    /* Where to ask, before clipping to the bounds. `word` is random. */
    double (*choose)(const kalman_bank *bank, const outlook *seen, uint64_t word);
    /* `lapse` is the chance of a bit that ignores the threshold. */
    lesson (*learn)(const kalman_bank *bank, double threshold, int bit, double lapse);
    /* Lets the weights move along `direction`, whose entries after `last` are 0, by a variance of
     * `fixed` plus `share` times each rung's own drift. */
    void (*diffuse)(const kalman_bank *bank, const double *direction, ptrdiff_t last, double fixed,
                    double share);
    /* All steps for the one weight of a constant row, under drift, with bounds of ±1. Several banks
     * at once, up to MOST_TRACKED, hide one another's waits. */
    void (*track)(tracked *channels, ptrdiff_t count);
    marginal (*summarise)(const kalman_bank *bank, ptrdiff_t weight);
    ptrdiff_t (*best)(const kalman_bank *bank);
} kalman_kernels;

/* For thresholds near the prediction. More lets wild samples move the weights less, and makes a
 * jump slower to show. */
#define USUAL_LAPSE 0.003
/* Until the odds of a response reach this, every fourth probe is far. */
#define WANTED_ODDS 1e3
/* The half-width of a 95% interval, in standard deviations. */
#define NORMAL_95 1.959963984540054

DECLARE_TABLES(kalman)

#endif
