#include "products/kernels.h"
#include "sliding.h"

INLINE void dot_group(const int group, const double *lines, ptrdiff_t stride, ptrdiff_t length,
                      const double *vector, double *out)
{
    vdouble sums[4] = {0};
    ptrdiff_t whole = length - length % WIDTH;
    for (ptrdiff_t j = 0; j < whole; j += WIDTH)
        for (int i = 0; i < group; i++)
            sums[i] = vfma(vload(lines + i * stride + j), vload(vector + j), sums[i]);
    double totals[4];
    for (int i = 0; i < group; i++) totals[i] = vsum(sums[i]);
    for (int j = 0; j < WIDTH - 1 && whole + j < length; j++)
        for (int i = 0; i < group; i++) totals[i] += lines[i * stride + whole + j] * vector[whole + j];
    for (int i = 0; i < group; i++) out[i] += totals[i];
}

static void dot_lines(const double *lines, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t length,
                      const double *vector, double *out)
{
    ptrdiff_t i = 0;
    for (; i + 4 <= count; i += 4) dot_group(4, lines + i * stride, stride, length, vector, out + i);
    for (; i < count; i++) dot_group(1, lines + i * stride, stride, length, vector, out + i);
}

static void dot(const double *lines, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t length,
                const double *vector, double *out)
{
    ptrdiff_t slid = stride == -1 ? count - count % SHIFTS : 0, whole = length - length % SHIFTS;
    for (ptrdiff_t i = 0; i < slid; i += SHIFTS) slide_dot(-1, lines - i, whole, vector, out + i);
    if (whole < length) dot_lines(lines + whole, -1, slid, length - whole, vector + whole, out);
    if (slid < count) dot_lines(lines + slid * stride, stride, count - slid, length, vector, out + slid);
}

INLINE void combine_group(const int group, const double *lines, ptrdiff_t stride, ptrdiff_t count,
                          const double *vector, double *out)
{
    ptrdiff_t slid = stride == -1 ? count - count % SHIFTS : 0;
    if (slid) slide_combine(-1, group, lines, slid, vector, out);
    vdouble sums[8];
    for (int j = 0; j < group; j++) sums[j] = vload(out + j * WIDTH);
    for (ptrdiff_t i = slid; i < count; i++)
        for (int j = 0; j < group; j++)
            sums[j] = vfma(vload(lines + i * stride + j * WIDTH), vsplat(vector[i]), sums[j]);
    for (int j = 0; j < group; j++) vstore(out + j * WIDTH, sums[j]);
}

static void combine(const double *lines, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t length,
                    const double *vector, double *out)
{
    ptrdiff_t j = 0;
    for (; j + 8 * WIDTH <= length; j += 8 * WIDTH)
        combine_group(8, lines + j, stride, count, vector, out + j);
    for (; j + 4 * WIDTH <= length; j += 4 * WIDTH)
        combine_group(4, lines + j, stride, count, vector, out + j);
    for (; j + WIDTH <= length; j += WIDTH)
        combine_group(1, lines + j, stride, count, vector, out + j);
    for (; j < length; j++) {
        double sum = out[j];
        for (ptrdiff_t i = 0; i < count; i++) sum += lines[i * stride + j] * vector[i];
        out[j] = sum;
    }
}

const products_kernels KERNEL_TABLE(products) = {dot, combine};
