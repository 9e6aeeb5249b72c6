/* Two tests of whether the noise has a steady conditional quantile. Neither is fooled by noise of
 * changing scale or odd shape, which only makes the estimator's predictions wrong. */
#include "self_tuning/curve.h"
#include "self_tuning/kernels.h"

/* What each memory keeps of itself every four steps. */
static const double FADING[MEMORIES] = {1 - 1.0 / 2, 1 - 1.0 / 8, 1 - 1.0 / 32, 1 - 1.0 / 256};

/* Fast: each residual against the one before, less their recent mean, which a poor prediction
 * would add to both. */
INLINE void note_neighbours(neighbour_sums *sums, double residual)
{
    double before = sums->previous - sums->mean, product = residual * before;
    sums->products += product;
    sums->squares += before * before;
    sums->outcomes += product * product;
    sums->four += sums->previous = residual;
}

/* Slow: a lasting excess of ones, or of zeros. At first it is measured against the predictions.
 * Later on, a small misfit of those would add up to an alarm, so only what no steady noise can do
 * counts: too many ones at the lower probe, or too many zeros at the upper. */
INLINE void note_four(steadiness *sums, int trusting)
{
    double four = sums->fast.four, bits = trusting ? 4 : 2;
    double excess[] = {trusting ? four : sums->surplus[0], trusting ? -four : -sums->surplus[1]};
    sums->fast.mean += (four / 4 - sums->fast.mean) * (1.0 / 6);
    sums->fast.four = sums->surplus[0] = sums->surplus[1] = 0;
    for (int j = 0; j < MEMORIES; j += WIDTH) {
        vdouble product = {0}, square = {0};
        for (int side = 0; side < 2; side++) {
            vdouble memory = vload(sums->memory[side] + j), stake = vmax(memory, vsplat(0));
            product += stake * excess[side];
            square += stake * stake;
            vstore(sums->memory[side] + j, vmax(memory * vload(FADING + j) + excess[side], vsplat(P(30,-1))));
        }
        vstore(sums->products + j, vload(sums->products + j) + product);
        vstore(sums->squares + j, vload(sums->squares + j) + bits * square);
        vstore(sums->outcomes + j, vload(sums->outcomes + j) + product * product);
    }
}

/* `surplus` is bit − target, and `residual` bit − prediction. */
INLINE void note_step(steadiness *sums, int64_t count, int side, double surplus, double residual,
                      int in_opening)
{
    note_neighbours(&sums->fast, residual);
    sums->surplus[side] += surplus;
    if ((count & 3) == 3) note_four(sums, in_opening || count < P(35, 400));
}

/* Normalised by the mean of the expected and the observed variance, which tames rare answers. */
INLINE double standard_score(double products, double expected, double observed)
{
    return products / sqrt((expected + observed) / 2 + 0.25);
}

static double unsteadiness(const steadiness *sums, double target)
{
    double variance = target * (1 - target);
    const neighbour_sums *fast = &sums->fast;
    double score = P(31,1)*fabs(standard_score(fast->products, variance * fast->squares, fast->outcomes));
    for (int j = 0; j < MEMORIES; j++)
        score = at_least(score, P(32, 1.3) * standard_score(sums->products[j], variance * sums->squares[j],
                                               sums->outcomes[j]));
    return score;
}
