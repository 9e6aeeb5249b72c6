"""The per-row loops of the interior-point method."""

cimport cython
cimport numpy as cnp

from binid._core.vectors cimport as_vector, doubles, new_matrix, new_vector, zero_vector

cnp.import_array()


# A slope lies `below` under its top and `above` over its bottom. Those two ends have the
# multipliers `over` and `under`, whose difference tends to r − curvature·slope.
cdef struct ends:
    double below, above, over, under
    # After `aim`, the multipliers' goals if the slope stood still. After `follow`, their moves.
    double over_move, under_move


cdef inline double larger(double a, double b) noexcept nogil:
    return a if a > b else b


@cython.final
cdef class Barrier:
    """The variables of Mehrotra's primal-dual method, for one block of rows.

    A row's loss is the largest a·r − curvature·a²/2 over slopes a between `low` < 0 and `high` > 0,
    times its share. The products of distance and multiplier start near `level`. The caller keeps
    the `residuals` up to date, in place.
    """

    cdef readonly cnp.ndarray slopes, weights
    cdef cnp.ndarray residuals, moves, storage
    cdef ends *rows
    cdef Py_ssize_t count
    cdef double curvature

    def __cinit__(self, residuals, shares, double low, double high, double curvature, double level):
        self.residuals = as_vector(residuals, -1)
        cdef Py_ssize_t n = self.residuals.shape[0], i
        self.count, self.curvature, self.storage = n, curvature, new_matrix(n, 6)
        # Zero slopes are feasible for the dual, and every step keeps them so.
        self.slopes, self.weights, self.moves = zero_vector(n), new_vector(n), zero_vector(n)
        self.rows = <ends *>doubles(self.storage)
        cdef cnp.ndarray given = as_vector(shares, n)
        cdef const double *share = doubles(given)
        cdef const double *r = doubles(self.residuals)
        cdef double margin, over, under
        with nogil:
            for i in range(n):
                margin = level / ((high - low) * share[i])
                over, under = larger(r[i], 0) + margin, larger(-r[i], 0) + margin
                self.rows[i] = ends(high * share[i], -low * share[i], over, under, 0, 0)

    def advance(self, double slope_length, double multiplier_length):
        """Takes a step, once the residuals are those at its end, and sets the Newton `weights`.

        Returns the sums of loss(r) − (a·r − curvature·a²/2), by terms that do not cancel, of a·r,
        and of the products of distance and multiplier.
        """
        cdef const double *r = doubles(self.residuals)
        cdef const double *move = doubles(self.moves)
        cdef double *slope = doubles(self.slopes)
        cdef double *weight = doubles(self.weights)
        cdef double curvature = self.curvature, gap = 0, lines = 0, products = 0
        cdef double room, excess, reach
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.count):
                row = self.rows + i
                slope[i] += slope_length * move[i]
                row.below -= slope_length * move[i]
                row.above += slope_length * move[i]
                row.over += multiplier_length * row.over_move
                row.under += multiplier_length * row.under_move
                room, excess = row.below * row.above, r[i] - curvature * slope[i]
                weight[i] = room / (curvature * room + row.over * row.above + row.under * row.below)
                if curvature:
                    reach = min(max(excess / curvature, -row.above), row.below)
                    gap += reach * (excess - curvature * reach / 2)
                else:
                    gap += larger(row.below * excess, -row.above * excess)
                lines += slope[i] * r[i]
                products += row.over * row.below + row.under * row.above
        return gap, lines, products

    def aim(self, double centre, bint corrected):
        """Aims each product at `centre`, `corrected` for the last move's second-order term.

        Returns the slopes that Newton's step must balance.
        """
        cdef cnp.ndarray aimed = new_vector(self.count)
        cdef const double *r = doubles(self.residuals)
        cdef const double *slope = doubles(self.slopes)
        cdef const double *weight = doubles(self.weights)
        cdef double *move = doubles(self.moves)
        cdef double *aim = doubles(aimed)
        cdef double last
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.count):
                row, last = self.rows + i, move[i] if corrected else 0.0
                row.over_move = (centre + row.over_move * last) / row.below
                row.under_move = (centre - row.under_move * last) / row.above
                move[i] = weight[i] * (
                    r[i] - self.curvature * slope[i] - row.over_move + row.under_move
                )
                aim[i] = slope[i] + move[i]
        return aimed

    def shift(self, changes):
        """Allows for part of the step's `changes` of the predictions. Returns as `aim` does."""
        self.moves -= self.weights * changes
        return self.slopes + self.moves

    def follow(self, changes):
        """Completes the move, given the rest of those `changes`.

        Returns the inverses of the longest steps of the slopes and of the multipliers, and the
        terms of the sum of products in the one length, the other, and both.
        """
        cdef cnp.ndarray given = as_vector(changes, self.count)
        cdef const double *change = doubles(given)
        cdef const double *weight = doubles(self.weights)
        cdef double *move = doubles(self.moves)
        cdef double slope_rate = 1, multiplier_rate = 1, by_slope = 0, by_multiplier = 0
        cdef double by_both = 0, up, down
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.count):
                row = self.rows + i
                move[i] -= weight[i] * change[i]
                up, down = move[i] / row.below, -move[i] / row.above
                row.over_move += row.over * (up - 1)
                row.under_move += row.under * (down - 1)
                slope_rate = larger(larger(up, down), slope_rate)
                if -row.over_move > multiplier_rate * row.over:
                    multiplier_rate = -row.over_move / row.over
                if -row.under_move > multiplier_rate * row.under:
                    multiplier_rate = -row.under_move / row.under
                by_slope += move[i] * (row.under - row.over)
                by_multiplier += row.over_move * row.below + row.under_move * row.above
                by_both += move[i] * (row.under_move - row.over_move)
        return slope_rate, multiplier_rate, by_slope, by_multiplier, by_both
