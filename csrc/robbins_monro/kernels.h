/* The stochastic approximation of Csáji and Weyer, on one vector of channels and a block of steps.
 */
#ifndef BINID_ROBBINS_MONRO_H
#define BINID_ROBBINS_MONRO_H

#include "dispatch.h"
#include "noise/chord.h"
#include "tile.h"

/* The iterate is the THRESHOLD. LAST_PINNED is the count at which it last sat on a bound. RECENT
 * holds the last WINDOW bits, the newest highest, and STREAK counts the last ones that agree.
 * LAST_QUANTILE is what the last answer's step sought: the QUANTILE, or one that the user gave.
 * A mark is the iterate and the count at the last even or odd power of two of the steps, or 0. */
enum {
    LOW = COMMON_FIELDS,
    HIGH,
    QUANTILE,
    LAST_PINNED,
    GAIN,
    POWER,
    RECENT,
    STREAK,
    LAST_QUANTILE,
    EVEN_MARK,
    EVEN_MARK_COUNT,
    ODD_MARK,
    ODD_MARK_COUNT,
    ROBBINS_MONRO_FIELDS
};

enum {
    INTERLEAVED = 4,  /* vectors whose steps hide each other's latency; more run out of registers */
    WINDOW = 52,      /* the bits of a double's mantissa */
    BLOCK_STEPS = 32, /* a longer block shares its set-up wider, and is more often near a bound */
};

/* The last power that was taken, since channels mostly ask for the same. */
typedef struct {
    double count, power, result;
} known_power;

/* Indexed by lane for a tile of answers, and by step for a tile of a sensor. */
typedef struct {
    const double *steps;     /* NULL: each channel's own, by its count */
    int divide;              /* the step is each channel's gain over `steps` */
    const double *quantiles; /* NULL: each channel's own */
    known_power known;
} schedule;

typedef struct {
    /* The one step of a tile of answers, which would not repay a call for each vector. */
    void (*told_step)(const tile *work, schedule *plan);
    /* A block from `start` to `stop` on some vectors from `lane` on, with all that a step can need.
     * Returns how many lanes it took, or SENSOR_ERROR. */
    int (*projected)(const tile *work, schedule *plan, ptrdiff_t start, ptrdiff_t stop,
                     ptrdiff_t lane, history_cursor kept);
    /* The next two are shortcuts for channels that share their `steps`, seek their own quantiles,
     * miss no sample and keep no history. This one takes no lanes if a bound is within reach. With
     * a `line` to which the block is `confined`, it reads no brackets. */
    int (*unprojected)(const tile *work, const double *steps, ptrdiff_t start, ptrdiff_t stop,
                       ptrdiff_t lane, const chord *line);
    /* A whole block of one channel, whose samples are contiguous. Returns whether it could. */
    int (*guessed)(const tile *work, const double *steps, ptrdiff_t start);
    /* Sets the range of `line` to where steps that add up to `path` can take each iterate. */
    void (*reach)(const tile *work, double path, chord *line);
    /* Whether `count` steps must leave every iterate inside its bounds, and the range of `line`. */
    int (*confined)(const tile *work, const double *steps, ptrdiff_t count, const chord *line);
    /* The steps after `count` observations, rounded up to a whole vector. With a `gain` of 0, what
     * each channel's gain is to be divided by. */
    void (*shared_steps)(double gain, double power, double count, ptrdiff_t length, double *steps);
} robbins_monro_kernels;

DECLARE_TABLES(robbins_monro)

#endif
