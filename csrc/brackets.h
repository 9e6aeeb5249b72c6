/* How a built-in sensor feeds a vector loop.
 *
 * For a tile of steps and channels it gives, before any threshold is known, a bracket around each
 * analog sample. A threshold outside the bracket decides the bit; the sensor is asked about the
 * rare one inside. A recorded sample is its own bracket, and a missing one has a bracket that is
 * inside out. */
#ifndef BINID_BRACKETS_H
#define BINID_BRACKETS_H

#include <stddef.h>
#include <stdint.h>

enum { NO_ANSWER = -1, SENSOR_ERROR = -2 };

enum {
    LANES = 4,                 /* channels in a group, which a vector may read whole */
    TILE_SAMPLES = 2048,       /* the most steps × channels in a tile that has to be written */
    TILE_LANES = 256,          /* and the most channels */
    BRACKET_SCRATCH = 8 * 2048 /* doubles that a sensor may use to write it */
};

typedef struct {
    /* [step * stride + lane]. A whole group can be read at any lane of the tile. */
    const double *lower, *upper;
    ptrdiff_t stride;
    const double *ahead; /* worth prefetching at the same places, and never read */
    int has_gaps;        /* whether a sample may be missing */
    /* The sensor's time and channel at step 0 and lane 0. */
    int64_t time;
    ptrdiff_t channel;
    /* 0, 1 or SENSOR_ERROR, for a sample that is there. */
    int (*resolve)(void *sensor, int64_t time, ptrdiff_t channel, double threshold);
    void *sensor;
} brackets;

enum { CHORD_LANES = 32 }; /* four wide vectors, which hide each other's latency */

/* What spares a simulated sensor its brackets while each threshold stays between `low` and `high`:
 * there the noise's CDF, counted in cells, is close to `offset + slope * threshold`. A sample whose
 * cell is further than `margin` from that lies on the same side of the threshold. */
typedef struct {
    double low[CHORD_LANES], high[CHORD_LANES], offset[CHORD_LANES], slope[CHORD_LANES];
    uint64_t streams[CHORD_LANES];
    double margin;
} chord;

#define IS_GAP(lower, upper) ((lower) > (upper))

/* One bit, NO_ANSWER or SENSOR_ERROR. A NaN sample fails both comparisons, so the sensor hears of
 * it. */
static inline int observe_one(const brackets *signal, ptrdiff_t step, ptrdiff_t lane,
                              double threshold)
{
    ptrdiff_t at = step * signal->stride + lane;
    if (IS_GAP(signal->lower[at], signal->upper[at])) return NO_ANSWER;
    int one = signal->upper[at] <= threshold, zero = signal->lower[at] > threshold;
    if (one != zero) return one;
    return signal->resolve(signal->sensor, signal->time + step, signal->channel + lane, threshold);
}

#endif
