#include "belief/kernels.h"
#include "special.h"

enum { PARTS = PADDING / WIDTH, VIEW_PARTS = VIEWS / WIDTH, GROUP = WIDTH };

#define EACH(i, count) for (int i = 0; i < (count); i++)

/* Folds the upper half of PADDING lanes onto the lower, and again, whatever the vector width. */
INLINE double fold(const vdouble *parts)
{
    typedef double pair __attribute__((vector_size(16)));
    pair pairs[PADDING / 2];
    memcpy(pairs, parts, sizeof pairs);
    EACH(p, 2) pairs[p] += pairs[p + 2];
    pair sums = pairs[0] + pairs[1];
    return sums[0] + sums[1];
}

INLINE void look_group(const int group, const double *rows, ptrdiff_t width, ptrdiff_t dim,
                       const double *lens, forecast *out)
{
    static const double is_draw[VIEWS] = {0, 0, 1, 1, 1, 1, 1, 1};
    vdouble sums[GROUP][VIEW_PARTS];
    EACH(i, group)
        EACH(p, VIEW_PARTS) sums[i][p] = vsplat(0);
#pragma GCC unroll 4
    for (ptrdiff_t j = 0; j < dim; j++)
        EACH(i, group)
            EACH(p, VIEW_PARTS)
                sums[i][p] += rows[i * width + j] * vload(lens + j * VIEWS + p * WIDTH);
    EACH(i, group) {
        vdouble squares[VIEW_PARTS];
        EACH(p, VIEW_PARTS) squares[p] = sums[i][p] * vload(is_draw + p * WIDTH) * sums[i][p];
        out[i] = (forecast){sums[i][0][0], sums[i][0][1], fold(squares)};
    }
}

static void look(const double *rows, ptrdiff_t width, ptrdiff_t count, ptrdiff_t dim,
                 const double *lens, forecast *out)
{
    ptrdiff_t i = 0;
    for (; i + GROUP <= count; i += GROUP)
        look_group(GROUP, rows + i * width, width, dim, lens, out + i);
    for (; i < count; i++) look_group(1, rows + i * width, width, dim, lens, out + i);
}

INLINE void combine_parts(const int parts, const double *lines, ptrdiff_t width, ptrdiff_t count,
                          double factor, const double *vector, double *out)
{
    vdouble sums[8];
    EACH(p, parts) sums[p] = vload(out + p * WIDTH);
    for (ptrdiff_t i = 0; i < count; i++)
        EACH(p, parts) sums[p] += factor * vector[i] * vload(lines + i * width + p * WIDTH);
    EACH(p, parts) vstore(out + p * WIDTH, sums[p]);
}

static void combine(const double *lines, ptrdiff_t width, ptrdiff_t count, double factor,
                    const double *vector, double *out)
{
    ptrdiff_t j = 0;
    for (; j + 8 * WIDTH <= width; j += 8 * WIDTH)
        combine_parts(8, lines + j, width, count, factor, vector, out + j);
    for (; j + 4 * WIDTH <= width; j += 4 * WIDTH)
        combine_parts(4, lines + j, width, count, factor, vector, out + j);
    for (; j < width; j += PADDING)
        combine_parts(PARTS, lines + j, width, count, factor, vector, out + j);
}

enum { DOWN = WIDTH > 4 ? WIDTH : 4 };

/* DOWN lines of the Gram matrix by `parts` vectors. */
INLINE void gram_block(const int parts, const double *left, const double *right, ptrdiff_t width,
                       ptrdiff_t count, double *gram)
{
    vdouble sums[DOWN][2];
    EACH(i, DOWN)
        EACH(p, parts) sums[i][p] = vload(gram + i * width + p * WIDTH);
#pragma GCC unroll 2
    for (ptrdiff_t at = 0; at < count * width; at += width)
        EACH(i, DOWN)
            EACH(p, parts) sums[i][p] += left[at + i] * vload(right + at + p * WIDTH);
    EACH(i, DOWN)
        EACH(p, parts) vstore(gram + i * width + p * WIDTH, sums[i][p]);
}

INLINE void add_response(const double *const *rows, ptrdiff_t width, ptrdiff_t count,
                         const double *stretches, double *response)
{
    enum { SPAN = PARTS < 2 ? PARTS : 2 };
    for (ptrdiff_t j = 0; j < width; j += SPAN * WIDTH) {
        vdouble sums[3][SPAN];
        EACH(k, 3)
            EACH(p, SPAN) sums[k][p] = vload(response + k * width + j + p * WIDTH);
        for (ptrdiff_t i = 0; i < count; i++)
            EACH(p, SPAN) {
                vdouble value = vload(rows[i] + j + p * WIDTH), term = value * value * stretches[i];
                sums[0][p] += term;
                sums[1][p] += term * stretches[i];
                sums[2][p] += term * term;
            }
        EACH(k, 3)
            EACH(p, SPAN) vstore(response + k * width + j + p * WIDTH, sums[k][p]);
    }
}

