/* Within a block the weights are w + sum of gain[j] * x[j] over the samples j so far. So the error
 * of sample i is that under w, less the sum of gain[j] * (x[j] . x[i]). One correlation and one
 * convolution then serve the whole block, and only a small triangle is left to do in turn. */
#include "adaptive/halved.h"
#include "adaptive/regularization.h"

/* A stable LMS keeps e^2 below a few times the energy that it has been given. */
#define DIVERGED 1e4
/* The rounding of the sliding sums stays below this share of the largest |x|^2. */
#define ROUNDING 1e-12
/* By default they are summed afresh once that has been this far above its level. */
#define STALE_PEAK 10.0
/* Keeps a silent stream from dividing by zero. */
#define TINY 1e-290
/* An update as long as this overflows in the next prediction. */
#define LONGEST_UPDATE 1e300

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

/* The first block from `block` on that starts a period: for a review of the default regularisation,
 * or else to sum the correlations afresh, which LMS seldom needs. A review takes two windows and
 * enough samples to judge a correlation, but the first ones come sooner. */
static ptrdiff_t next_period(const filter_settings *settings, ptrdiff_t block)
{
    enum { LEAST_BLOCKS = 16, LEAST_REVIEWED = 32, SELDOM = 16 };
    int automatic = settings->rule == RULE_AUTOMATIC_NLMS;
    ptrdiff_t least = automatic ? LEAST_REVIEWED : LEAST_BLOCKS;
    ptrdiff_t period = 2 * settings->padded / BLOCK;
    if (period < least) period = least;
    if (settings->rule == RULE_LMS) period *= SELDOM;
    if (automatic && block < period)
        for (ptrdiff_t early = 1; early < period; early *= 2)
            if (early >= block) return early;
    return (block + period - 1) / period * period;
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
                       double *sizes)
{
    EACH_VECTOR(at) {
        vdouble energy = energies(rows, at), peak = vsplat(memory->peak_energy);
        if (UNLIKELY(vbits(energy > peak)))
            EACH_LANE(lane) {
                if (energy[lane] > memory->peak_energy) memory->peak_energy = energy[lane];
                peak[lane] = memory->peak_energy;
            }
        vdouble size = settings->step * vload(adapt + at);
        energy = vfma(vsplat(ROUNDING), peak, energy + (settings->regularization + TINY));
        if (settings->rule == RULE_AUTOMATIC_NLMS)
            energy += regularization(memory, energy, vload(misses + at));
        if (settings->rule != RULE_LMS) size /= energy;
        vstore(sizes + at, size);
    }
}

/* From the errors under w to the true ones. Column by column, so that only one step lies between an
 * error and the next, and in halves that fit the registers. The waits for those steps are filled
 * with the rows of the `next` block, whose input is `ahead`. */
