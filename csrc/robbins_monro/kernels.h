/* The stochastic approximation of Csáji and Weyer, on one vector of channels and a block of steps.
 */
#ifndef BINID_ROBBINS_MONRO_H
#define BINID_ROBBINS_MONRO_H

#include "dispatch.h"
#include "tile.h"

/* The iterate is the THRESHOLD. LAST_PINNED is the count at which it last sat on a bound. RECENT
 * holds the last WINDOW bits, the newest highest, and STREAK counts the last ones that agree, up to
 * a cap that is enough to judge by. LAST_GIVEN is the count at which the user last gave a quantile,
 * the GIVEN_QUANTILE. */
enum {
    LOW = COMMON_FIELDS,
    HIGH,
    QUANTILE,
    LAST_PINNED,
    GAIN,
    POWER,
    RECENT,
    STREAK,
    STREAK_CAP,
    GIVEN_QUANTILE,
    LAST_GIVEN,
    ROBBINS_MONRO_FIELDS
};

enum {
    INTERLEAVED = 2, /* vectors whose steps hide each other's latency; more run out of registers */
    WINDOW = 52,     /* the bits of a double's mantissa */
    BLOCK_STEPS = 8, /* a longer block shares its set-up wider, and more often has to be redone */
    GUESSED_STEPS = 32 /* likewise, for `guessed` */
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
    int noting;              /* whether these bits may still be recent at the end of the chunk */
    known_power known;
} schedule;

/* What `unprojected` may count on. */
enum {
    BRACKETED, /* channels share their steps */
    EXACT,     /* and each bracket is one sample */
    OWN_STEPS, /* nothing: channels differ in their steps, or miss samples */
    BLOCK_KINDS
};

typedef struct {
    int width; /* channels in a vector */
    /* A block from `start` to `stop`, with all that a step can need. Nonzero if the sensor failed.
     */
    int (*projected)(const tile *work, schedule *plan, ptrdiff_t start, ptrdiff_t stop,
                     ptrdiff_t lane, history_cursor kept);
    /* The next two are shortcuts that keep no history and take no schedule of quantiles. They bet
     * that no bound is met and that the brackets decide every bit. A lost bet changes nothing.
     * This one takes 1 or INTERLEAVED `vectors`, and returns a bit for each that lost. */
    int (*unprojected[BLOCK_KINDS])(const tile *work, schedule *plan, ptrdiff_t start,
                                    ptrdiff_t lane, int vectors);
    /* For one channel, whose samples are contiguous. Returns whether it won. */
    int (*guessed)(const tile *work, const schedule *plan, ptrdiff_t start);
    /* The steps after `count` observations, rounded up to a whole vector. With a `gain` of 0, what
     * each channel's gain is to be divided by. */
    void (*shared_steps)(double gain, double power, double count, ptrdiff_t length, double *steps);
} robbins_monro_kernels;

DECLARE_TABLES(robbins_monro)

#endif
