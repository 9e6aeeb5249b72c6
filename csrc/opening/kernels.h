/* The opening of self-tuning: interacting probit filters, one per noise scale, weighted by how well
 * each has predicted the bits. The window of scales slides, so no noise is too small for it. */
#ifndef BINID_OPENING_H
#define BINID_OPENING_H

#include "dispatch.h"

enum { FILTERS = 16 };

typedef struct {
    double trials, ones;
} tally;

static inline void add_to(tally *sum, tally more)
{
    sum->trials += more.trials;
    sum->ones += more.ones;
}

/* The chance of a 1 is floor + rise × curve((position − value) / scale + shift), and `target` at
 * the value. `least_scale` is the finest noise that the thresholds can resolve. `guessing` runs
 * from 0, with no floor or lapse, to 1 in a two-choice task. */
typedef struct {
    double floor, rise, shift, target, least_scale, guessing;
} response;

/* Filter j assumes a noise scale of top_scale / 2^j, and holds a normal posterior of the value. */
typedef struct {
    double weight[FILTERS], mean[FILTERS], variance[FILTERS], top_scale;
} filter_bank;

/* A constant that is a pair: for plain bits, and for those of a two-choice task. */
#define BLEND(link, pair) ((pair)[0] + (link)->guessing * ((pair)[1] - (pair)[0]))

typedef struct {
    double value, error, scale;
} bank_summary;

typedef struct {
    void (*open)(filter_bank *bank, const response *link, double top_scale, double value,
                 double error);
    /* Takes in a bit at `position`, and returns the chance that the bank gave to a 1 there. */
    double (*learn)(filter_bank *bank, const response *link, double position, int bit);
    /* Takes in the bits of a block, at least one, at about the cost of a single bit. */
    void (*learn_block)(filter_bank *bank, const response *link, const double position[2],
                        const tally seen[2]);
    /* The value favours filters that are sure of it to within `reach`. */
    bank_summary (*summarise)(const filter_bank *bank, double reach);
} opening_kernels;

DECLARE_TABLES(opening)

/* The whole mixture's mean squared distance from `value`. */
static inline double squared_distance(const filter_bank *bank, double value)
{
    double weights = 0, squares = 0;
    for (int j = 0; j < FILTERS; j++) {
        double miss = bank->mean[j] - value;
        weights += bank->weight[j];
        squares += bank->weight[j] * (bank->variance[j] + miss * miss);
    }
    return squares / weights;
}

#endif
