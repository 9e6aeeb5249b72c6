/* Within a block the weights are w + sum of gain[j] * x[j] over the samples j so far. So the error
 * of sample i is that under w, less the sum of gain[j] * (x[j] . x[i]). One correlation and one
 * convolution then serve the whole block, and only a small triangle is left to do in turn. */
#include "adaptive/kernels.h"
#include "sliding.h"

#define EACH_VECTOR(at) for (int at = 0; at < BLOCK; at += WIDTH)
/* Keeps the compiler from moving loads and stores across it. */
#define IN_ORDER() __asm__("" ::: "memory")

/* The automatic regularisation; docs/linear.md gives the formula. */
#define PEAK_SHARE 0.01
#define ERROR_WEIGHT 5.0
#define GAIN_HEADROOM 2.5
#define LEAST_COHERENCE 0.3
/* A stable LMS keeps e^2 below a few times the energy that it has been given. */
#define DIVERGED 1e4

INLINE double fused(double a, double b, double c)
{
#if defined BINID_AVX2 || defined __aarch64__
    return fma(a, b, c);
#else
    return a * b + c;
#endif
}

/* Now and then: sheds the rounding of the sliding sums, and weighs the evidence for the path. */
static void review(const filter_settings *settings, filter_memory *memory, const double *weights,
                   const double *u)
{
    vdouble sums[BLOCK / WIDTH] = {0}, length = {0};
    for (ptrdiff_t t = -settings->taps; t < 0; t++)
        EACH_VECTOR(at)
            sums[at / WIDTH] =
                vfma(vsplat(u[t]), vload(u + t - (BLOCK - 1) + at), sums[at / WIDTH]);
    EACH_VECTOR(at) vstore(memory->correlations + at, sums[at / WIDTH]);

    /* Weights that merely follow noise do not predict it. If these do predict y, their best
     * multiple tells how strong the path is. */
    double multiple = memory->y_prediction / memory->prediction_prediction;
    if (multiple > 0 && multiple * memory->y_prediction > LEAST_COHERENCE * memory->y_y) {
        for (ptrdiff_t j = 0; j < settings->padded; j += WIDTH)
            length = vfma(vload(weights + j), vload(weights + j), length);
        memory->path_gain = fmax(1, GAIN_HEADROOM * multiple * multiple * vsum(length));
    }
    memory->y_y = memory->y_prediction = memory->prediction_prediction = 0;
    if (memory->error_power < 1e-250) memory->error_power = 0; /* before it turns subnormal */
}

/* products[i] = the correlations of sample i. Each follows from the last as the window slides. */
INLINE void slide_correlations(filter_memory *memory, const double *u, ptrdiff_t taps,
                               double products[BLOCK][BLOCK], double *energies)
{
    vdouble sums[BLOCK / WIDTH];
    EACH_VECTOR(at) sums[at / WIDTH] = vload(memory->correlations + at);
#pragma GCC unroll 1
    for (int i = 0; i < BLOCK; i++) {
        const double *entering = u + i, *leaving = u + i - taps;
        FORGET(entering);
        FORGET(leaving);
        EACH_VECTOR(at) {
            vdouble change = vfma(vsplat(-*leaving), vload(leaving - (BLOCK - 1) + at),
                                  *entering * vload(entering - (BLOCK - 1) + at));
            vstore(products[i] + at, sums[at / WIDTH] += change);
        }
        energies[i] = sums[BLOCK / WIDTH - 1][WIDTH - 1];
    }
    EACH_VECTOR(at) vstore(memory->correlations + at, sums[at / WIDTH]);
}

/* What each error is multiplied by to give its gain. */
INLINE void step_sizes(const filter_settings *settings, filter_memory *memory,
                       const double *energies, const double *misses, const double *adapt,
                       double *sizes)
{
    int automatic = settings->rule == RULE_AUTOMATIC_NLMS;
    /* Even a fixed regularisation must exceed the rounding of the sliding sums. */
    double share = automatic ? PEAK_SHARE : 1e-12;
    double weight = automatic ? ERROR_WEIGHT * settings->taps / memory->path_gain : 0;
    double floor = settings->regularization + weight * memory->error_power + 1e-290;
    EACH_VECTOR(at) {
        vdouble energy = vload(energies + at), peak = vsplat(memory->peak_energy);
        if (UNLIKELY(vbits(energy > peak)))
            EACH_LANE(lane) {
                if (energy[lane] > memory->peak_energy) memory->peak_energy = energy[lane];
                peak[lane] = memory->peak_energy;
            }
        vdouble size = settings->step * vload(adapt + at), miss = vload(misses + at);
        if (settings->rule != RULE_LMS)
            size /= energy + share * peak + (floor + weight * miss * miss);
        vstore(sizes + at, size);
    }
}