INLINE void solve_triangle(const block_rows *rows, const double *sizes, double *errors,
                           block_gains *gains, const double *ahead, ptrdiff_t taps,
                           block_rows *next)
{
    enum { HALF = BLOCK / 2 };
    vdouble sums[BLOCK / WIDTH];
    EACH_VECTOR(at) sums[at / WIDTH] = vload(rows->products[BLOCK - 1] + at);
    UNROLLED_FOR(int first = 0; first < BLOCK; first += HALF) {
        double left[HALF];
        IN_ORDER();
        UNROLLED_FOR(int j = 0; j < HALF; j++) left[j] = errors[first + j];
        UNROLLED_FOR(int i = 0; i < first + HALF; i++) {
            double gain = i < first ? get_gain(gains, i) : sizes[i] * left[i - first];
            UNROLLED_FOR(int j = first; j < first + HALF; j++)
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

INLINE double sum_of_squares(const double *x)
{
    vdouble squares = {0};
    EACH_VECTOR(at) squares = vfma(vload(x + at), vload(x + at), squares);
    return vsum(squares);
}

/* The e^2 from which LMS counts as diverged, after a block with these targets. */
INLINE double divergence_limit(const filter_settings *settings, filter_memory *memory,
                               const double *y)
{
    memory->y_energy += sum_of_squares(y);
    if (!(settings->step * memory->peak_energy > 2)) return INFINITY;
    return DIVERGED * (memory->y_energy + memory->peak_energy * memory->start_energy) + TINY;
}

/* The first sample whose update overflows, or BLOCK. Only a later block's errors would show it. */
static int first_overflow(const block_rows *rows, const double *sizes, const double *errors)
{
    EACH_VECTOR(at) {
        vdouble length = vsqrt(vabs(energies(rows, at)));
        int wild = vbits(~(vabs(vload(sizes + at) * vload(errors + at)) * length < LONGEST_UPDATE));
        if (wild) return at + __builtin_ctz(wild);
    }
    return BLOCK;
}

static ptrdiff_t run(const filter_settings *given, filter_memory *memory, double *weights,
                     int learn, const filter_blocks *samples)
{
    const filter_settings settings = *given;
    const ptrdiff_t padded = settings.padded;
    const int automatic = settings.rule == RULE_AUTOMATIC_NLMS;
    const ptrdiff_t done = samples->done, blocks = (samples->count + BLOCK - 1) / BLOCK;
    const double *u = samples->u, *y = samples->y, *adapt = samples->adapt;
    double *errors = samples->errors, *drops = samples->drops;
    ptrdiff_t period_start = next_period(&settings, done);
    if (blocks == 0) return -1;
    for (ptrdiff_t t = 0; t < padded - 1 + blocks * BLOCK - WIDTH; t++)
        drops[t] = u[t - (padded - 1)] - u[t - (padded - 1) + WIDTH];
    block_rows both[2];
    for (ptrdiff_t block = 0; block < blocks; block++) {
        block_rows *rows = both + (block & 1), *next = both + (~block & 1);
        int afresh = done + block == period_start;
        if (UNLIKELY(afresh)) {
            if (automatic) {
                review(memory, fmin(settings.taps, (double)period_start * BLOCK));
                afresh = memory->peak_energy > STALE_PEAK * memory->input_level;
            }
            if (afresh) correlate_afresh(settings.taps, u, memory->correlations);
            if (afresh && automatic) memory->peak_energy = memory->correlations[BLOCK - 1];
            period_start = next_period(&settings, period_start + 1);
        }
        if (afresh || block == 0) {
            vdouble sums[BLOCK / WIDTH];
            EACH_VECTOR(at) sums[at / WIDTH] = vload(memory->correlations + at);
            for (int i = 0; i < BLOCK; i++) slide_to(i, sums, u, settings.taps, rows);
        }
        if (block == blocks - 1)
            memcpy(memory->correlations, rows->products[BLOCK - 1], sizeof memory->correlations);
        const double *oldest = u - (padded - 1);
        double sizes[BLOCK];
        block_gains gains;
        find_misses(oldest, drops, padded, weights, y, errors);
        step_sizes(&settings, memory, rows, errors, adapt, sizes);
        solve_triangle(rows, sizes, errors, &gains, block == blocks - 1 ? u : u + BLOCK,
                       settings.taps, next);
        int burst = automatic ? first_burst(memory, y, adapt, errors) : BLOCK;
        if (UNLIKELY(burst < BLOCK)) {
            /* Start anew. The product keeps an error that is not finite in sight. */
            for (int i = burst; i < BLOCK; i++) errors[i] = y[i] + 0 * errors[i];
            if (learn) memset(weights, 0, padded * sizeof *weights);
        } else if (learn) {
            move_weights(oldest, drops, padded, &gains, weights);
            for (ptrdiff_t j = 0; j < padded - settings.taps; j++) weights[j] = 0;
        }

        double squares =
            automatic && learn ? take_note(memory, u, y, errors) : sum_of_squares(errors);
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
