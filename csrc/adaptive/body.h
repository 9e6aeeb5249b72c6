/* Within a block the weights are w + sum of gain[j] * x[j] over the samples j so far. So the error
 * of sample i is that under w, less the sum of gain[j] * (x[j] . x[i]). One correlation and one
 * convolution then serve the whole block, and only a small triangle is left to do in turn. */
#include "adaptive/halved.h"
#include "adaptive/pauses.h"

#define EACH_VECTOR(at) for (int at = 0; at < BLOCK; at += WIDTH)

/* The automatic regularisation; docs/linear.md gives the formula. */
#define ERROR_WEIGHT 5.0
#define GAIN_HEADROOM 2.5
#define LEAST_COHERENCE 0.3
/* A stable LMS keeps e^2 below a few times the energy that it has been given. */
#define DIVERGED 1e4

INLINE double fused(double a, double b, double c)
{
#ifdef HAS_FMA
    return fma(a, b, c);
#else
    return a * b + c;
#endif
}

/* Sums the correlations of sample -1 anew, which sheds the rounding of the sliding sums. */
static void correlate_afresh(ptrdiff_t taps, const double *u, double *correlations)
{
    vdouble sums[BLOCK / WIDTH] = {0};
    for (ptrdiff_t t = -taps; t < 0; t++)
        EACH_VECTOR(at)
            sums[at / WIDTH] =
                vfma(vsplat(u[t]), vload(u + t - (BLOCK - 1) + at), sums[at / WIDTH]);
    EACH_VECTOR(at) vstore(correlations + at, sums[at / WIDTH]);
}

/* Weighs the evidence for the path. */
static void review(const filter_settings *settings, filter_memory *memory, const double *weights,
                   int paused)
{
    /* Weights that merely follow noise do not predict it. If these do predict y, their best
     * multiple tells how strong the path is. */
    double multiple = memory->y_prediction / memory->prediction_prediction;
    double explained = paused ? 0 : multiple * memory->y_prediction;
    if (multiple > 0 && explained > LEAST_COHERENCE * memory->y_y) {
        vdouble length = {0};
        for (ptrdiff_t j = 0; j < settings->padded; j += WIDTH)
            length = vfma(vload(weights + j), vload(weights + j), length);
        memory->path_gain = fmax(1, GAIN_HEADROOM * multiple * multiple * vsum(length));
    }
    memory->y_y = memory->y_prediction = memory->prediction_prediction = 0;
    if (memory->error_power < 1e-250) memory->error_power = 0; /* before it turns subnormal */
}

/* The correlations of each sample of a block. Only those with rows of the same block are set,
 * and the last of each is its energy. */
typedef struct {
    double products[BLOCK][BLOCK];
} __attribute__((aligned(64))) block_rows;

INLINE vdouble energies(const block_rows *rows, int at)
{
    vdouble energy;
    EACH_LANE(lane) energy[lane] = rows->products[at + lane][BLOCK - 1];
    return energy;
}

/* Moves `sums` on to the correlations of sample i, as the window slides. */
INLINE void slide_to(int i, vdouble *sums, const double *u, ptrdiff_t taps, block_rows *rows)
{
    const double *entering = u, *leaving = u - taps;
    FORGET(entering);
    FORGET(leaving);
    vdouble newest = vsplat(entering[i]), oldest = vsplat(leaving[i]);
    EACH_VECTOR(at) {
        vdouble change = vfma(newest, vload(entering + i - (BLOCK - 1) + at),
                              -(oldest * vload(leaving + i - (BLOCK - 1) + at)));
        sums[at / WIDTH] += change;
        if (at + WIDTH > BLOCK - 1 - i) vstore(rows->products[i] + at, sums[at / WIDTH]);
    }
}

