#include "likelihood/kernels.h"
#include "links.h"

INLINE double score_bits_as(int link, const double *z, const double *signs, ptrdiff_t count,
                            double *slopes, double *curvatures)
{
    vdouble total = {0};
    link_batch batch;
    for (ptrdiff_t start = 0; start < count; start += BATCH * WIDTH) {
        int vectors = 0;
        for (ptrdiff_t i = start; i < count && vectors < BATCH; i += WIDTH)
            batch.z[vectors++] = vload(z + i);
        fill_batch(link, &batch, vectors);
        vdouble product = vsplat(1); /* one logarithm serves the divisors of a batch */
        for (int j = 0; j < vectors; j++) {
            ptrdiff_t i = start + j * WIDTH;
            vdouble sign = vload(signs + i);
            outcomes both = outcomes_at(link, &batch, j);
            outcome bit = pick((batch.z[j] < 0) ^ (sign < 0), both.rare, both.common);
            vmask answered = sign != 0;
            total += vwhere(answered, bit.exponent);
            product *= vselect(answered, bit.divisor, vsplat(1));
            vstore(slopes + i, sign * bit.slope);
            vstore(curvatures + i, vwhere(answered, bit.curvature));
        }
        total -= vlog(product);
    }
    return vsum(total);
}

static double score_bits(int link, const double *z, const double *signs, ptrdiff_t count,
                         double *slopes, double *curvatures)
{
    return WITH_LINK(link, score_bits_as, z, signs, count, slopes, curvatures);
}

const likelihood_kernels KERNEL_TABLE(likelihood) = {score_bits};
