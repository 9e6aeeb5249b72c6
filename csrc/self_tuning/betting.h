/* A confidence sequence by betting. Each candidate value has its own wealth, which starts at 1.
 *
 * If the value is above a threshold, a 1 there has conditional chance at most `target`; if it is at
 * or below, at least `target`. A candidate takes only the bets that it calls unfavourable, so the
 * true value's wealth is a supermartingale, and by Ville's inequality it ever reaches 1 / (1 −
 * confidence) with probability at most 1 − confidence. A cell keeps a lower bound on the wealth of
 * its candidates, and is refuted for good once that reaches the goal. */
#include "opening/curve.h"
#include "self_tuning/kernels.h"
#include "special.h"

#define REFUTED 1e30

static void open_cells(wealth_cells *bets, double confidence)
{
    bets->log_goal = -vlog1p(vsplat(-confidence))[0];
    bets->cells = 1;
    bets->edge[0] = -INFINITY;
    bets->edge[1] = INFINITY;
}

/* Clamped, because a saved state may hold anything. */
INLINE int cell_count(const wealth_cells *bets)
{
    return bets->cells > 0 ? bets->cells < WEALTH_CELLS ? (int)bets->cells : WEALTH_CELLS : 0;
}

INLINE double proven_low(const wealth_cells *bets) { return bets->edge[0]; }
INLINE double proven_high(const wealth_cells *bets) { return bets->edge[cell_count(bets)]; }

/* The cell that holds `value`, or the nearest. */
INLINE int cell_of(const wealth_cells *bets, double value)
{
    uint64_t below = 0, inner = ((1ull << cell_count(bets)) - 1) >> 1;
    for (int j = 0; j < WEALTH_CELLS; j += WIDTH)
        below |= (uint64_t)vbits(vload(bets->edge + 1 + j) < value) << j;
    return __builtin_popcountll(below & inner);
}

/* Merges the two neighbours for which taking the smaller wealth costs least. Returns the index of
 * the edge that goes. */
static int merge_cheapest(wealth_cells *bets, double near, double reach)
{
    double *edge = bets->edge, *wealth = bets->log_wealth, costs[WEALTH_CELLS];
    vdouble cheapest = vsplat(INFINITY);
    for (int j = 0; j < WEALTH_CELLS; j += WIDTH) { /* costs[j] is for cells j and j + 1 */
        int at = j + WIDTH < WEALTH_CELLS ? j : j - 1;
        vdouble step = vload(wealth + at + 1) - vload(wealth + at), shared = vload(edge + at + 1);
        vdouble width = vselect(step > 0, vload(edge + at + 2) - shared, shared - vload(edge + at));
        vdouble cost = (vmin(vabs(step), vsplat(MERGE_NATS)) + MERGE_COST) *
                       vmin(width / (vabs(shared - near) + reach), vsplat(MERGE_WIDTH));
        vstore(costs + at, cost);
        cheapest = vmin(cost, cheapest);
    }
    double least = INFINITY;
    EACH_LANE(i) least = at_most(cheapest[i], least);
    int chosen = 1;
    while (chosen < WEALTH_CELLS - 1 && costs[chosen - 1] != least) chosen++;
    wealth[chosen] = at_most(wealth[chosen - 1], wealth[chosen]);
    memmove(wealth + chosen - 1, wealth + chosen, (WEALTH_CELLS - chosen) * sizeof(double));
    memmove(edge + chosen, edge + chosen + 1, (WEALTH_CELLS - chosen) * sizeof(double));
    bets->cells = WEALTH_CELLS - 1;
    return chosen;
}

/* Makes `threshold` an edge, so that bets there reach every candidate beyond it. */
static void cut_at(wealth_cells *bets, double threshold, double near, double reach)
{
    int cells = cell_count(bets);
    if (!(bets->edge[0] < threshold && threshold < bets->edge[cells])) return;
    int cell = cell_of(bets, threshold);
    /* An edge close by serves as well, whereas each merge that a new one forces loses wealth. */
    if (at_most(threshold - bets->edge[cell], bets->edge[cell + 1] - threshold) <=
        NEAR_EDGE * reach)
        return;
    if (cells == WEALTH_CELLS) {
        cell -= merge_cheapest(bets, near, reach) <= cell;
        cells--;
    }
    size_t tail = (cells - cell) * sizeof(double);
    memmove(bets->log_wealth + cell + 1, bets->log_wealth + cell, tail);
    memmove(bets->edge + cell + 2, bets->edge + cell + 1, tail);
    bets->edge[cell + 1] = threshold;
    bets->cells = cells + 1;
}

/* Settles the bets on what one or two probes have seen. The chance of a 1 there was predicted
 * beforehand. Only cells wholly on the doubting side take part. */
INLINE void settle(wealth_cells *bets, const probe *at, int probes, double target)
{
    double logs[] = {1, 1, 1, 1}, gain[2], sign[2];
    const double *facing[2]; /* the edge of each cell that is to lie beyond the threshold */
    for (int i = 0; i < probes; i++) {
        /* The bolder a prediction, the more it leans on the curve's shape, and the less is staked.
         */
        double edge = at[i].chance - target;
        double stake = (1 - CAUTION * at_least(edge / (1 - target), -edge / target)) * edge;
        logs[2 * i] = 1 + stake / target, logs[2 * i + 1] = 1 - stake / (1 - target);
        facing[i] = bets->edge + !(stake > 0), sign[i] = copysign(1, stake);
    }
    for (int j = 0; j < 2 * probes; j += WIDTH) vstore(logs + j, vlog(vload(logs + j)));
    for (int i = 0; i < probes; i++)
        gain[i] =
            at[i].seen.ones * logs[2 * i] + (at[i].seen.trials - at[i].seen.ones) * logs[2 * i + 1];
    for (int j = 0, cells = cell_count(bets); j < (cells + LANES - 1) / LANES * LANES; j += WIDTH) {
        vdouble wealth = vload(bets->log_wealth + j);
        for (int i = 0; i < probes; i++)
            wealth +=
                vwhere(sign[i] * vload(facing[i] + j) >= sign[i] * at[i].applied, vsplat(gain[i]));
        vstore(bets->log_wealth + j, vselect(wealth >= bets->log_goal, vsplat(REFUTED), wealth));
    }
}

/* Narrows the interval past the refuted cells at its ends. */
INLINE void drop_refuted(wealth_cells *bets)
{
    int cells = cell_count(bets), first = 0;
    while (cells > 0 && bets->log_wealth[cells - 1] == REFUTED) cells--;
    while (first < cells && bets->log_wealth[first] == REFUTED) first++;
    if (first) {
        memmove(bets->log_wealth, bets->log_wealth + first, (cells - first) * sizeof(double));
        memmove(bets->edge, bets->edge + first, (cells - first + 1) * sizeof(double));
    }
    bets->cells = cells - first;
}
