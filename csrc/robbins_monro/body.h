#include "robbins_monro/kernels.h"
#include "robbins_monro/rule.h"
#include "tile_steps.h"

/* Constant arguments of `advance_vector`, so that each use compiles to a loop of its own. */
enum {
    TOLD = 1,  /* one step of answers, which may be missing */
    PLAIN = 2  /* no history, no gain per channel and no quantile per step */
};

/* Steps from `t` for as long as neither a bound nor the sensor is needed; returns where it stopped.
 * Both outcomes are ready when the bit is, so a step waits for one addition and one choice. */
INLINE ptrdiff_t coast(const brackets *signal, const double *steps, ptrdiff_t t, ptrdiff_t stop,
                       ptrdiff_t lane, int real, vdouble *iterate, vdouble down, vdouble up, vdouble low,
                       vdouble high)
{
    for (; t < stop; t++) {
        vmask sure, ones = bracketed(signal, t, lane, *iterate, &sure);
        vdouble step = vsplat(steps[t]);
        vdouble next = vselect(ones, moved(*iterate, step, down), moved(*iterate, step, up));
        if (UNLIKELY(~vbits(sure & (next > low) & (next < high)) & real)) break;
        *iterate = next;
    }
    return t;
}

INLINE void advance_vector(const tile *work, const brackets *signal, schedule plan, int form,
                           ptrdiff_t lane, history_cursor kept, int *failed)
{
    double *state = lane_state(work->state, lane, ROBBINS_MONRO_FIELDS);
    vdouble iterate = vload(FIELD(state, THRESHOLD)), count = vload(FIELD(state, COUNT));
    vdouble low = vload(FIELD(state, LOW)), high = vload(FIELD(state, HIGH));
    vdouble quantile = vload(FIELD(state, QUANTILE)), pinned = vload(FIELD(state, LAST_PINNED));
    /* The bit that a raw 0 stands for, and a raw 1. */
    vdouble if_zero = vload(FIELD(state, INVERTED)), if_one = 1 - if_zero;
    int real = real_lanes(work, lane);

    for (ptrdiff_t t = 0, stop = form & TOLD ? 1 : work->steps; t < stop; t++) {
        if (form & PLAIN) {
            ptrdiff_t from = t;
            t = coast(signal, plan.steps, t, stop, lane, real, &iterate, quantile - if_one,
                      quantile - if_zero, low, high);
            count += (double)(t - from);
            if (t == stop) break;
        }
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

        vdouble surprise = vselect(ones, quantile - if_one, quantile - if_zero);
        vdouble next = next_iterate(iterate, step, surprise, low, high);
        if (form & TOLD) next = vselect(answered, next, iterate);
        count += vwhere(answered, vsplat(1));
        pinned = vselect(answered & ((next <= low) | (next >= high)), count, pinned);

        if (!(form & PLAIN) && t == kept.step) {
            ptrdiff_t at = next_row(work, &kept) + lane;
            vmask bits = ((ones ^ (if_zero > 0)) & 1) | ~answered;
            EACH_LANE(i) if (real >> i & 1)
                keep(work, at + i, work->applied ? work->applied[lane + i] : iterate[i],
                     (int)bits[i], next[i], -INFINITY, INFINITY);
        }
        iterate = next;
    }
    vstore(FIELD(state, THRESHOLD), iterate);
    vstore(FIELD(state, COUNT), count);
    vstore(FIELD(state, LAST_PINNED), pinned);
}

INLINE int advance_tile(const tile *work, schedule plan, int form)
{
    const brackets signal = work->signal;
    const history_cursor first = first_kept(work);
    int failed = 0;
    for (ptrdiff_t lane = 0; lane < work->lanes && !failed; lane += WIDTH)
        advance_vector(work, &signal, plan, form, lane, first, &failed);
    return failed;
}

static int advance(const tile *work, const schedule *plan)
{
    if (work->bits) return advance_tile(work, *plan, TOLD);
    int plain = !work->history.every && !plan->divide && !plan->quantiles;
    return plain ? advance_tile(work, *plan, PLAIN) : advance_tile(work, *plan, 0);
}

static void harmonic(double gain, double count, ptrdiff_t length, double *steps)
{
    vdouble divisor;
    EACH_LANE(i) divisor[i] = count + 1 + i;
    for (ptrdiff_t t = 0; t < length; t += WIDTH, divisor += WIDTH) vstore(steps + t, gain / divisor);
}

const robbins_monro_kernels KERNEL_TABLE(robbins_monro) = {advance, harmonic};
