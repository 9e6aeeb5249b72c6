"""What a search keeps of one channel, as `_layout.py` names it."""

from libc.stdint cimport int64_t


cdef extern from "search/kernels.h" nogil:
    enum: ROWS, CELLS, DRAWS, CANDIDATES, TABLE_SIZE

    ctypedef struct search_curve:
        const double *table
        double first_z, per_z, floor, lapse

    ctypedef struct search_rows:
        double centres[ROWS]
        double widths[ROWS]
        double log_masses[ROWS]
        float shares[CELLS][ROWS]

    ctypedef struct search_grid:
        double scales[ROWS]
        double edges[CELLS + 1][ROWS]
        double centres[ROWS]
        double widths[ROWS]
        double spreads[ROWS]

    ctypedef struct search_draws:
        double locations[DRAWS]
        double slopes[DRAWS]
        double targets[2][DRAWS]

    ctypedef struct search_kernels:
        void (*lay_out)(const search_rows *, double, double, search_grid *) noexcept nogil
        void (*begin)(const search_rows *, search_grid *) noexcept nogil
        void (*weigh)(const search_curve *, double, double, double, search_grid *) noexcept nogil
        void (*fold)(search_grid *) noexcept nogil
        void (*finish)(search_grid *, search_rows *) noexcept nogil
        void (*explain)(
            const search_curve *, const search_draws *, double, double, const double *, double *
        ) noexcept nogil

    const search_kernels *search_for(int)


# A count at one threshold, after `inverted`.
cdef struct Trip:
    double threshold, ones, trials

# Its trips follow it in memory: those that are over, and then the one that is asked for.
cdef struct Channel:
    # The options, in the user's units. What was not given is NaN.
    double low, high, floor, lapse, z, start, max_step, inverted
    # The bounds along the curve's axis. Below, lengths are in spans and places from the origin.
    double origin, span, least_log_scale, greatest_log_scale
    # The trips that are over, and those of them that the posterior has taken in.
    int64_t trips, absorbed
    # The grid stays where it is until so many have been taken in.
    int64_t due
    # The trials that the next threshold was chosen for, or 0; and the steps that a run took there.
    int64_t asked, steps
    # In the user's units, and infinite before there is one.
    double lowest_one, highest_zero
    # The answers that were taken in, each weighed as the posterior trusts it.
    double weighed_ones, weighed_zeros
    # The rows' ln scales lie at centre + width sinh(u), for even steps of u.
    double scale_centre, scale_width
    search_rows rows


cdef inline Trip *trips_of(const Channel *channel) noexcept nogil:
    return <Trip *>(channel + 1)
