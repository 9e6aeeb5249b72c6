/* A confidence sequence by betting. Each candidate value has its own wealth, which starts at 1.
 *
 * If the value is above a threshold, a 1 there has conditional chance at most `target`; if it is at
 * or below, at least `target`. A candidate takes only the bets that it calls unfavourable, so the
 * true value's wealth is a supermartingale, and by Ville's inequality it ever reaches 1 / (1 −
 * confidence) with probability at most 1 − confidence. A cell keeps a lower bound on the wealth of
 * its candidates, and is refuted for good once that reaches the goal. */
#include "bank/curve.h"
#include "self_tuning/kernels.h"
#include "special.h"

#define REFUTED 1e30

static void open_book(betting_book *book, double confidence)
{
    book->log_goal = -vlog1p(vsplat(-confidence))[0];
    book->cells = 1;
    book->edge[0] = -INFINITY;
    book->edge[1] = INFINITY;
}

/* Clamped, because a saved state may hold anything. */
INLINE int cell_count(const betting_book *book)
{
    return book->cells > 0 ? book->cells < WEALTH_CELLS ? (int)book->cells : WEALTH_CELLS : 0;
}

INLINE double proven_low(const betting_book *book) { return book->edge[0]; }
INLINE double proven_high(const betting_book *book) { return book->edge[cell_count(book)]; }

/* Merges the two neighbours for which taking the smaller wealth costs least. Returns the index of
 * the edge that goes. */
static int merge_cheapest(betting_book *book, double near, double reach)
{
    double *edge = book->edge, *wealth = book->log_wealth, costs[WEALTH_CELLS];
    vdouble cheapest = vsplat(INFINITY);
    for (int j = 0; j < WEALTH_CELLS; j += WIDTH) { /* costs[j] is for cells j and j + 1 */
        int at = j + WIDTH < WEALTH_CELLS ? j : j - 1;
        vdouble step = vload(wealth + at + 1) - vload(wealth + at), shared = vload(edge + at + 1);
        vdouble width = vselect(step > 0, vload(edge + at + 2) - shared, shared - vload(edge + at));
        vdouble cost = (vmin(vabs(step), vsplat(3)) + 0.05) *
                       vmin(width / (vabs(shared - near) + reach), vsplat(4));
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
    book->cells = WEALTH_CELLS - 1;
    return chosen;
}

/* Makes `threshold` an edge, so that bets there reach every candidate beyond it. */
static void cut_at(betting_book *book, double threshold, double near, double reach)
{
    int cells = cell_count(book), cell = 0;
    if (!(book->edge[0] < threshold && threshold < book->edge[cells])) return;
    for (int j = 1; j < cells; j++) cell += book->edge[j] < threshold;
    /* An edge close by serves as well, whereas each merge that a new one forces loses wealth. */
    if (at_most(threshold - book->edge[cell], book->edge[cell + 1] - threshold) <= 0.04 * reach)
        return;
    if (cells == WEALTH_CELLS) {
        cell -= merge_cheapest(book, near, reach) <= cell;
        cells--;
    }
    size_t tail = (cells - cell) * sizeof(double);
    memmove(book->log_wealth + cell + 1, book->log_wealth + cell, tail);
    memmove(book->edge + cell + 2, book->edge + cell + 1, tail);
    book->edge[cell + 1] = threshold;
    book->cells = cells + 1;
}

/* Settles bets on `seen` at `threshold`, where the chance of a 1 was predicted beforehand. Only
 * cells wholly on the doubting side take part. */
INLINE void settle(betting_book *book, double threshold, double predicted, double target,
                   tally seen)
{
    double stake = target + 0.75 * (predicted - target);
    vdouble odds = vsplat(1);
    odds[0] = stake / target, odds[1] = (1 - stake) / (1 - target);
    vdouble logs = vlog(odds);
    vdouble gain = vsplat(seen.ones * logs[0] + (seen.trials - seen.ones) * logs[1]);
    int cells = cell_count(book), on_ones = stake > target;
    for (int j = 0; j < (cells + LANES - 1) / LANES * LANES; j += WIDTH) {
        vmask doubts =
            on_ones ? vload(book->edge + j) >= threshold : vload(book->edge + j + 1) <= threshold;
        vdouble wealth = vload(book->log_wealth + j) + vwhere(doubts, gain);
        vstore(book->log_wealth + j, vselect(wealth >= book->log_goal, vsplat(REFUTED), wealth));
    }
}

/* Narrows the interval past the refuted cells at its ends. */
INLINE void drop_refuted(betting_book *book)
{
    int cells = cell_count(book), first = 0;
    while (cells > 0 && book->log_wealth[cells - 1] == REFUTED) cells--;
    while (first < cells && book->log_wealth[first] == REFUTED) first++;
    if (first) {
        memmove(book->log_wealth, book->log_wealth + first, (cells - first) * sizeof(double));
        memmove(book->edge, book->edge + first, (cells - first + 1) * sizeof(double));
    }
    book->cells = cells - first;
}
