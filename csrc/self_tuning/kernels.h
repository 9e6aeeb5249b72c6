/* Self-tuning estimation of one quantile per channel. A tuner is all doubles, which
 * binid/sequential/_self_tuning_state.py names for saving.
 *
 * A channel probes to either side of its estimate, choosing the side at random. It opens with a
 * bank of filters, one per noise scale, and once the scale has settled goes on with one line
 * through the bits. The line, and the bank once it has found the value, hold the probes for a
 * block of steps. Beside these, and owing them nothing, bets prove the interval. Positions are
 * in widths of the range from its low end; the probes and the interval are in the user's units. */
#ifndef BINID_SELF_TUNING_H
#define BINID_SELF_TUNING_H

#include "opening/kernels.h"
#include "brackets.h"

enum { WEALTH_CELLS = 32 };

/* A weighted regression of probit on position: its weight, centroid, spread and slope. */
typedef struct {
    double weight, position, probit, spread, slope;
} probit_line;

/* Cell j is (edge[j], edge[j + 1]]. Values outside all `cells` cells are refuted. */
typedef struct {
    double edge[WEALTH_CELLS + 1], log_wealth[WEALTH_CELLS], cells, log_goal;
} wealth_cells;

/* Four sums each of stakes × outcomes, and of their squares as expected and as observed. */
typedef struct {
    double products[4], expected[4], observed[4];
} score_sums;

typedef struct {
    double residual[4]; /* bit less prediction, for the steps of an unfinished four */
    tally seen[2];      /* the bits of each side in an unfinished span */
    double last, mean, memory[2][4];
    score_sums fast, early, late;
} steadiness;

/* One of the two thresholds of a block, with the line's prediction for the level really applied. */
typedef struct {
    double asked, applied, chance, density;
    tally seen;
} probe;

/* The extreme asks of this epoch and of the one before, the last step at which the rig applied
 * another level, and the evidence that it answers the latest ask. */
typedef struct {
    double lowest[2], highest[2], epoch_end, last_asked, last_applied, last_count, promptness;
} rig_log;

/* As the user gave them; 0 for no resolution or no tolerance. */
typedef struct {
    double low, high, resolution, tolerance, confidence, quantile, floor, lapse;
} tuner_options;

typedef struct {
    tuner_options given;
    double stream;
    response link;
    double value, error, scale, reach; /* as of the last block; probes lie `reach` from the value */
    double block_start, block_end;     /* counts; 0 for the bank, and for its single steps */
    double opened, widest_scale;       /* when the bank last began, and the line's peak since */
    double steepness, steepness_variance, at_rounding;
    double offset; /* by how much applied thresholds exceed those asked for */
    double
        streak; /* the last ones in a row, or minus the zeros; a block counts whole or not at all */
    probe probes[2];
    tally ends[2], total;
    probit_line line;
    steadiness checks;
    wealth_cells bets;
    filter_bank bank;
    rig_log rig;
    double revived;                         /* whether a streak that looked stuck has ended */
    double residual_sum, residual_variance; /* of bit less prediction, over all whole blocks */
} tuner;

typedef struct {
    double value, low, high;
} bounded_value;

/* What `report` tells of a channel. */
typedef struct {
    double value, error, low, high, scale;
    double outside, reversed; /* evidence: nats and a standard score */
    int beyond;               /* the estimate lies outside the range, and `value` at its end */
    int stuck, unsteady;
    int searching; /* the opening has had one answer only of late */
} findings;

typedef struct {
    /* Sets up a channel of zeros, and returns its first threshold. */
    double (*start)(tuner *channel, const tuner_options *given, uint64_t key, ptrdiff_t index);
    /* Takes one bit, made at `applied`, after `count` others. Returns the next threshold. */
    double (*tell)(tuner *channel, double count, double applied, int bit, double *finished);
    /* The same for up to `steps` steps of a built-in sensor from `step`, by fours and within one
     * block. Returns how many it took, which may be none, or SENSOR_ERROR. */
    ptrdiff_t (*tell_block)(tuner *channel, double count, const brackets *signal, ptrdiff_t lane,
                            ptrdiff_t step, ptrdiff_t steps, int inverted, double *threshold,
                            double *finished);
    double (*answers_needed)(const tuner *channel);
    bounded_value (*so_far)(const tuner *channel);
    void (*report)(const tuner *channel, findings *out);
} self_tuning_kernels;

DECLARE_TABLES(self_tuning)

#endif
