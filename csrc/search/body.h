#include "search/kernels.h"
#include "special.h"

#define EACH_VECTOR(row) for (int row = 0; row < ROWS; row += WIDTH)
#define EACH_CELL(cell) for (int cell = 0; cell < CELLS; cell++)

typedef float vfloat __attribute__((vector_size(4 * WIDTH)));
typedef int32_t vindex __attribute__((vector_size(4 * WIDTH)));

/* A curve is taken to be no steeper than this share of its cell, so that a cell that is too wide
 * for its row still feels a count inside it. */
static const double LEAST_SCALE = 0.3;
/* Shares stay clear of single precision's subnormals. */
static const double LEAST_SHARE = 1e-30;

INLINE vdouble vasinh(vdouble x)
{
    vdouble size = vlog(vabs(x) + vsqrt(x * x + 1));
    return vselect(x < 0, -size, size);
}

INLINE vdouble vsinh(vdouble u)
{
    vdouble power = vexp(u);
    return (power - 1 / power) / 2;
}

static void lay_out(const search_rows *rows, double low, double high, search_grid *grid)
{
    EACH_VECTOR(row) {
        vdouble centre = vload(rows->centres + row), width = vload(rows->widths + row);
        vdouble first = vasinh((low - centre) / width), scale = vload(grid->scales + row);
        vdouble step = (vasinh((high - centre) / width) - first) / (double)CELLS;
        vdouble power = vexp(first), up = power * width / 2, down = width / 2 / power;
        vdouble growth = vexp(step), decay = 1 / growth, edge = centre + (up - down);
        vstore(grid->first_u + row, first), vstore(grid->step_u + row, step);
        vstore(grid->edges[0] + row, edge);
        EACH_CELL(cell)
        {
            up *= growth, down *= decay;
            vdouble next = centre + (up - down);
            vstore(grid->slopes[cell] + row, 1 / vmax(scale, LEAST_SCALE * (next - edge)));
            vstore(grid->middles[cell] + row, (edge + next) / 2);
            vstore(grid->edges[cell + 1] + row, edge = next);
        }
    }
}

static void begin(const search_rows *rows, search_grid *grid)
{
    grid->has_exponents = 0;
    EACH_CELL(cell) EACH_VECTOR(row)
    {
        vdouble weight = vload(grid->edges[cell + 1] + row) - vload(grid->edges[cell] + row);
        if (rows) {
            vfloat share;
            memcpy(&share, rows->shares[cell] + row, sizeof share);
            weight = __builtin_convertvector(share, vdouble);
        }
        vstore(grid->products[cell] + row, weight);
    }
}

INLINE void need_exponents(search_grid *grid)
{
    if (!grid->has_exponents) memset(grid->exponents, 0, sizeof grid->exponents);
    grid->has_exponents = 1;
}

/* Writes the places in the table for a vector of z. NaN gets the first. */
INLINE void find_places(const search_curve *curve, vdouble z, int32_t *places)
{
    vdouble place = z * curve->per_z + (0.5 - curve->first_z * curve->per_z);
    place = vclamp(place, vsplat(0), vsplat(TABLE_SIZE - 1));
    vindex whole = __builtin_convertvector(place, vindex);
    memcpy(places, &whole, sizeof whole);
}

INLINE vdouble look_up(const search_curve *curve, const int32_t *places)
{
    vdouble shares;
    EACH_LANE(lane) shares[lane] = curve->table[places[lane]];
    return shares;
}

static void weigh(const search_curve *given, double level, double ones, double zeros,
                  search_grid *grid)
{
    const search_curve curve = *given;
    double rise = 1 - curve.floor - curve.lapse;
    int32_t places[CELLS][ROWS];
    EACH_CELL(cell) EACH_VECTOR(row)
    {
        vdouble z = (level - vload(grid->middles[cell] + row)) * vload(grid->slopes[cell] + row);
        find_places(&curve, z, places[cell] + row);
    }
    if ((ones == 1 && zeros == 0) || (ones == 0 && zeros == 1)) {
        double base = ones ? curve.floor : curve.lapse + rise, gain = ones ? rise : -rise;
        EACH_CELL(cell) EACH_VECTOR(row)
        {
            double *product = grid->products[cell] + row;
            vstore(product, vload(product) * (base + gain * look_up(&curve, places[cell] + row)));
        }
        return;
    }
    need_exponents(grid);
    EACH_CELL(cell) EACH_VECTOR(row)
    {
        vdouble share = look_up(&curve, places[cell] + row),
                sum = vload(grid->exponents[cell] + row);
        if (ones) sum += ones * vlog_scaled(curve.floor + rise * share, vsplat(0));
        if (zeros) sum += zeros * vlog_scaled(curve.lapse + rise * (1 - share), vsplat(0));
        vstore(grid->exponents[cell] + row, sum);
    }
}

