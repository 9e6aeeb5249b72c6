/* The default regularisation of NLMS. With s the recent mean of e^2,
 *
 *     delta = input_level^2 / |x|^2 * s / plausible_error.
 *
 * So the step shrinks when the input is quieter than its level, and when the error is larger than
 * wrong weights would plausibly make it. The levels and the plausible error are reviewed every
 * max(512, 2 taps) samples, and at first after 16, 32, 64, ... Delta is 0 for the first 32 samples.
 * The constants are round numbers; the report of bench/filters.py shows what a change of one does.
 */
#ifndef BINID_REGULARIZATION_H
#define BINID_REGULARIZATION_H

#include "adaptive/kernels.h"
#include "sliding.h"

/* The weight of the present e^2 in s. More parries clicks better, and slows learning. */
#define PRESENT_WEIGHT 0.125
/* The share of the echo and error that is plausible without evidence, and what a correlation of 1
 * between them adds. More follows a changed path sooner, and lets double talk disturb more. */
#define PLAUSIBLE_SHARE 0.2
#define EVIDENCE_WEIGHT 100.0
/* What the error counts for beside the echo. It lets weights grow from nothing, but in double talk
 * it is the near end's. */
#define ERROR_WEIGHT 0.5
/* A squared correlation is evidence as far as it exceeds this over the number of samples, which is
 * twice its mean by chance. */
#define CHANCE 4.0
/* How far a louder input moves the levels towards their present values. */
#define LOUD_RATE 0.5
/* A quieter one moves them by the evidence times the samples, as far as that exceeds SIGNIFICANT.
 * More keeps the weights better in a pause, and is slower to learn from input that has dropped for
 * good. */
#define SIGNIFICANT 20.0
#define EVIDENCE_RATE (1.0 / 128)
#define MOST_RATE 0.9
/* An e^2 this far above y^2 and its peak is a burst. Less restarts weights that were of use. */
#define BURST 4.0
/* Only weights that leave more than this share of y^2 are restarted. */
#define DOUBTFUL 0.9
/* The peak of y^2 is forgotten at this share of the levels' rate. */
#define PEAK_FORGETTING 0.25

/* Ratios stop here, so that none is infinite when it meets a zero. */
#define LARGEST_RATIO 1e300

/* delta for samples with these |x|^2, which are positive, and these errors. */
INLINE vdouble regularization(const filter_memory *memory, vdouble energy, vdouble error)
{
    double per_error =
        memory->plausible_error > 0 ? memory->input_level / memory->plausible_error : 0;
    vdouble weight = vmin(per_error * (memory->input_level / energy), vsplat(LARGEST_RATIO));
    return weight * vfma(PRESENT_WEIGHT * error, error, vsplat(memory->error_power));
}

/* x[1] - x[0], x[3] - x[2], ... of a pair of vectors, in the order that takes fewest shuffles. */
INLINE vdouble differences(const double *x)
{
    vdouble a = vload_once(x), b = vload_once(x + WIDTH);
    return valternate(1, a, b) - valternate(0, a, b);
}

/* Adds one block to the running sums, and returns its sum of e^2. */
INLINE double take_note(filter_memory *memory, const double *u, const double *y,
                        const double *errors)
{
    enum { INPUT, OUTPUT, ECHO, ERROR, ECHO_ECHO, ERROR_ERROR, ECHO_ERROR, SUMS = 8 };
    vdouble sums[SUMS] = {0};
    EACH_VECTOR(at) {
        vdouble input = vload(u + at), output = vload(y + at), error = vload(errors + at);
        sums[INPUT] = vfma(input, input, sums[INPUT]);
        sums[OUTPUT] = vfma(output, output, sums[OUTPUT]);
        sums[ECHO] = vfma(output - error, output - error, sums[ECHO]);
        sums[ERROR] = vfma(error, error, sums[ERROR]);
    }
    /* Differences keep offsets, hum and slow drifts from passing for evidence. */
    for (int at = 0; at < BLOCK; at += 2 * WIDTH) {
        vdouble error = differences(errors + at), echo = differences(y + at) - error;
        sums[ECHO_ECHO] = vfma(echo, echo, sums[ECHO_ECHO]);
        sums[ERROR_ERROR] = vfma(error, error, sums[ERROR_ERROR]);
        sums[ECHO_ERROR] = vfma(echo, error, sums[ECHO_ERROR]);
    }
    double totals[SUMS];
    for (int i = 0; i < SUMS; i += WIDTH) vstore(totals + i, vsums(sums + i));
    memory->samples += BLOCK;
    memory->input_sum += totals[INPUT];
    memory->echo_sum += totals[ECHO];
    memory->error_sum += totals[ERROR];
    memory->echo_echo += totals[ECHO_ECHO];
    memory->error_error += totals[ERROR_ERROR];
    memory->echo_error += totals[ECHO_ERROR];
    memory->error_power = (memory->error_power + totals[ERROR] / BLOCK) / 2;
    if (totals[OUTPUT] / BLOCK > memory->peak_output) memory->peak_output = totals[OUTPUT] / BLOCK;
    return totals[ERROR];
}

/* A rise counts only as far as the last period shared it, so that a click raises no level. */
static void follow(double *level, double *last, double present, double rate)
{
    *level = (1 - rate) * *level + rate * fmin(present, fmax(*level, *last));
    *last = present;
}

/* Closes a period. `filled` is the number of entries of x that the stream has reached. */
static void review(filter_memory *memory, ptrdiff_t filled)
{
    if (!(memory->samples > 0)) return;
    double input = memory->input_sum / memory->samples * filled;
    /* Noise does not correlate with the prediction, so an error that does is echo. If either is
     * constant this is NaN, which fmax takes for 0. */
    double squared_correlation =
        memory->echo_error / memory->echo_echo * (memory->echo_error / memory->error_error);
    double evidence = fmin(fmax(0, squared_correlation - CHANCE / memory->samples), 1);
    double rate = fmax(input > memory->input_level ? LOUD_RATE : 0,
                       fmin(EVIDENCE_RATE * (evidence * memory->samples - SIGNIFICANT), MOST_RATE));
    follow(&memory->input_level, &memory->last_input, input, rate);
    follow(&memory->echo_level, &memory->last_echo, memory->echo_sum / memory->samples, rate);
    memory->peak_output *= 1 - PEAK_FORGETTING * rate;
    double output = memory->echo_echo + 2 * memory->echo_error + memory->error_error;
    if (rate > 0) memory->in_doubt = memory->error_error > DOUBTFUL * output;
    memory->plausible_error =
        (PLAUSIBLE_SHARE + EVIDENCE_WEIGHT * evidence) *
        (memory->echo_level + ERROR_WEIGHT * memory->error_sum / memory->samples);
    memory->samples = memory->input_sum = memory->echo_sum = memory->error_sum = 0;
    memory->echo_echo = memory->error_error = memory->echo_error = 0;
}

/* Weights that were fitted to noise under a faint input are huge, and burst when it turns loud.
 * Returns the first sample of a block that shows this, or BLOCK. */
INLINE int first_burst(const filter_memory *memory, const double *y, const double *adapt,
                       const double *errors)
{
    if (!memory->in_doubt) return BLOCK;
    EACH_VECTOR(at) {
        vdouble output = vload(y + at), error = vload(errors + at);
        vdouble limit = BURST * vfma(output, output, vsplat(memory->peak_output));
        int bursts = vbits(vload(adapt + at) * error * error > limit);
        if (UNLIKELY(bursts)) return at + __builtin_ctz(bursts);
    }
    return BLOCK;
}

#endif
