#include "kalman/fold.h"
#include "posterior/kernels.h"
#include "special.h"

enum { VIEW_VECTORS = VIEWS / WIDTH };

#define EACH(i, count) for (int i = 0; i < (count); i++)

static void look(const double *rows, ptrdiff_t width, ptrdiff_t count, ptrdiff_t dim,
                 const double *lens, forecast *out)
{
    static const double is_draw[VIEWS] = {0, 0, 1, 1, 1, 1, 1, 1};
    for (ptrdiff_t i = 0; i < count; i++, rows += width) {
        vdouble sums[VIEW_VECTORS] = {0}, squares[VIEW_VECTORS];
#pragma GCC unroll 8
        for (ptrdiff_t j = 0; j < dim; j++)
            EACH(p, VIEW_VECTORS) sums[p] += rows[j] * vload(lens + j * VIEWS + p * WIDTH);
        EACH(p, VIEW_VECTORS) squares[p] = sums[p] * vload(is_draw + p * WIDTH) * sums[p];
        out[i] = (forecast){sums[0][0], sums[0][1], fold(squares)};
    }
}

static void combine(const double *lines, ptrdiff_t width, ptrdiff_t count, double factor,
                    const double *vector, double *out)
{
    for (ptrdiff_t j = 0; j < width; j += PADDING) {
        vdouble sums[VECTORS];
        EACH(p, VECTORS) sums[p] = vload(out + j + p * WIDTH);
        for (ptrdiff_t i = 0; i < count; i++)
            EACH(p, VECTORS)
                sums[p] += factor * vector[i] * vload(lines + i * width + j + p * WIDTH);
        EACH(p, VECTORS) vstore(out + j + p * WIDTH, sums[p]);
    }
}

enum { DOWN = WIDTH > 4 ? WIDTH : 4 };

/* DOWN lines of the Gram matrix by `vectors` vectors. */
INLINE void gram_block(const int vectors, const double *left, const double *right, ptrdiff_t width,
                       ptrdiff_t count, double *gram)
{
    vdouble sums[DOWN][2];
    EACH(i, DOWN)
        EACH(p, vectors) sums[i][p] = vload(gram + i * width + p * WIDTH);
#pragma GCC unroll 2
    for (ptrdiff_t at = 0; at < count * width; at += width)
        EACH(i, DOWN)
            EACH(p, vectors) sums[i][p] += left[at + i] * vload(right + at + p * WIDTH);
    EACH(i, DOWN)
        EACH(p, vectors) vstore(gram + i * width + p * WIDTH, sums[i][p]);
}

INLINE void add_response(const double *const *rows, ptrdiff_t width, ptrdiff_t count,
                         const double *scale_scores, double *response)
{
    enum { ACROSS = VECTORS < 2 ? VECTORS : 2 };
    for (ptrdiff_t j = 0; j < width; j += ACROSS * WIDTH) {
        vdouble sums[3][ACROSS];
        EACH(k, 3)
            EACH(p, ACROSS) sums[k][p] = vload(response + k * width + j + p * WIDTH);
        for (ptrdiff_t i = 0; i < count; i++)
            EACH(p, ACROSS) {
                vdouble value = vload(rows[i] + j + p * WIDTH),
                        term = value * value * scale_scores[i];
                sums[0][p] += term;
                sums[1][p] += term * scale_scores[i];
                sums[2][p] += term * term;
            }
        EACH(k, 3)
            EACH(p, ACROSS) vstore(response + k * width + j + p * WIDTH, sums[k][p]);
    }
}

INLINE void add_scores(const int vectors, const double *rows, ptrdiff_t width, ptrdiff_t count,
                       const double (*scores)[2], const batch_sums *batch, ptrdiff_t j)
{
    double *const out[2] = {batch->score + j, batch->gradient + j};
    vdouble sums[2][2];
    EACH(k, 2)
        EACH(p, vectors) sums[k][p] = vload(out[k] + p * WIDTH);
    for (ptrdiff_t i = 0; i < count; i++)
        EACH(k, 2)
            EACH(p, vectors) sums[k][p] += scores[i][k] * vload(rows + i * width + j + p * WIDTH);
    EACH(k, 2)
        EACH(p, vectors) vstore(out[k] + p * WIDTH, sums[k][p]);
}

INLINE ptrdiff_t gather_rows(double *rows, const ptrdiff_t width, ptrdiff_t count,
                             const double *restrict units, const row_terms *terms, ptrdiff_t first,
                             const batch_sums *sums)
{
    const double *probed[MOST_ROWS];
    double scores[MOST_ROWS][2], scale_scores[MOST_ROWS], *gram = sums->gram;
    ptrdiff_t kept = 0, probes = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        const double root = terms->roots[first + i], *from = rows + i * width;
        double *to = rows + kept * width;
        for (ptrdiff_t j = 0; j < width; j += PADDING)
            EACH(p, VECTORS) {
                ptrdiff_t at = j + p * WIDTH;
                vstore(to + at, vload(from + at) * vload(units + at) * root);
            }
        scores[kept][0] = terms->scores[first + i];
        scores[kept][1] = terms->scores[first + i] + terms->shifts[first + i];
        kept += root != 0;
        probed[probes] = to;
        scale_scores[probes] = terms->scale_scores[first + i];
        probes += terms->scale_scores[first + i] != 0;
    }
    if (!kept) return 0;
    add_response(probed, width, probes, scale_scores, sums->response);
    ptrdiff_t j = 0;
    for (; j + 2 * WIDTH <= width; j += 2 * WIDTH)
        add_scores(2, rows, width, kept, scores, sums, j);
    if (j < width) add_scores(1, rows, width, kept, scores, sums, j);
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

static void correlate(const double *rows, ptrdiff_t width, ptrdiff_t count, const double *scores,
                      double *previous, double *sums)
{
    for (ptrdiff_t j = 0; j < width; j += WIDTH) {
        vdouble before = vload(previous + j), totals[4];
        EACH(k, 4) totals[k] = vload(sums + k * width + j);
        for (ptrdiff_t i = 0; i < count; i++) {
            vdouble row = vload(rows + i * width + j), change = row - before;
            vdouble own = scores[i] * row;
            totals[0] += own;
            totals[1] += own * own;
            totals[2] += scores[i] * change;
            totals[3] += scores[i - 1] * change;
            before = row;
        }
        EACH(k, 4) vstore(sums + k * width + j, totals[k]);
        vstore(previous + j, before);
    }
}

static void dot(const double *lines, ptrdiff_t width, ptrdiff_t count, ptrdiff_t length,
                const double *vector, double *out)
{
    for (ptrdiff_t i = 0; i < count; i++, lines += width) {
        vdouble sums[VECTORS] = {0};
        for (ptrdiff_t j = 0; j < length; j += PADDING)
            EACH(p, VECTORS)
                sums[p] += vload(lines + j + p * WIDTH) * vload(vector + j + p * WIDTH);
        out[i] = fold(sums);
    }
}

static void add_outer(double *lines, ptrdiff_t width, ptrdiff_t count, double factor,
                      const double *left, const double *right)
{
    for (ptrdiff_t i = 0; i < count; i++, lines += width) {
        const double weight = factor * left[i];
        for (ptrdiff_t j = 0; j < width; j += PADDING)
            EACH(p, VECTORS) {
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

const posterior_kernels KERNEL_TABLE(posterior) = {look,    gather,    correlate, dot,
                                                   combine, add_outer, normal};