/* What each error is multiplied by to give its gain. */
INLINE void step_sizes(const filter_settings *settings, filter_memory *memory,
                       const block_rows *rows, const double *misses, const double *adapt,
                       double ceiling, double *sizes)
{
    int automatic = settings->rule == RULE_AUTOMATIC_NLMS;
    /* Even a fixed regularisation must exceed the rounding of the sliding sums. */
    double share = automatic ? QUIET_SHARE : 1e-12;
    double weight = automatic ? ERROR_WEIGHT * settings->taps / memory->path_gain : 0;
    double floor = settings->regularization + weight * memory->error_power + 1e-290;
    EACH_VECTOR(at) {
        vdouble energy = energies(rows, at), peak = vsplat(memory->peak_energy);
        if (UNLIKELY(vbits(energy > peak)))
            EACH_LANE(lane) {
                if (energy[lane] > memory->peak_energy) memory->peak_energy = energy[lane];
                peak[lane] = memory->peak_energy;
            }
        vdouble size = settings->step * vload(adapt + at), miss = vload(misses + at);
        if (settings->rule != RULE_LMS)
            size /= vfma(weight * miss, miss, vfma(vsplat(share), peak, energy + floor));
        if (UNLIKELY(ceiling > 0)) size = vwhere(~(energy < ceiling), size);
        vstore(sizes + at, size);
    }
}

/* From the errors under w to the true ones. Column by column, so that only one step lies between an
 * error and the next, and in parts that fit the registers. The waits for those steps are filled
 * with the rows of the `next` block, whose input is `ahead`. */
INLINE void solve_triangle(const block_rows *rows, const double *sizes, double *errors,
                           block_gains *gains, const double *ahead, ptrdiff_t taps,
                           block_rows *next)
{
    enum { PART = 8 };
    vdouble sums[BLOCK / WIDTH];
    EACH_VECTOR(at) sums[at / WIDTH] = vload(rows->products[BLOCK - 1] + at);
    UNROLLED_FOR(int first = 0; first < BLOCK; first += PART) {
        double left[PART];
        IN_ORDER();
        UNROLLED_FOR(int j = 0; j < PART; j++) left[j] = errors[first + j];
        UNROLLED_FOR(int i = 0; i < first + PART; i++) {
            double gain = i < first ? get_gain(gains, i) : sizes[i] * left[i - first];
            UNROLLED_FOR(int j = first; j < first + PART; j++)
                if (j > i)
                    left[j - first] =
                        fused(-gain, rows->products[j][BLOCK - 1 - j + i], left[j - first]);
            if (i >= first) {
                errors[i] = left[i - first];
                set_gain(gains, i, gain);
                slide_to(i, sums, ahead, taps, next);
            }
            IN_ORDER();
        }
    }
}

/* x[1] - x[0], x[3] - x[2], ... of a pair of vectors, in the order that takes fewest shuffles. */
INLINE vdouble differences(const double *x)
{
    vdouble a = vload_once(x), b = vload_once(x + WIDTH);
    return valternate(1, a, b) - valternate(0, a, b);
}

/* Updates the running sums with one block, and returns its sum of e^2. */
INLINE double take_note(const filter_settings *settings, filter_memory *memory, const double *y,
                        const double *errors)
{
    enum { SQUARES, Y_Y, Y_PREDICTION, PREDICTED, SUMS };
    vdouble sums[SUMS + WIDTH] = {0};
    EACH_VECTOR(at) sums[SQUARES] = vfma(vload(errors + at), vload(errors + at), sums[SQUARES]);
    /* Differences keep offsets and slow drifts from passing for coherence. */
    for (int at = 0; at < BLOCK; at += PAIR) {
        vdouble target = differences(y + at), prediction = target - differences(errors + at);
        sums[Y_Y] = vfma(target, target, sums[Y_Y]);
        sums[Y_PREDICTION] = vfma(target, prediction, sums[Y_PREDICTION]);
        sums[PREDICTED] = vfma(prediction, prediction, sums[PREDICTED]);
    }
    double totals[SUMS + WIDTH], rate = 1.0 / (settings->padded + BLOCK);
    for (int i = 0; i < SUMS; i += WIDTH) vstore(totals + i, vsums(sums + i));
    memory->y_y += totals[Y_Y];
    memory->y_prediction += totals[Y_PREDICTION];
    memory->prediction_prediction += totals[PREDICTED];
    memory->error_power += rate * (totals[SQUARES] - BLOCK * memory->error_power);
    return totals[SQUARES];
}

/* The e^2 from which LMS counts as diverged, after a block with these targets. */
INLINE double divergence_limit(const filter_settings *settings, filter_memory *memory,
                               const double *y)
{
    vdouble squares = {0};
    EACH_VECTOR(at) squares = vfma(vload(y + at), vload(y + at), squares);
    memory->y_energy += vsum(squares);
    if (!(settings->step * memory->peak_energy > 2)) return INFINITY;
    return DIVERGED * (memory->y_energy + memory->peak_energy * memory->start_energy) + 1e-290;
}