static void fold(search_grid *grid)
{
    need_exponents(grid);
    EACH_CELL(cell) EACH_VECTOR(row)
    {
        double *product = grid->products[cell] + row, *exponent = grid->exponents[cell] + row;
        vstore(exponent, vload(exponent) + vlog(vload(product)));
        vstore(product, vsplat(1));
    }
}

static void finish(search_grid *grid, search_rows *rows)
{
    if (grid->has_exponents) fold(grid);
    EACH_VECTOR(row) {
        vdouble top = {0}, total = {0}, mean = {0}, square = {0};
        if (grid->has_exponents) {
            top = vsplat(-INFINITY);
            EACH_CELL(cell) top = vmax(top, vload(grid->exponents[cell] + row));
            EACH_CELL(cell)
            {
                vdouble exponent = vmax(vload(grid->exponents[cell] + row) - top, vsplat(-100));
                vstore(grid->products[cell] + row, vexp(exponent));
            }
        }
        EACH_CELL(cell)
        {
            vdouble weight = vload(grid->products[cell] + row);
            total += weight, mean += weight * (cell + 0.5);
            square += weight * ((cell + 0.5) * (cell + 0.5));
        }
        vdouble unit = 1 / total;
        EACH_CELL(cell)
        {
            vdouble exact = vmax(vload(grid->products[cell] + row) * unit, vsplat(LEAST_SHARE));
            vfloat share = __builtin_convertvector(exact, vfloat);
            memcpy(rows->shares[cell] + row, &share, sizeof share);
        }
        vstore(rows->log_masses + row, vload(rows->log_masses + row) + top + vlog(total));

        /* Moments in u, unlike those of the location, are not swayed by a little mass far off. */
        mean *= unit;
        vdouble spread = vsqrt(vmax(square * unit - mean * mean, vsplat(0)) + 1. / 12);
        vdouble step = vload(grid->step_u + row), u = vload(grid->first_u + row) + step * mean;
        vdouble width = vload(rows->widths + row);
        vstore(grid->spreads + row, spread);
        vstore(grid->centres + row, vload(rows->centres + row) + width * vsinh(u));
        vstore(grid->widths + row,
               width * (vsinh(u + step * spread) - vsinh(u - step * spread)) / 2);
    }
}

static void explain(const search_curve *given, const search_draws *draws, double trials,
                    double distrust, const double *levels, double *explained)
{
    const search_curve curve = *given;
    double rise = 1 - curve.floor - curve.lapse;
    int32_t places[DRAWS][WIDTH];
    for (int lane = 0; lane < CANDIDATES; lane += WIDTH) {
        vdouble level = vload(levels + lane), sum = {0}, square = {0}, first = {0}, second = {0};
        for (int draw = 0; draw < DRAWS; draw++)
            find_places(&curve, (level - draws->locations[draw]) * draws->slopes[draw],
                        places[draw]);
        /* Measured from one of them, the shares keep their digits in either tail. */
        vdouble pivot = look_up(&curve, places[DRAWS / 2]);
        for (int draw = 0; draw < DRAWS; draw++) {
            vdouble share = look_up(&curve, places[draw]) - pivot;
            sum += share, square += share * share;
            first += share * draws->targets[0][draw], second += share * draws->targets[1][draw];
        }
        vdouble mean = sum / (double)DRAWS;
        vdouble spread = rise * rise * (square / (double)DRAWS - mean * mean);
        vdouble one = curve.floor + rise * (pivot + mean),
                zero = curve.lapse + rise * (1 - pivot - mean);
        vdouble rare = vmin(one, zero), binomial = vmax(one * zero - spread, vsplat(0)) / trials;
        vdouble variance = spread + binomial + distrust * (rare * rare + spread);
        vstore(explained + lane, (first * first + second * second) / variance);
    }
}

const search_kernels KERNEL_TABLE(search) = {lay_out, begin, weigh, fold, finish, explain};
