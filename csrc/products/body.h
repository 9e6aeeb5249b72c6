#include "products/fourier.h"
#include "products/kernels.h"
#include "sliding.h"

enum { GROUP = WIDTH > 4 ? WIDTH : 4 }; /* lines that are taken together */
enum { AHEAD = 64 * GROUP * GROUP };    /* bytes by which rows are fetched early */

/* x in the last `count` lanes, and 0 in the others. */
INLINE vdouble last_lanes(vdouble x, ptrdiff_t count)
{
    vdouble place;
    EACH_LANE(lane) place[lane] = WIDTH - lane;
    return vwhere(place <= (double)count, x);
}

/* `length` is at least WIDTH. A last vector that overlaps the one before meets zeros there. */
INLINE void dot_group(const int group, const double *lines, ptrdiff_t stride, ptrdiff_t length,
                      const double *vector, vdouble last, double *out)
{
    vdouble sums[GROUP] = {0};
    for (ptrdiff_t j = 0; j < length - WIDTH; j += WIDTH)
        for (int i = 0; i < group; i++)
            sums[i] = vfma(vload(lines + i * stride + j), vload(vector + j), sums[i]);
    for (int i = 0; i < group; i++)
        sums[i] = vfma(vload(lines + i * stride + length - WIDTH), last, sums[i]);
    if (group == 1) *out += vsum(sums[0]);
    for (int i = 0; i + WIDTH <= group; i += WIDTH)
        vstore(out + i, vload(out + i) + vsums(sums + i));
}

static void dot_lines(const double *lines, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t length,
                      const double *vector, double *out)
{
    PASS_DOWN_IF(length < WIDTH || count < WIDTH, products,
                 dot(lines, stride, count, length, vector, out));
    ptrdiff_t i = 0;
    if (length < WIDTH) {
        for (; i < count; i++)
            for (int j = 0; j < WIDTH - 1 && j < length; j++)
                out[i] += lines[i * stride + j] * vector[j];
        return;
    }
    vdouble last = last_lanes(vload(vector + length - WIDTH), (length - 1) % WIDTH + 1);
    for (; i + GROUP <= count; i += GROUP) {
        /* Short rows side by side jump back and forth, which the hardware is slow to follow. */
        if (stride == length && length <= 128)
            for (ptrdiff_t j = 0; j < GROUP * length; j += 8)
                __builtin_prefetch((const void *)((uintptr_t)(lines + i * stride + j) + AHEAD));
        dot_group(GROUP, lines + i * stride, stride, length, vector, last, out + i);
    }
    for (; i < count; i++) dot_group(1, lines + i * stride, stride, length, vector, last, out + i);
}

static void dot(const double *lines, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t length,
                const double *vector, double *out)
{
    ptrdiff_t slid = stride == -1 ? count - count % SHIFTS : 0, whole = length - length % SHIFTS;
    for (ptrdiff_t i = 0; i < slid; i += SHIFTS) slide_dot(lines - i, whole, vector, out + i);
    if (whole < length) dot_lines(lines + whole, -1, slid, length - whole, vector + whole, out);
    if (slid < count)
        dot_lines(lines + slid * stride, stride, count - slid, length, vector, out + slid);
}

INLINE void combine_group(const int group, const double *lines, ptrdiff_t stride, ptrdiff_t count,
                          const double *vector, double *out)
{
    ptrdiff_t slid = stride == -1 ? count - count % SHIFTS : 0;
    if (slid) slide_combine(group, lines, slid, vector, out);
    vdouble sums[8];
    for (int j = 0; j < group; j++) sums[j] = vload(out + j * WIDTH);
    for (ptrdiff_t i = slid; i < count; i++)
        for (int j = 0; j < group; j++)
            sums[j] = vfma(vload(lines + i * stride + j * WIDTH), vsplat(vector[i]), sums[j]);
    for (int j = 0; j < group; j++) vstore(out + j * WIDTH, sums[j]);
}

