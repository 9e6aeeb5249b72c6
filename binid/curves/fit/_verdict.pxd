from binid.curves.fit._newton cimport Fit
from binid.curves.fit._residuals cimport Check
from binid.curves.fit._scan cimport Scan


# Why a curve is a `MISFIT`; or, the last, `UNFINISHED`.
cdef enum Cause:
    NO_CAUSE, SHAPE, SECOND_STEP, GREAT_RATE, GIVEN_RATE, FALL, EXCESS, OWN_SLOPE

# A curve for the levels that remain when so many are left out at each end.
cdef struct Verdict:
    Fit fit
    Check check
    Py_ssize_t left_out[2]
    Cause cause


cdef int judge(Scan scan, Verdict *verdict) except -1 nogil
