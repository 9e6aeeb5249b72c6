/* The stochastic approximation of Csáji and Weyer. */
#ifndef BINID_ROBBINS_MONRO_H
#define BINID_ROBBINS_MONRO_H

#include "dispatch.h"
#include "tile.h"

/* The iterate is the THRESHOLD. LAST_PINNED is the count at which it last sat on a bound. */
enum { LOW = COMMON_FIELDS, HIGH, QUANTILE, LAST_PINNED, GAIN, POWER, ROBBINS_MONRO_FIELDS };

/* Indexed by lane for a tile of answers, and by step for a tile of a sensor. */
typedef struct {
    const double *steps;     /* NULL: each channel's own, by its count */
    int divide;              /* the step is each channel's gain over `steps` */
    const double *quantiles; /* NULL: each channel's own */
} schedule;

typedef struct {
    /* Nonzero when the sensor failed. */
    int (*advance)(const tile *work, const schedule *plan);
    /* The steps after `count` observations, rounded up to a whole group. With a `gain` of 0, what
     * each channel's gain is to be divided by. */
    void (*shared_steps)(double gain, double power, double count, ptrdiff_t length, double *steps);
} robbins_monro_kernels;

DECLARE_TABLES(robbins_monro)

#endif
