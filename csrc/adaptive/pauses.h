/* Telling a pause of the input from a quiet signal.
 *
 * Hum or an offset that reaches both signals looks like a strong echo, and any step above zero
 * learns it in the end. Such a background is quiet, steady and periodic. Quiet speech rises out of
 * it and quiet noise does not repeat, so both are still learnt from. */
#ifndef BINID_PAUSES_H
#define BINID_PAUSES_H

#include "adaptive/kernels.h"
#include "simd.h"

/* Input counts as quiet below this share of the largest |x|^2. */
#define QUIET_SHARE 0.01
/* Spans are alike if their largest |x|^2 are within this factor. So many in a row are steady. */
#define ALIKE 2.0
#define STEADY_SPANS 4
/* Squared correlations are about as large as their variance for noise, and this much for hum. */
#define SIGNIFICANT 3.0
#define FORGETTING 0.9

/* One sample a block keeps a tone a tone, and noise forgets itself within a few blocks. */
enum { FIRST_LAG = 4 };

static void add_correlations(pause_watch *watch)
{
    watch->variance *= FORGETTING * FORGETTING;
    for (int lag = 0; lag < LAGS; lag++) {
        double sum = FORGETTING * watch->correlations[lag], squares = 0;
        for (int t = FIRST_LAG + lag; t < SPAN; t++) {
            double product = watch->samples[t] * watch->samples[t - FIRST_LAG - lag];
            sum += product, squares += product * product;
        }
        watch->correlations[lag] = sum;
        watch->variance += squares;
    }
}

/* True without evidence too: learning can wait for a span, and what hum teaches stays. */
static int may_be_periodic(const pause_watch *watch)
{
    double squares = 0;
    for (int lag = 0; lag < LAGS; lag++)
        squares += watch->correlations[lag] * watch->correlations[lag];
    return squares >= SIGNIFICANT * watch->variance;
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
    if (loudest < ceiling) add_correlations(watch);
    watch->ceiling = may_be_periodic(watch) ? ceiling : 0;
    watch->loudest = 0;
}

INLINE int is_paused(const pause_watch *watch)
{
    return watch->level < watch->ceiling && watch->loudest < watch->ceiling;
}

/* Takes in the last sample of the stream's block number `block`, and its |x|^2. */
INLINE void watch_pauses(pause_watch *watch, size_t block, double sample, double energy,
                         double peak_energy, ptrdiff_t taps)
{
    watch->samples[block % SPAN] = sample;
    if (energy > watch->loudest) watch->loudest = energy;
    if (UNLIKELY(block % SPAN == SPAN - 1)) close_span(watch, peak_energy, taps);
}

#endif
