/* The grid on which a search holds its posterior, and the worth of a threshold under it.
 *
 * A row of the grid is one scale, and is a lane of these kernels, as is a candidate threshold.
 * Nothing fuses or mixes lanes, so every instruction set chooses the same thresholds. */
#ifndef BINID_SEARCH_H
#define BINID_SEARCH_H

#include "dispatch.h"

/* More of each buy accuracy with time. Each is a multiple of 8. */
enum { ROWS = 8, CELLS = 32, DRAWS = 64, CANDIDATES = 16 };

/* Steering needs few digits, so F is the nearest of so many values, at even steps of z. */
enum { TABLE_SIZE = 4096 };

/* P(1) = floor + (1 - floor - lapse) F(z). The table runs from `first_z`, with so many `per_z`. */
typedef struct {
    const double *table;
    double first_z, per_z;
    double floor, lapse;
} search_curve;

/* What is kept of the rows. Cells end at centre + width sinh(u), for even steps of u. */
typedef struct {
    double centres[ROWS], widths[ROWS];
    /* The log of each row's mass, and the shares of it in its cells. */
    double log_masses[ROWS];
    float shares[CELLS][ROWS];
} search_rows;

/* The rows of one channel, laid out. A cell's weight is product * exp(exponent). */
typedef struct {
    double scales[ROWS], first_u[ROWS], step_u[ROWS];
    double edges[CELLS + 1][ROWS], middles[CELLS][ROWS], slopes[CELLS][ROWS];
    double products[CELLS][ROWS], exponents[CELLS][ROWS];
    int has_exponents;
    /* Where each row's mass lies: its centre and width, and the latter in cells. */
    double centres[ROWS], widths[ROWS], spreads[ROWS];
} search_grid;

/* Equally likely curves, and two quantities of each that are sought, with mean 0. */
typedef struct {
    double locations[DRAWS], slopes[DRAWS], targets[2][DRAWS];
} search_draws;

typedef struct {
    /* Fills the edges, middles and slopes, given the scales, so that each row spans `low` to
     * `high`. */
    void (*lay_out)(const search_rows *rows, double low, double high, search_grid *grid);
    /* Starts the weights from the shares of `rows`, or from the cells' sizes if that is NULL. */
    void (*begin)(const search_rows *rows, search_grid *grid);
    /* Multiplies the weights by the likelihood of a count. */
    void (*weigh)(const search_curve *curve, double level, double ones, double zeros,
                  search_grid *grid);
    /* Moves the products into the exponents, before they can underflow. */
    void (*fold)(search_grid *grid);
    /* Turns the weights into shares, adds their sums to the masses, and finds where they lie. */
    void (*finish)(search_grid *grid, search_rows *rows);
    /* In proportion to the variance of the targets that the share of ones at each level would
     * explain. Its own variance is that of `trials`, plus `distrust` times the square of the rarer
     * outcome's rate. */
    void (*explain)(const search_curve *curve, const search_draws *draws, double trials,
                    double distrust, const double *levels, double *explained);
} search_kernels;

DECLARE_TABLES(search)

#endif
