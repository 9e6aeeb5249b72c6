/* A test for correlation in the residual bits, at five time scales. A change in the noise's scale
 * alone does not show in it, because it moves the residuals of the two random sides apart. */
#include "self_tuning/kernels.h"
#include "simd.h"

/* What each memory keeps of itself every four steps. */
static const double FADING[MEMORIES] = {1 - 1.0 / 2, 1 - 1.0 / 8, 1 - 1.0 / 40, 1 - 1.0 / 400};

INLINE void note_residual(correlations *sums, int64_t count, double residual)
{
    sums->lag_products += residual * sums->previous;
    sums->lag_squares += sums->previous * sums->previous;
    sums->previous = residual;
    sums->four += residual;
    if ((count & 3) != 3) return;
    for (int j = 0; j < MEMORIES; j += WIDTH) {
        vdouble memory = vload(sums->memory + j);
        vstore(sums->products + j, vload(sums->products + j) + sums->four * memory);
        vstore(sums->squares + j, vload(sums->squares + j) + memory * memory);
        vstore(sums->memory + j, memory * vload(FADING + j) + sums->four);
    }
    sums->four = 0;
}

/* The largest standard score. Following the bits makes slow residuals anticorrelated, so only
 * the score of neighbours counts with either sign. */
static double correlation_score(const correlations *sums, double target)
{
    double variance = target * (1 - target);
    double score = fabs(sums->lag_products) / sqrt(variance * (sums->lag_squares + 1));
    for (int j = 0; j < MEMORIES; j++)
        score = at_least(score, sums->products[j] / sqrt(4 * variance * (sums->squares[j] + 4)));
    return score;
}