/* One vector of the sum. Four lines take turns, so that no step waits for the one before. */
static vdouble combine_one(const double *lines, ptrdiff_t stride, ptrdiff_t count,
                           const double *vector)
{
    vdouble sums[4] = {0};
    ptrdiff_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int k = 0; k < 4; k++)
            sums[k] = vfma(vload(lines + (i + k) * stride), vsplat(vector[i + k]), sums[k]);
    for (; i < count; i++) sums[0] = vfma(vload(lines + i * stride), vsplat(vector[i]), sums[0]);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static void combine(const double *lines, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t length,
                    const double *vector, double *out)
{
    PASS_DOWN_IF(length < 4 * WIDTH, products, combine(lines, stride, count, length, vector, out));
    ptrdiff_t j = 0;
    for (; j + 8 * WIDTH <= length; j += 8 * WIDTH)
        combine_group(8, lines + j, stride, count, vector, out + j);
    for (; j + 4 * WIDTH <= length; j += 4 * WIDTH)
        combine_group(4, lines + j, stride, count, vector, out + j);
    for (; j + WIDTH <= length; j += WIDTH)
        vstore(out + j, vload(out + j) + combine_one(lines + j, stride, count, vector));
    if (j < length && length > WIDTH) {
        vdouble last = combine_one(lines + length - WIDTH, stride, count, vector);
        for (; j < length; j++) out[j] += last[j - (length - WIDTH)];
    }
    for (; j < length; j++) {
        double sum = out[j];
        for (ptrdiff_t i = 0; i < count; i++) sum += lines[i * stride + j] * vector[i];
        out[j] = sum;
    }
}

enum { DOWN = GROUP };

/* A tile that overhangs the matrix reads on into the next lines, and drops those sums. */
INLINE void square_tile(const int across, const double *lines, ptrdiff_t count, ptrdiff_t length,
                        const double *weights, ptrdiff_t top, ptrdiff_t left, double *out)
{
    vdouble sums[DOWN][2] = {0};
    for (ptrdiff_t i = 0; i < count; i++)
        UNROLLED_FOR(int b = 0; b < across; b++) {
            vdouble x = vload(lines + i * length + left + b * WIDTH);
            if (weights) x *= weights[i];
            UNROLLED_FOR(int a = 0; a < DOWN; a++)
                sums[a][b] = vfma(vsplat(lines[i * length + top + a]), x, sums[a][b]);
        }
    double tile[DOWN][2 * WIDTH];
    UNROLLED_FOR(int a = 0; a < DOWN; a++)
        vstore(tile[a], sums[a][0]), vstore(tile[a] + WIDTH, sums[a][1]);
    for (ptrdiff_t a = 0; a < DOWN && top + a < length; a++)
        for (ptrdiff_t b = 0; b < across * WIDTH && left + b < length; b++)
            out[(top + a) * length + left + b] += tile[a][b];
}

static void square(const double *lines, ptrdiff_t count, ptrdiff_t length, const double *weights,
                   double *out)
{
    PASS_DOWN_IF(length <= 4, products, square(lines, count, length, weights, out));
    if (length == 0) return;
    /* The last lines have too few after them to overhang into. */
    ptrdiff_t overhang = GROUP - 1 - (length - 1) % DOWN, last = (overhang + length - 1) / length;
    ptrdiff_t tiled = count > last ? count - last : 0;
    for (ptrdiff_t j = 0; j < length; j += DOWN)
        for (ptrdiff_t k = j; k < length; k += 2 * WIDTH)
            if (k + WIDTH < length)
                square_tile(2, lines, tiled, length, weights, j, k, out);
            else
                square_tile(1, lines, tiled, length, weights, j, k, out);
    for (ptrdiff_t i = tiled; i < count; i++)
        for (ptrdiff_t j = 0; j < length; j++) {
            double factor = lines[i * length + j] * (weights ? weights[i] : 1);
            for (ptrdiff_t k = j; k < length; k++)
                out[j * length + k] += factor * lines[i * length + k];
        }
}

static void spread(const double *signal, ptrdiff_t count, ptrdiff_t length, double *out,
                   ptrdiff_t stride)
{
    PASS_DOWN_IF(length < WIDTH, products, spread(signal, count, length, out, stride));
    if (length < WIDTH)
        for (ptrdiff_t j = 0; j < length; j++)
            for (ptrdiff_t i = 0; i < count; i++) out[i * stride + j] = signal[j - i];
    else
        for (ptrdiff_t i = 0; i < count; i++) {
            const double *from = signal - i;
            double *to = out + i * stride;
            for (ptrdiff_t j = 0; j < length - WIDTH; j += WIDTH)
                vstore(to + j, vload_once(from + j));
            vstore(to + length - WIDTH, vload(from + length - WIDTH));
        }
}

const products_kernels KERNEL_TABLE(products) = {dot,     combine,  square, spread,
                                                 forward, backward, cross};
