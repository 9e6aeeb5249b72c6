/* Tests of whether the noise has a steady conditional quantile, fed a few steps at a time. A
 * change of the noise's scale moves the residuals of the two random sides apart, so it shows in
 * neither. */
#include "opening/curve.h"
#include "self_tuning/kernels.h"
#include "special.h"

/* What each memory keeps of itself every four steps. */
static const double FADING[] = {1 - 1.0 / 2, 1 - 1.0 / 8, 1 - 1.0 / 32, 1 - 1.0 / 256};

/* The mean residual forgets a sixth every four steps, so it varies as a mean of 4 (2 × 6 − 1). */
enum { MEAN_FOURS = 6, MEAN_STEPS = 4 * (2 * MEAN_FOURS - 1) };

/* Steps that the late test takes together: more is faster, and blind to quicker hum. */
enum { SPAN = 16 };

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

INLINE void add_bet(score_sums *sums, int j, vdouble product, vdouble expected, vdouble observed)
{
    vstore(sums->products + j, vload(sums->products + j) + product);
    vstore(sums->expected + j, vload(sums->expected + j) + expected);
    vstore(sums->observed + j, vload(sums->observed + j) + observed);
}

/* The slow test: an excess of ones, or of zeros, over some `fours`, against its own past. Returns
 * the stakes of the four memories from j on, which the excess then joins. */
INLINE vdouble stake_on(steadiness *sums, int side, int j, double excess, int fours)
{
    vdouble fading = vload(FADING + j), memory = vload(sums->memory[side] + j);
    for (; fours > 1; fours /= 2) fading *= fading;
    vstore(sums->memory[side] + j, vmax(memory * fading + excess, vsplat(-1)));
    return vmax(memory, vsplat(0));
}

/* At first the excess is measured against the predictions. */
INLINE void note_early(steadiness *sums, double excess)
{
    for (int j = 0; j < 4; j += WIDTH) {
        vdouble up = stake_on(sums, 0, j, excess, 1), down = stake_on(sums, 1, j, -excess, 1);
        vdouble product = (up - down) * excess;
        add_bet(&sums->early, j, product, 4 * (up * up + down * down), product * product);
    }
}

/* The fast test's state while it runs, in a form that stays in registers. */
typedef double four __attribute__((vector_size(32), aligned(8), may_alias));
typedef struct {
    four latest, mean, products, expected, observed;
} fast_test;

INLINE fast_test resume(const steadiness *sums)
{
    const four *sum = (const four *)&sums->fast;
    return (fast_test){sums->last - (four){0}, sums->mean - (four){0}, sum[0], sum[1], sum[2]};
}

INLINE void put_away(steadiness *sums, const fast_test *test)
{
    four *sum = (four *)&sums->fast;
    sums->last = test->latest[3], sums->mean = test->mean[0];
    sum[0] = test->products, sum[1] = test->expected, sum[2] = test->observed;
}

/* The fast test: each residual against the one before, less their recent mean, which a poor
 * prediction would add to both. */
INLINE void note_four(steadiness *sums, fast_test *test, const double residual[4],
                      slow_evidence kind)
{
    four now = *(const four *)residual;
    four before = SHUFFLE(test->latest, now, 3, 4, 5, 6) - test->mean, product = now * before;
    test->products += product, test->expected += before * before;
    test->observed += product * product;
    four pairs = now + SHUFFLE(now, now, 2, 3, 0, 1),
         total = pairs + SHUFFLE(pairs, pairs, 1, 0, 3, 2);
    test->latest = now;
    test->mean = test->mean * (1 - 1.0 / MEAN_FOURS) + total * (0.25 / MEAN_FOURS);
    if (kind == PREDICTIONS) note_early(sums, total[0]);
}

/* Over a long run a small misfit of those would add up to an alarm, so then only what no steady
 * noise can do counts: too many ones at the lower probe, or too few at the upper. */
INLINE void note_span(steadiness *sums, const tally *seen, double target)
{
    double excess[2], squares[2];
    for (int side = 0; side < 2; side++) {
        excess[side] = (side ? -1 : 1) * (seen[side].ones - target * seen[side].trials);
        squares[side] = (1 - 2 * target) * seen[side].ones + target * target * seen[side].trials;
    }
    for (int j = 0; j < 4; j += WIDTH) {
        vdouble up = stake_on(sums, 0, j, excess[0], SPAN / 4);
        vdouble down = stake_on(sums, 1, j, excess[1], SPAN / 4);
        add_bet(&sums->late, j, up * excess[0] + down * excess[1],
                SPAN / 2 * (up * up + down * down),
                up * up * squares[0] + down * down * squares[1]);
    }
    sums->seen[0] = sums->seen[1] = (tally){0, 0};
}

INLINE void note_step(steadiness *sums, int64_t count, int side, int bit, double predicted,
                      double target, slow_evidence kind)
{
    sums->residual[count & 3] = bit - predicted;
    if (kind == WRONG_SIDE) add_to(sums->seen + side, (tally){1, bit});
    if ((count + 1) & 3) return;
    fast_test test = resume(sums);
    note_four(sums, &test, sums->residual, kind);
    put_away(sums, &test);
    memset(sums->residual, 0, sizeof sums->residual);
    if (kind == WRONG_SIDE && (count + 1) % SPAN == 0) note_span(sums, sums->seen, target);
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