/* The first sample whose update overflows, or BLOCK. Only a later block's errors would show it. */
static int first_overflow(const block_rows *rows, const double *sizes, const double *errors)
{
    EACH_VECTOR(at) {
        vdouble length = vsqrt(vabs(energies(rows, at)));
        int wild = vbits(~(vabs(vload(sizes + at) * vload(errors + at)) * length < 1e300));
        if (wild) return at + __builtin_ctz(wild);
    }
    return BLOCK;
}

static ptrdiff_t run(const filter_settings *given, filter_memory *memory, pause_watch *pauses,
                     double *weights, int learn, const filter_blocks *samples)
{
    const filter_settings settings = *given;
    const ptrdiff_t padded = settings.padded, period = padded < 128 ? 16 : padded / 8;
    const ptrdiff_t done = samples->done, blocks = (samples->count + BLOCK - 1) / BLOCK;
    const double *u = samples->u, *y = samples->y, *adapt = samples->adapt;
    double *errors = samples->errors, *drops = samples->drops;
    ptrdiff_t until_review = (period - done % period) % period;
    if (blocks == 0) return -1;
    for (ptrdiff_t t = 0; t < padded - 1 + blocks * BLOCK - WIDTH; t++)
        drops[t] = u[t - (padded - 1)] - u[t - (padded - 1) + WIDTH];
    block_rows both[2];
    for (ptrdiff_t block = 0; block < blocks; block++) {
        block_rows *rows = both + (block & 1), *next = both + (~block & 1);
        int afresh = 0;
        if (until_review-- == 0) {
            review(&settings, memory, weights, is_paused(pauses));
            until_review = period - 1;
            /* The rounding of the sliding sums shows soonest beside a fixed regularisation. */
            afresh = settings.rule == RULE_FIXED_NLMS || (done + block) / period % 16 == 0;
        }
        if (afresh) correlate_afresh(settings.taps, u, memory->correlations);
        if (afresh || block == 0) {
            vdouble sums[BLOCK / WIDTH];
            EACH_VECTOR(at) sums[at / WIDTH] = vload(memory->correlations + at);
            for (int i = 0; i < BLOCK; i++) slide_to(i, sums, u, settings.taps, rows);
        }
        if (block == blocks - 1)
            memcpy(memory->correlations, rows->products[BLOCK - 1], sizeof memory->correlations);
        const double *oldest = u - (padded - 1);
        for (int line = 0; line < 2; line++)
            __builtin_prefetch(
                (const void *)((uintptr_t)samples->upcoming + 64 * (2 * block + line)));
        double sizes[BLOCK];
        block_gains gains;
        find_misses(oldest, drops, padded, weights, y, errors);
        step_sizes(&settings, memory, rows, errors, adapt, pauses->ceiling, sizes);
        solve_triangle(rows, sizes, errors, &gains, block == blocks - 1 ? u : u + BLOCK,
                       settings.taps, next);
        if (learn) {
            move_weights(oldest, drops, padded, &gains, weights);
            for (ptrdiff_t j = 0; j < padded - settings.taps; j++) weights[j] = 0;
        }

        if (settings.rule == RULE_AUTOMATIC_NLMS && learn)
            watch_pauses(pauses, done + block, u[BLOCK - 1], rows->products[BLOCK - 1],
                         memory->peak_energy, settings.taps);
        double squares = take_note(&settings, memory, y, errors);
        double limit =
            settings.rule == RULE_LMS ? divergence_limit(&settings, memory, y) : INFINITY;
        if (UNLIKELY(!(squares < limit) || block == blocks - 1)) {
            int fault = first_overflow(rows, sizes, errors);
            if (!(squares < limit))
                for (int i = fault - 1; i >= 0; i--)
                    if (!(errors[i] * errors[i] < limit)) fault = i;
            if (fault < BLOCK && block * BLOCK + fault < samples->count)
                return block * BLOCK + fault;
        }
        u += BLOCK, drops += BLOCK, y += BLOCK, adapt += BLOCK, errors += BLOCK;
    }
    return -1;
}

const adaptive_kernels KERNEL_TABLE(adaptive) = {run};
