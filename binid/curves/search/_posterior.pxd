cimport cython
from libc.math cimport log

from binid.curves.search._channel cimport ROWS, Channel, search_curve, search_grid, search_kernels


# Roughly where the posterior under these rates lies, along the curve's axis.
cdef struct Guess:
    double location, scale, location_error, scale_error, correlation, floor, lapse

cdef struct Summary:
    # Logs of Bayes factors: for a curve against one rate at every threshold, and for a greater
    # floor or lapse against those that were given.
    double rise, strays
    Guess given, raised

cdef enum:
    # A count weighs no more than one with this many of its rarer outcome. More is better for an
    # exact model; fewer take the trips nearer to a far quantile, where a wrong shape shows.
    TRUSTED = 400


@cython.final
cdef class Posterior:
    cdef const search_kernels *kernels
    cdef object table
    cdef search_curve shape
    cdef bint log

    # The channel last brought up to date, and the rates that it is read under.
    cdef Channel *channel
    cdef double floor, lapse, strays
    cdef search_grid grid
    # Each row's ln scale, its extent in that, and its share of the mass; and the log of their sum.
    cdef double log_scales[ROWS]
    cdef double heights[ROWS]
    cdef double masses[ROWS]
    cdef double log_total, first_u, step_u

    cdef void catch_up(self, Channel *channel) noexcept nogil
    cdef search_curve curve(self, double trials) noexcept nogil
    cdef void summarise(self, Channel *channel, Summary *summary) noexcept nogil


cdef double flat_evidence(const Channel *channel) noexcept nogil


cdef inline double place_of(Posterior posterior, double threshold) noexcept nogil:
    cdef double level = log(threshold) if posterior.log else threshold
    return (level - posterior.channel.origin) / posterior.channel.span
