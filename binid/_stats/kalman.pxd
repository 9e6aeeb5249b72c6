from libc.stdint cimport uint64_t


cdef extern from "kalman/kernels.h" nogil:
    enum: STEADY_RUNGS, DRIFT_RUNGS, MOST_TRACKED, SIDE_BIT, WEIGHT, SCALE, FIRST_MEAN
    const double USUAL_LAPSE, WANTED_ODDS, NORMAL_95
    Py_ssize_t BANK_LINES(Py_ssize_t dim)
    Py_ssize_t WORK_LINES(Py_ssize_t dim)

    ctypedef struct bank_vitals:
        double rows, ones, last_bit, streak, streak_chance, odds, followed, followed_norm

    ctypedef struct kalman_bank:
        Py_ssize_t dim, rungs
        bank_vitals *vitals
        double *work
        double low, high, vague

    ctypedef struct outlook:
        double median, spread, noise_share, doubt

    ctypedef struct lesson:
        double chance, score

    ctypedef struct marginal:
        double value, low, high

    ctypedef struct tracked:
        bank_vitals *vitals
        double threshold
        int bit
        uint64_t word

    ctypedef struct kalman_kernels:
        void (*open)(const kalman_bank *, double, double, double) noexcept nogil
        outlook (*look)(const kalman_bank *, const double *) noexcept nogil
        bint (*confine)(const kalman_bank *) noexcept nogil
        double (*choose)(const kalman_bank *, const outlook *, uint64_t) noexcept nogil
        lesson (*learn)(const kalman_bank *, double, int, double) noexcept nogil
        void (*diffuse)(
            const kalman_bank *, const double *, Py_ssize_t, double, double
        ) noexcept nogil
        void (*track)(tracked *, Py_ssize_t) noexcept nogil
        marginal (*summarise)(const kalman_bank *, Py_ssize_t) noexcept nogil
        Py_ssize_t (*best)(const kalman_bank *) noexcept nogil


cdef extern from "random.h" nogil:
    uint64_t channel_stream(uint64_t key, uint64_t channel)
    uint64_t random_word(uint64_t stream, uint64_t counter)


cdef enum:
    # Bits for each weight below which there is no estimate.
    FEWEST_ROUNDS = 4
    # A jump across the range takes a shorter streak than this.
    LONGEST_STREAK = 30


cdef const kalman_kernels *bank_kernels() noexcept nogil
cdef int bank_status(const kalman_bank *bank) noexcept nogil


cdef inline double *bank_line(const kalman_bank *bank, Py_ssize_t line) noexcept nogil:
    return <double *>(bank.vitals + 1) + line * bank.rungs
