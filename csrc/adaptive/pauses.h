/* Telling a pause of the input from a quiet signal.
 *
 * Hum or an offset that reaches both signals looks like a strong echo, and any step above zero
 * learns it in the end. Such a background is quiet, steady, of low pitch and nearly all periodic.
 * Input that lacks any of these is still learnt from. */
#ifndef BINID_PAUSES_H
#define BINID_PAUSES_H

#include "adaptive/kernels.h"
#include "simd.h"

/* Input counts as quiet below this share of the largest |x|^2. */
#define QUIET_SHARE 0.01
/* Spans are alike if their largest |x|^2 are within this factor. So many in a row are steady. */
#define ALIKE 2.0
#define STEADY_SPANS 4
/* The mean squared correlation of five equal tones is 0.1, and that of fewer is more. */
#define PERIODIC 0.07
/* The correlation of neighbouring samples for a tone at a fourteenth of the sampling rate. */
#define LOW_PITCH 0.9
#define FORGETTING 0.9

/* One sample a block keeps a tone a tone, and noise forgets itself within a few blocks. */
enum { FIRST_LAG = 4 };

/* The sum of products of the samples from `first` on with those `lag` before them. */
static double products_at(const pause_watch *watch, int first, int lag)
{
    double sum = 0;
    for (int t = first; t < SPAN; t++) sum += watch->samples[t] * watch->samples[t - lag];
    return sum;
}

static void add_evidence(pause_watch *watch)
{
    enum { FIRST = FIRST_LAG + LAGS };
    watch->power = FORGETTING * watch->power + products_at(watch, FIRST, 0);
    for (int lag = 0; lag < LAGS; lag++)
        watch->correlations[lag] =
            FORGETTING * watch->correlations[lag] + products_at(watch, FIRST, FIRST_LAG + lag);
    for (int lag = 0; lag < 2; lag++)
        watch->background_neighbours[lag] =
            FORGETTING * watch->background_neighbours[lag] + watch->neighbours[lag];
}

/* True without evidence too: learning can wait for a span, and what hum teaches stays. */
static int may_be_hum(const pause_watch *watch)
{
    double squares = 0;
    for (int lag = 0; lag < LAGS; lag++)
        squares += watch->correlations[lag] * watch->correlations[lag];
    return squares >= PERIODIC * LAGS * watch->power * watch->power &&
           watch->background_neighbours[1] >= LOW_PITCH * watch->background_neighbours[0];
}

/* The background is the quietest span since the input was last steady. */
static void close_span(pause_watch *watch, double peak_energy, ptrdiff_t taps)
{
    double quiet = QUIET_SHARE * peak_energy, loudest = watch->loudest;
    int first = watch->spans == 0;
    if (loudest < ALIKE * watch->level && watch->level < ALIKE * loudest)
        watch->spans++;
    else
        watch->level = loudest, watch->spans = 1;
    /* A long window is steady for its own length, whatever the input. */
    int steady = watch->spans >= STEADY_SPANS * (1 + taps / (SPAN * BLOCK));
    if (first || steady || loudest < watch->background) watch->background = loudest;
    double ceiling = fmin(ALIKE * watch->background, quiet);
    if (loudest < ceiling) add_evidence(watch);
    watch->ceiling = may_be_hum(watch) ? ceiling : 0;
    watch->loudest = watch->neighbours[0] = watch->neighbours[1] = 0;
}

INLINE int is_paused(const pause_watch *watch)
{
    return watch->level < watch->ceiling && watch->loudest < watch->ceiling;
}

/* Takes in the last sample of the stream's block number `block`, and its correlations. */
INLINE void watch_pauses(pause_watch *watch, size_t block, double sample,
                         const double *correlations, double peak_energy, ptrdiff_t taps)
{
    double energy = correlations[BLOCK - 1];
    watch->samples[block % SPAN] = sample;
    watch->neighbours[0] += energy, watch->neighbours[1] += correlations[BLOCK - 2];
    if (energy > watch->loudest) watch->loudest = energy;
    if (UNLIKELY(block % SPAN == SPAN - 1)) close_span(watch, peak_energy, taps);
}

#endif