/* From the errors under w to the true ones. Column by column, so that only one step lies between an
 * error and the next. */
INLINE void solve_triangle(double products[BLOCK][BLOCK], const double *sizes, double *errors,
                           double *gains)
{
    double left[BLOCK];
    IN_ORDER();
    UNROLLED for (int i = 0; i < BLOCK; i++)
        left[i] = errors[i];
    UNROLLED for (int i = 0; i < BLOCK; i++) {
        double gain = sizes[i] * left[i];
        UNROLLED for (int j = i + 1; j < BLOCK; j++)
            left[j] = fused(-gain, products[j][BLOCK - 1 - j + i], left[j]);
        errors[i] = left[i], gains[i] = gain;
        IN_ORDER();
    }
}

/* Updates the running sums with one block, and returns its sum of e^2. */
INLINE double take_note(const filter_settings *settings, filter_memory *memory, const double *y,
                        const double *errors)
{
    vdouble squares = {0}, y_squares = {0}, y_y = {0}, y_prediction = {0}, predicted = {0};
    EACH_VECTOR(at) {
        squares = vfma(vload(errors + at), vload(errors + at), squares);
        y_squares = vfma(vload(y + at), vload(y + at), y_squares);
    }
    /* Differences keep offsets and slow drifts from passing for coherence. */
    for (int at = 0; at < BLOCK; at += 2 * WIDTH) {
        vdouble target, error;
        EACH_LANE(lane) {
            target[lane] = y[at + 2 * lane + 1] - y[at + 2 * lane];
            error[lane] = errors[at + 2 * lane + 1] - errors[at + 2 * lane];
        }
        y_y = vfma(target, target, y_y);
        y_prediction = vfma(target, target - error, y_prediction);
        predicted = vfma(target - error, target - error, predicted);
    }
    memory->y_y += vsum(y_y);
    memory->y_prediction += vsum(y_prediction);
    memory->prediction_prediction += vsum(predicted);
    memory->y_energy += vsum(y_squares);
    double sum = vsum(squares), rate = 1.0 / (settings->padded + BLOCK);
    memory->error_power += rate * (sum - BLOCK * memory->error_power);
    return sum;
}

static ptrdiff_t run(const filter_settings *given, filter_memory *memory, double *weights,
                     ptrdiff_t done, ptrdiff_t blocks, int last_count, const double *u,
                     const double *y, const double *adapt, double *errors)
{
    const filter_settings settings = *given;
    const ptrdiff_t padded = settings.padded, period = padded < 128 ? 16 : padded / 8;
    ptrdiff_t until_review = (period - done % period) % period;
    for (ptrdiff_t block = 0; block < blocks; block++) {
        if (until_review-- == 0) {
            review(&settings, memory, weights, u);
            until_review = period - 1;
        }
        const double *oldest = u - (padded - 1);
        double products[BLOCK][BLOCK], energies[BLOCK], sizes[BLOCK], gains[BLOCK];
        double predictions[BLOCK] = {0};
        slide_correlations(memory, u, settings.taps, products, energies);
        for (int i = 0; i < BLOCK; i += SHIFTS)
            slide_dot(1, oldest + i, padded, weights, predictions + i);
        EACH_VECTOR(at) vstore(errors + at, vload(y + at) - vload(predictions + at));
        step_sizes(&settings, memory, energies, errors, adapt, sizes);
        solve_triangle(products, sizes, errors, gains);
        ptrdiff_t j = 0;
        for (; j + 8 * WIDTH <= padded; j += 8 * WIDTH)
            slide_combine(1, 8, oldest + j, BLOCK, gains, weights + j);
        if (j < padded) slide_combine(1, 4, oldest + j, BLOCK, gains, weights + j);
        for (j = 0; j < padded - settings.taps; j++) weights[j] = 0;

        double squares = take_note(&settings, memory, y, errors), limit = INFINITY;
        if (settings.rule == RULE_LMS && settings.step * memory->peak_energy > 2)
            limit =
                DIVERGED * (memory->y_energy + memory->peak_energy * memory->start_energy) + 1e-290;
        if (UNLIKELY(!(squares < limit)))
            for (int i = 0; i < (block == blocks - 1 ? last_count : BLOCK); i++)
                if (!(errors[i] * errors[i] < limit)) return block * BLOCK + i;
        u += BLOCK, y += BLOCK, adapt += BLOCK, errors += BLOCK;
    }
    return -1;
}

const adaptive_kernels KERNEL_TABLE(adaptive) = {run};
