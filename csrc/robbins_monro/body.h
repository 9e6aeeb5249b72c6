#include "robbins_monro/kernels.h"
#include "robbins_monro/rule.h"
#include "tile_steps.h"

/* Constant arguments of `advance_vector`, so that each use compiles to a loop of its own. */
enum {
    TOLD = 1,  /* one step of answers, which may be missing */
    ALONE = 2, /* no other vector hides the latency, so work out both outcomes ahead of the bit */
    PLAIN = 4  /* no history, no gain per channel and no quantile per step */
};

INLINE void advance_vector(const tile *work, const brackets *signal, schedule plan, int form,
                           ptrdiff_t lane, ptrdiff_t start, ptrdiff_t stop, history_cursor *kept,
                           int *failed)
{
    double *state = lane_state(work->state, lane, ROBBINS_MONRO_FIELDS);
    vdouble iterate = vload(FIELD(state, THRESHOLD)), count = vload(FIELD(state, COUNT));
    vdouble low = vload(FIELD(state, LOW)), high = vload(FIELD(state, HIGH));
    vdouble quantile = vload(FIELD(state, QUANTILE)), pinned = vload(FIELD(state, LAST_PINNED));
    /* The bit that a raw 0 stands for, and a raw 1. */
    vdouble if_zero = vload(FIELD(state, INVERTED)), if_one = 1 - if_zero;
    int real = real_lanes(work, lane);

    for (ptrdiff_t t = start; t < stop; t++) {
        vdouble step = form & TOLD ? vload(plan.steps + lane) : vsplat(plan.steps[t]);
        if (!(form & PLAIN) && plan.divide) step = vload(FIELD(state, GAIN)) / step;
        if (!(form & PLAIN) && plan.quantiles)
            quantile = form & TOLD ? vload(plan.quantiles + lane) : vsplat(plan.quantiles[t]);

        vmask answered = ~(vmask){0}, ones;
        if (form & TOLD) {
            vdouble bits = told_bits(work, lane);
            answered = bits >= 0, ones = bits > 0;
        } else {
            ones = observe(work, signal, t, lane, real, iterate, failed);
        }

        vdouble down = quantile - if_one, up = quantile - if_zero;
        vdouble next = form & ALONE
                           ? vselect(ones, next_iterate(iterate, step, down, low, high),
                                     next_iterate(iterate, step, up, low, high))
                           : next_iterate(iterate, step, vselect(ones, down, up), low, high);
        if (form & TOLD) next = vselect(answered, next, iterate);
        count += vwhere(answered, vsplat(1));
        pinned = vselect(answered & ((next <= low) | (next >= high)), count, pinned);

        if (!(form & PLAIN) && t == kept->step)
            keep(work, kept, lane, applied_thresholds(work, lane, iterate), answered,
                 ones ^ (if_zero > 0), next, next, next);
        iterate = next;
    }
    vstore(FIELD(state, THRESHOLD), iterate);
    vstore(FIELD(state, COUNT), count);
    vstore(FIELD(state, LAST_PINNED), pinned);
}

INLINE int advance_tile(const tile *work, schedule plan, int form)
{
    /* A few steps at a time, so that the processor overlaps neighbouring vectors. */
    ptrdiff_t stint = form & ALONE ? work->steps : 8;
    const brackets signal = work->signal;
    history_cursor first = first_kept(work), kept = first;
    int failed = 0;
    for (ptrdiff_t start = 0; start < work->steps && !failed; start += stint, first = kept) {
        ptrdiff_t stop = start + stint < work->steps ? start + stint : work->steps;
        for (ptrdiff_t lane = 0; lane < work->lanes; lane += WIDTH) {
            kept = first;
            advance_vector(work, &signal, plan, form, lane, start, stop, &kept, &failed);
        }
    }
    return failed;
}

static int advance(const tile *work, const schedule *plan)
{
    if (work->bits) return advance_tile(work, *plan, TOLD);
    int plain = !work->history.every && !plan->divide && !plan->quantiles;
    if (work->lanes <= WIDTH)
        return plain ? advance_tile(work, *plan, ALONE | PLAIN) : advance_tile(work, *plan, ALONE);
    return plain ? advance_tile(work, *plan, PLAIN) : advance_tile(work, *plan, 0);
}

const robbins_monro_kernels KERNEL_TABLE(robbins_monro) = {advance};
