/* The steps of one vector of rungs, which starts at rung k. */
#include "kalman/fold.h"
#include "kalman/kernels.h"

typedef vdouble vloose __attribute__((aligned(8), may_alias));

#define LINES(bank) ((double *)((bank).vitals + 1))
#define LINE(line) (*(vloose *)(LINES(bank) + (line) * bank.rungs + k))
#define MEAN(j) LINE(FIRST_MEAN + (j))
#define VELOCITY(j) LINE(FIRST_MEAN + bank.dim + (j))
#define D(j) LINE(FIRST_MEAN + 2 * bank.dim + (j))
#define U(i, j) LINE(FIRST_MEAN + 3 * bank.dim + 1 + (j) * ((j) - 1) / 2 + (i))

/* Of the last row: its prediction, the variance of that, U' row, and the covariance times row. */
#define WORK(line) (*(vloose *)(bank.work + (line) * bank.rungs + k))
#define PREDICTION WORK(0)
#define VARIANCE WORK(1)
#define TURNED(j) WORK(7 + (j))
#define GAIN(j) WORK(8 + bank.dim + (j))
/* Of its bit: the inverse deviation of the sample, the threshold's lead over the prediction, that
 * lead's standard score on the side of the bit, the bit's chance, and the slope of its logarithm.
 */
#define ROOT WORK(2)
#define GAP WORK(3)
#define LEAD WORK(4)
#define CHANCE WORK(5)
#define RATIO WORK(6)

#define EACH_VECTOR for (ptrdiff_t k = 0; k < bank.rungs; k += WIDTH)
/* The vector of a sum for `fold` that these rungs go to. */
#define SUM(sums) (sums)[k / WIDTH % VECTORS]

INLINE void predict(const kalman_bank bank, ptrdiff_t k, const double *row)
{
    vdouble prediction = {0}, variance = {0};
    for (ptrdiff_t j = 0; j <= bank.dim; j++) {
        vdouble turned = vsplat(j < bank.dim ? row[j] : 0);
        if (j < bank.dim) prediction += turned * MEAN(j);
        for (ptrdiff_t i = 0; i < j; i++) turned += U(i, j) * row[i];
        TURNED(j) = turned;
        variance += D(j) * turned * turned;
    }
    PREDICTION = prediction, VARIANCE = variance;
}

/* Bierman's update, which no rounding can make indefinite. With g = U D TURNED, the means gain
 * `step` g and the covariance loses `curvature` g g', which keeps a share of the row's variance. */
INLINE void update(const kalman_bank bank, ptrdiff_t k, vdouble step, vdouble curvature,
                   vdouble kept)
{
    for (ptrdiff_t j = 0; j <= bank.dim; j++) {
        vdouble turned = TURNED(j), gain = D(j) * turned,
                lean = j ? curvature * turned / kept : turned;
        vdouble next = kept + curvature * gain * turned;
        D(j) *= j < bank.dim ? kept / next : kept;
        kept = next;
        for (ptrdiff_t i = 0; i < j; i++) {
            vdouble entry = U(i, j), before = GAIN(i);
            U(i, j) = entry - lean * before;
            GAIN(i) = before + entry * gain;
        }
        GAIN(j) = gain;
    }
    for (ptrdiff_t j = 0; j < bank.dim; j++) MEAN(j) += step * GAIN(j);
    /* Three terms of exp, which are enough for a step and always positive. */
    vdouble growth = vclamp(step * GAIN(bank.dim), vsplat(-1), vsplat(1));
    LINE(SCALE) *= 1 + growth * (1 + 0.5 * growth);
}

/* The covariance gains `variance` a a', by the method of Agee and Turner. */
INLINE void add_variance(const kalman_bank bank, ptrdiff_t k, const double *a, ptrdiff_t last,
                         vdouble variance)
{
    for (ptrdiff_t i = 0; i <= last; i++) GAIN(i) = vsplat(a[i]);
    for (ptrdiff_t j = last; j; j--) {
        vdouble lead = GAIN(j), grown = D(j) + variance * lead * lead, share = variance / grown;
        variance = share * D(j);
        D(j) = grown;
        for (ptrdiff_t i = 0; i < j; i++) {
            vdouble rest = GAIN(i) - lead * U(i, j);
            GAIN(i) = rest;
            U(i, j) += share * lead * rest;
        }
    }
    D(0) += variance * GAIN(0) * GAIN(0);
}

INLINE vdouble variance_of(const kalman_bank bank, ptrdiff_t k, ptrdiff_t weight)
{
    vdouble variance = D(weight);
    for (ptrdiff_t j = weight + 1; j <= bank.dim; j++)
        variance += D(j) * U(weight, j) * U(weight, j);
    return variance;
}
