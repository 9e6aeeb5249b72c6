/* The response that the estimator works with. It follows the normal distribution function to two
 * percent, has somewhat heavier tails, and costs a fifth as much. Nothing proven rests on it. */
#ifndef BINID_OPENING_CURVE_H
#define BINID_OPENING_CURVE_H

#include "self_tuning/constants.h"
#include "simd.h"

INLINE double at_least(double x, double least) { return x > least ? x : least; }
INLINE double at_most(double x, double most) { return x < most ? x : most; }

INLINE double between(double x, double least, double most)
{
    return at_most(at_least(x, least), most);
}

typedef struct {
    vdouble height, slope, bend;
} curve_point;

INLINE curve_point curve_at(vdouble z, double cubic)
{
    vdouble warp = z * (LINEAR + cubic * z * z), rate = LINEAR + 3 * cubic * z * z;
    vdouble sum = 1 + warp * warp, square = 1 / sum; /* this and the root run side by side */
    vdouble root = vsqrt(sum) * square, half_cube = 0.5 * root * square;
    return (curve_point){0.5 + 0.5 * warp * root, half_cube * rate,
                         half_cube * (6 * cubic * z - 3 * warp * square * rate * rate)};
}

/* Where the curve reaches `height`. Newton's method nears the root of the warp from outside. */
INLINE double curve_inverse(double height)
{
    double warp = fabs(height - 0.5) / sqrt(height * (1 - height)), z = INFINITY;
    for (double next = warp / LINEAR; next < z;) {
        z = next;
        next = (warp + 2 * CUBIC[0] * z * z * z) / (LINEAR + 3 * CUBIC[0] * z * z);
    }
    return copysign(z, height - 0.5);
}

#endif
