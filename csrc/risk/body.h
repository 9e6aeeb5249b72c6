#include "risk/kernels.h"
#include "special.h"

enum { PANEL = 3 * WIDTH };

INLINE vdouble plain_loss(loss_kind kind, double parameter, vdouble r)
{
    switch (kind) {
    case LOSS_SQUARED: return r * r;
    case LOSS_ABSOLUTE: return vabs(r);
    case LOSS_HUBER: {
        vdouble size = vabs(r), slope = vmin(size, vsplat(parameter));
        return slope * vfma(vsplat(-0.5), slope, size);
    }
    case LOSS_PINBALL: return vmax(parameter * r, (parameter - 1) * r);
    default: return r;
    }
}

INLINE vdouble truncated(double lam, vdouble plain) { return vlog1p(lam * plain) * (1 / lam); }

INLINE vdouble any_loss(loss_function loss, vdouble r)
{
    vdouble plain = plain_loss(loss.kind, loss.parameter, r);
    return loss.lam ? truncated(loss.lam, plain) : plain;
}

/* The sum of four truncated losses. One logarithm serves all four, since
 * (1 + a)(1 + b) = 1 + (a + b + ab) does not cancel. */
static vdouble truncated_sum(double lam, const vdouble *plain)
{
    vdouble left = vfma(lam * plain[0], plain[1], plain[0] + plain[1]);
    vdouble right = vfma(lam * plain[2], plain[3], plain[2] + plain[3]);
    vdouble merged = vfma(lam * left, right, left + right);
    if (!vbits(~(lam * merged < INFINITY))) return truncated(lam, merged);
    vdouble sum = {0};
    for (int i = 0; i < 4; i++) sum += truncated(lam, plain[i]);
    return sum;
}

INLINE vdouble sum_of_four(loss_kind kind, loss_function loss, const vdouble *r)
{
    vdouble plain[4];
    for (int i = 0; i < 4; i++) plain[i] = plain_loss(kind, loss.parameter, r[i]);
    if (UNLIKELY(loss.lam))
        return truncated_sum(loss.lam, (vdouble[]){plain[0], plain[1], plain[2], plain[3]});
    return (plain[0] + plain[1]) + (plain[2] + plain[3]);
}

/* Up to WIDTH values, padded with zeros, whose loss is zero. */
INLINE vdouble load_some(const double *from, ptrdiff_t count)
{
    if (count >= WIDTH) return vload(from);
    vdouble x = {0};
    EACH_LANE(lane)
        if (lane < count) x[lane] = from[lane];
    return x;
}

static void values(const loss_function *loss, const double *residuals, ptrdiff_t count, double *out)
{
    for (ptrdiff_t i = 0; i < count; i += WIDTH) {
        vdouble value = any_loss(*loss, load_some(residuals + i, count - i));
        EACH_LANE(lane)
            if (i + lane < count) out[i + lane] = value[lane];
    }
}

static double sum(const loss_function *loss, const double *y, const double *predictions,
                  ptrdiff_t count)
{
    vdouble total = {0}, r[4];
    ptrdiff_t i = 0;
    for (; i + 4 * WIDTH <= count; i += 4 * WIDTH) {
        for (int j = 0; j < 4; j++)
            r[j] = vload(y + i + j * WIDTH) - vload(predictions + i + j * WIDTH);
        total += sum_of_four(loss->kind, *loss, r);
    }
    for (; i < count; i += WIDTH)
        total +=
            any_loss(*loss, load_some(y + i, count - i) - load_some(predictions + i, count - i));
    return vsum(total);
}

/* Residuals of `rows` rows under a panel of candidates. With four rows they fill the registers. */
INLINE void residual_tile(const int rows, const double *x, const double *y, ptrdiff_t dim,
                          const double *negated, vdouble r[3][4])
{
    for (int c = 0; c < 3; c++)
        for (int i = 0; i < rows; i++) r[c][i] = vsplat(y[i]);
#pragma GCC unroll 4
    for (ptrdiff_t j = 0; j < dim; j++)
        for (int i = 0; i < rows; i++)
            for (int c = 0; c < 3; c++)
                r[c][i] =
                    vfma(vsplat(x[i * dim + j]), vload(negated + j * PANEL + c * WIDTH), r[c][i]);
}

INLINE void add_tiles(const loss_kind kind, loss_function loss, const double *x, const double *y,
                      ptrdiff_t rows, ptrdiff_t dim, const double *negated, double *sums)
{
    for (ptrdiff_t i = 0; i < rows; i += 4) {
        vdouble r[3][4];
        residual_tile(4, x + i * dim, y + i, dim, negated, r);
#pragma GCC unroll 3
        for (int c = 0; c < 3; c++)
            vstore(sums + c * WIDTH, vload(sums + c * WIDTH) + sum_of_four(kind, loss, r[c]));
    }
}

static void panel_sums(const loss_function *loss, const double *x, const double *y, ptrdiff_t rows,
                       ptrdiff_t dim, const double *negated, double *sums)
{
    ptrdiff_t whole = rows - rows % 4;
    loss_function plain = {loss->kind, loss->parameter, 0};
    memset(sums, 0, PANEL * sizeof *sums);
    /* A constant kind, and no call, keep the tile in registers. */
    if (loss->lam)
        add_tiles(loss->kind, *loss, x, y, whole, dim, negated, sums);
    else if (loss->kind == LOSS_SQUARED)
        add_tiles(LOSS_SQUARED, plain, x, y, whole, dim, negated, sums);
    else if (loss->kind == LOSS_ABSOLUTE)
        add_tiles(LOSS_ABSOLUTE, plain, x, y, whole, dim, negated, sums);
    else if (loss->kind == LOSS_HUBER)
        add_tiles(LOSS_HUBER, plain, x, y, whole, dim, negated, sums);
    else
        add_tiles(LOSS_PINBALL, plain, x, y, whole, dim, negated, sums);
    for (ptrdiff_t i = whole; i < rows; i++) {
        vdouble r[3][4];
        residual_tile(1, x + i * dim, y + i, dim, negated, r);
        for (int c = 0; c < 3; c++)
            vstore(sums + c * WIDTH, vload(sums + c * WIDTH) + any_loss(*loss, r[c][0]));
    }
}

const risk_kernels KERNEL_TABLE(risk) = {values, sum, panel_sums, PANEL};
