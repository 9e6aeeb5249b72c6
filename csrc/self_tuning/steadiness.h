/* Tests of whether the noise has a steady conditional quantile, fed four steps at a time. A
 * change of the noise's scale moves the residuals of the two random sides apart, so it shows in
 * neither. */
#include "bank/curve.h"
#include "self_tuning/kernels.h"
#include "special.h"

/* What each memory keeps of itself every four steps. */
static const double FADING[] = {1 - 1.0 / 2, 1 - 1.0 / 8, 1 - 1.0 / 32, 1 - 1.0 / 256};

/* The mean residual forgets a sixth every four steps, so it varies as a mean of 4 (2 × 6 − 1). */
enum { MEAN_FOURS = 6, MEAN_STEPS = 4 * (2 * MEAN_FOURS - 1) };

/* What the slow test may take as evidence. */
typedef enum { NOTHING, PREDICTIONS, WRONG_SIDE } slow_evidence;

/* The nats by which a share of ones refutes `target`, negative if the share is below it. */
static double evidence(tally seen, double target)
{
    if (!seen.trials) return 0;
    double zeros = seen.trials - seen.ones;
    vdouble ratios = vsplat(1);
    ratios[0] = at_least(seen.ones, 1e-9) / (seen.trials * target);
    ratios[1] = at_least(zeros, 1e-9) / (seen.trials * (1 - target));
    vdouble logs = vlog(ratios);
    return copysign(seen.ones * logs[0] + zeros * logs[1], ratios[0] - 1);
}

INLINE double streak_evidence(double streak, double target)
{
    return fabs(evidence((tally){fabs(streak), at_least(streak, 0)}, target));
}

INLINE void add_bet(score_sums *sums, int j, vdouble product, vdouble stake_squared)
{
    vstore(sums->products + j, vload(sums->products + j) + product);
    vstore(sums->expected + j, vload(sums->expected + j) + stake_squared);
    vstore(sums->observed + j, vload(sums->observed + j) + product * product);
}

/* Fast: each residual against the one before, less their recent mean, which a poor prediction
 * would add to both.
 *
 * Slow: a lasting excess of ones, or of zeros. At first it is measured against the
 * predictions. Over a long run a small misfit of those would add up to an alarm, so then only what
 * no steady noise can do counts: too many ones at the lower probe, or too few at the upper. */
INLINE void note_four(steadiness *sums, const four_steps *steps, double target, slow_evidence kind)
{
    const double *residual = steps->residual;
    double four = (residual[0] + residual[1]) + (residual[2] + residual[3]), excess[2] = {0, 0};
    if (kind == WRONG_SIDE) {
        excess[0] = steps->seen[0].ones - target * steps->seen[0].trials;
        excess[1] = target * steps->seen[1].trials - steps->seen[1].ones;
    } else if (kind == PREDICTIONS) {
        excess[0] = four, excess[1] = -four;
    }
#pragma GCC unroll 2
    for (int j = 0; j < 4; j += WIDTH) {
        vdouble now = vload(residual + j), product = {0}, square = {0};
        vdouble earlier = j ? vload(residual + j - WIDTH) : vsplat(sums->last);
        vdouble before = vshift_in(earlier, now, WIDTH - 1) - sums->mean;
        add_bet(&sums->fast, j, now * before, before * before);

        for (int side = 0; side < 2; side++) {
            vdouble memory = vload(sums->memory[side] + j), stake = vmax(memory, vsplat(0));
            product += stake * excess[side];
            square += stake * stake;
            memory = memory * vload(FADING + j) + excess[side];
            vstore(sums->memory[side] + j, vmax(memory, vsplat(-1)));
        }
        if (kind == PREDICTIONS) add_bet(&sums->early, j, product, 4 * square);
        if (kind == WRONG_SIDE) add_bet(&sums->late, j, product, 2 * square);
    }
    sums->last = residual[3];
    sums->mean += (four / 4 - sums->mean) * (1.0 / MEAN_FOURS);
}

INLINE void note_step(steadiness *sums, int64_t count, int side, int bit, double predicted,
                      double target, slow_evidence kind)
{
    sums->pending.residual[count & 3] = bit - predicted;
    add_to(sums->pending.seen + side, (tally){1, bit});
    if ((count & 3) != 3) return;
    note_four(sums, &sums->pending, target, kind);
    sums->pending = (four_steps){0};
}

/* Normalised by the mean of the expected and the observed variance, which tames rare answers. */
static double standard_score(const score_sums *sums, int first, int last, double variance)
{
    double products = 0, spread = 0.25;
    for (int j = first; j <= last; j++) {
        products += sums->products[j];
        spread += (variance * sums->expected[j] + sums->observed[j]) / 2;
    }
    return products / sqrt(spread);
}

static double fast_score(const steadiness *sums, double target)
{
    return standard_score(&sums->fast, 0, 3, target * (1 - target));
}

/* The largest standard score. Following the bits makes residuals anticorrelated, so only the fast
 * test counts with that sign, and for one less. */
static double unsteadiness(const steadiness *sums, double target)
{
    double variance = target * (1 - target), score = fast_score(sums, target);
    score = at_least(score, -score - 1);
    for (int j = 0; j < 4; j++) {
        score = at_least(score, standard_score(&sums->early, j, j, variance));
        score = at_least(score, standard_score(&sums->late, j, j, variance));
    }
    return score;
}

/* The scores of rare answers have heavier tails, so their limit is higher, by up to 1. */
INLINE double score_limit(double target) { return UNSTEADY_SCORE + 1 - 4 * target * (1 - target); }

/* The nats against the latest predictions alone. Sums over the whole run drown a late change. */
static double recent_evidence(const steadiness *sums, double target)
{
    double ones = MEAN_STEPS * between(target + sums->mean, 0, 1);
    return fabs(evidence((tally){MEAN_STEPS, ones}, target));
}

/* What a correlation too weak to be proven multiplies the variance by, if it fades as in AR(1). */
static double variance_inflation(const steadiness *sums)
{
    double products = 0, squares = 1;
    for (int j = 0; j < 4; j++)
        products += sums->fast.products[j], squares += sums->fast.expected[j];
    double correlation = between(products / squares, 0, 0.5);
    return (1 + correlation) / (1 - correlation);
}