INLINE void add_pulls(const int parts, const double *rows, ptrdiff_t width, ptrdiff_t count,
                      const double (*pulls)[2], const batch_sums *batch, ptrdiff_t j)
{
    double *const out[2] = {batch->pull + j, batch->gradient + j};
    vdouble sums[2][4];
    EACH(k, 2)
        EACH(p, parts) sums[k][p] = vload(out[k] + p * WIDTH);
    for (ptrdiff_t i = 0; i < count; i++)
        EACH(k, 2)
            EACH(p, parts) sums[k][p] += pulls[i][k] * vload(rows + i * width + j + p * WIDTH);
    EACH(k, 2)
        EACH(p, parts) vstore(out[k] + p * WIDTH, sums[k][p]);
}

INLINE ptrdiff_t gather_rows(double *rows, const ptrdiff_t width, ptrdiff_t count,
                             const double *restrict units, const row_terms *terms, ptrdiff_t first,
                             const batch_sums *sums)
{
    const double *probed[MOST_ROWS];
    double pulls[MOST_ROWS][2], stretches[MOST_ROWS], *gram = sums->gram;
    ptrdiff_t kept = 0, probes = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        const double root = terms->roots[first + i], *from = rows + i * width;
        double *to = rows + kept * width;
        for (ptrdiff_t j = 0; j < width; j += PADDING)
            EACH(p, PARTS) {
                ptrdiff_t at = j + p * WIDTH;
                vstore(to + at, vload(from + at) * vload(units + at) * root);
            }
        pulls[kept][0] = terms->pulls[first + i];
        pulls[kept][1] = terms->pulls[first + i] + terms->shifts[first + i];
        kept += root != 0;
        probed[probes] = to;
        stretches[probes] = terms->stretches[first + i];
        probes += terms->stretches[first + i] != 0;
    }
    if (!kept) return 0;
    add_response(probed, width, probes, stretches, sums->response);
    ptrdiff_t j = 0;
    for (; j + 4 * WIDTH <= width; j += 4 * WIDTH) add_pulls(4, rows, width, kept, pulls, sums, j);
    for (; j + 2 * WIDTH <= width; j += 2 * WIDTH) add_pulls(2, rows, width, kept, pulls, sums, j);
    if (j < width) add_pulls(1, rows, width, kept, pulls, sums, j);
    for (ptrdiff_t i = 0; i < width; i += DOWN) {
        for (j = 0; j + 2 * WIDTH <= i + DOWN; j += 2 * WIDTH)
            gram_block(2, rows + i, rows + j, width, kept, gram + i * width + j);
        if (j < i + DOWN) gram_block(1, rows + i, rows + j, width, kept, gram + i * width + j);
    }
    return kept;
}

/* Short rows are mostly loop overhead, unless their width is a constant. */
static ptrdiff_t gather(double *rows, ptrdiff_t width, ptrdiff_t count, const double *units,
                        const row_terms *terms, ptrdiff_t first, const batch_sums *sums)
{
    if (width == PADDING) return gather_rows(rows, PADDING, count, units, terms, first, sums);
    if (width == 2 * PADDING)
        return gather_rows(rows, 2 * PADDING, count, units, terms, first, sums);
    return gather_rows(rows, width, count, units, terms, first, sums);
}

INLINE void dot_group(const int group, const double *lines, ptrdiff_t width, ptrdiff_t length,
                      const double *vector, double *out)
{
    vdouble sums[GROUP][PARTS];
    EACH(i, group)
        EACH(p, PARTS) sums[i][p] = vsplat(0);
    for (ptrdiff_t j = 0; j < length; j += PADDING)
        EACH(i, group)
            EACH(p, PARTS)
                sums[i][p] +=
                    vload(lines + i * width + j + p * WIDTH) * vload(vector + j + p * WIDTH);
    EACH(i, group) out[i] = fold(sums[i]);
}

static void dot(const double *lines, ptrdiff_t width, ptrdiff_t count, ptrdiff_t length,
                const double *vector, double *out)
{
    ptrdiff_t i = 0;
    for (; i + GROUP <= count; i += GROUP)
        dot_group(GROUP, lines + i * width, width, length, vector, out + i);
    for (; i < count; i++) dot_group(1, lines + i * width, width, length, vector, out + i);
}

static void add_outer(double *lines, ptrdiff_t width, ptrdiff_t count, double factor,
                      const double *left, const double *right)
{
    for (ptrdiff_t i = 0; i < count; i++, lines += width) {
        const double weight = factor * left[i];
        for (ptrdiff_t j = 0; j < width; j += PADDING)
            EACH(p, PARTS) {
                ptrdiff_t at = j + p * WIDTH;
                vstore(lines + at, vload(lines + at) + weight * vload(right + at));
            }
    }
}

static void normal(double z, double *pdf, double *cdf)
{
    normal_tails tails = vnormal_tails(vsplat(z));
    *pdf = tails.pdf[0];
    *cdf = tails.cdf[0];
}

const belief_kernels KERNEL_TABLE(belief) = {look, gather, dot, combine, add_outer, normal};
