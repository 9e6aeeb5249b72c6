# distutils: sources = csrc/posterior/baseline.c
"""A Gaussian posterior of weights, which takes rows one at a time or in batches."""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from binid._core.cpu cimport chosen_set
from binid._core.vectors cimport aligned, doubles
from binid._stats.kalman cimport random_word
from binid.systems.online._batch_means cimport BatchMeans

import numpy as np

cnp.import_array()

cdef extern from "posterior/kernels.h" nogil:
    ctypedef struct batch_sums:
        double *gram
        double *gradient
        double *score
        double *response

    ctypedef struct posterior_kernels:
        void (*look)(
            const double *, Py_ssize_t, Py_ssize_t, Py_ssize_t, const double *, forecast *
        ) noexcept nogil
        Py_ssize_t (*gather)(
            double *, Py_ssize_t, Py_ssize_t, const double *, const row_terms *, Py_ssize_t,
            const batch_sums *,
        ) noexcept nogil
        void (*correlate)(
            const double *, Py_ssize_t, Py_ssize_t, const double *, double *, double *
        ) noexcept nogil
        void (*dot)(
            const double *, Py_ssize_t, Py_ssize_t, Py_ssize_t, const double *, double *
        ) noexcept nogil
        void (*combine)(
            const double *, Py_ssize_t, Py_ssize_t, double, const double *, double *
        ) noexcept nogil
        void (*add_outer)(
            double *, Py_ssize_t, Py_ssize_t, double, const double *, const double *
        ) noexcept nogil
        void (*normal)(double, double *, double *) noexcept nogil
    const posterior_kernels *posterior_for(int)

cdef enum:
    DRAWS = VIEWS - 2
    # Of batch means: more give a steadier variance, and longer ones see slower noise.
    BLOCKS = 128

# A value this many times its column's unit may set a new one.
cdef double OUTGROWN = 1e3, ONE = 1
# A variance that is widened to this many times the prior's is brought back to it.
cdef double MOST_WIDENING = 100


cdef inline const posterior_kernels *kernels() noexcept nogil:
    return posterior_for(chosen_set())


cdef void normal(double z, double *pdf, double *cdf) noexcept nogil:
    kernels().normal(z, pdf, cdf)


cdef void correlate(
    const double *rows, Py_ssize_t width, Py_ssize_t count, const double *scores, double *previous,
    double *sums,
) noexcept nogil:
    kernels().correlate(rows, width, count, scores, previous, sums)


cdef inline void scale(double *values, Py_ssize_t count, double ratio) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        values[i] *= ratio


@cython.final
cdef class Posterior:
    """Starts at zero with standard deviation `vague`, in units that the first rows set."""

    def __cinit__(self, Py_ssize_t dim, double vague):
        cdef Py_ssize_t width = (dim + PADDING - 1) // PADDING * PADDING, j
        self.dim, self.width, self.vague = dim, width, vague
        self.memory = np.zeros((11 + DRAWS + VIEWS + 4 * width) * width + 7)
        self.batch_means = BatchMeans(width, BLOCKS)
        self.units = aligned(doubles(self.memory))
        self.mean = self.units + width
        self.anchor = self.mean + width
        self.energy = self.anchor + width
        self.response = self.energy + width
        self.draws = self.response + 3 * width
        self.factor = self.draws + DRAWS * width
        self.gradient = self.factor + width * width
        self.gram = self.gradient + width
        self.merged = self.gram + width * width
        self.lens = self.merged + width * width
        self.row = self.lens + VIEWS * width
        self.whitened = self.row + width
        self.gain = self.whitened + width
        self.lower = self.gain + width
        for j in range(dim):
            self.factor[j * width + j] = vague

    def arrays(self):
        """Views of the state, by name."""
        cdef Py_ssize_t dim = self.dim
        return dict(
            zip(("units", "mean", "anchor", "energy"), self.lines(self.units, 4)),
            response=self.lines(self.response, 3), draws=self.lines(self.draws, DRAWS),
            factor=self.lines(self.factor, dim), gradient=self.lines(self.gradient, 1)[0],
            gram=self.lines(self.gram, dim), merged=self.lines(self.merged, dim),
            block_sums=self.batch_means.sums[:, :dim],
        )

    cdef cnp.ndarray lines(self, const double *first, Py_ssize_t count):
        """A view of `count` lines of the state, without their padding."""
        cdef Py_ssize_t start = first - doubles(self.memory)
        return self.memory[start : start + count * self.width].reshape(count, -1)[:, : self.dim]

    cdef Posterior copy(self):
        cdef Posterior twin = Posterior(self.dim, self.vague)
        memcpy(twin.units, self.units, (self.lens - self.units) * sizeof(double))
        twin.batch_means.sums[:] = self.batch_means.sums
        twin.batch_means.resume(self.batch_means.rows)
        return twin

    cdef void focus(self) noexcept nogil:
        """Brings the lens up to date. A column without a unit shows as a huge variance."""
        cdef Py_ssize_t j, k
        cdef double unit
        cdef double *views
        for j in range(self.dim):
            unit, views = self.units[j], self.lens + j * VIEWS
            views[0] = unit * self.mean[j]
            views[1] = unit * (self.mean[j] - self.anchor[j])
            for k in range(DRAWS):
                views[2 + k] = unit * self.draws[k * self.width + j] if unit else 1e300

    cdef void look(self, const double *rows, Py_ssize_t count, forecast *out) noexcept nogil:
        """Each row's prediction, how far that is from the anchor's, and its rough variance."""
        kernels().look(rows, self.width, count, self.dim, self.lens, out)

    cdef void gather(
        self, double *rows, Py_ssize_t count, const row_terms *terms, Py_ssize_t first
    ) noexcept nogil:
        """Adds rows to the batch. In its errors of 1/root, each lies `score` above the mean."""
        cdef batch_sums sums
        cdef Py_ssize_t length
        while count:
            sums = batch_sums(self.gram, self.gradient, self.batch_means.open, self.response)
            length = min(count, self.batch_means.room())
            self.batch_means.advance(
                kernels().gather(rows, self.width, length, self.units, terms, first, &sums)
            )
            rows, first, count = rows + length * self.width, first + length, count - length

    cdef score_test merge(self) noexcept nogil:
        """Takes the batch in. With F the factor and LLᵀ = I + F gram Fᵀ, the new one is L⁻¹F."""
        cdef const posterior_kernels *k = kernels()
        cdef Py_ssize_t dim = self.dim, width = self.width, i, j
        cdef double *line
        cdef double *sums = self.gain
        cdef double *step = self.whitened
        cdef double pivot
        cdef score_test test = score_test(0, 0, 0)
        for i in range(dim):
            self.energy[i] += self.gram[i * width + i]
            self.row[i] = self.mean[i] - self.anchor[i]
            for j in range(i):
                self.gram[j * width + i] = self.gram[i * width + j]
        k.add_outer(self.merged, dim * width, 1, 1, &ONE, self.gram)
        k.combine(self.gram, width, dim, -1, self.row, self.gradient)
        k.dot(self.factor, width, dim, width, self.gradient, step)

        memset(self.lower, 0, width * width * sizeof(double))
        for j in range(dim):
            line = self.factor + j * width
            memset(self.row, 0, width * sizeof(double))
            k.combine(self.gram, width, dim, 1, line, self.row)
            k.dot(line, width, dim - j, width, self.row, sums)
            test.mean += sums[0]
            test.variance += 2 * sums[0] * sums[0]
            for i in range(1, dim - j):
                test.variance += 4 * sums[i] * sums[i]

            k.dot(
                self.lower + j * width, width, dim - j, (j + PADDING - 1) // PADDING * PADDING,
                self.lower + j * width, self.row,
            )
            # Only rounding can take a pivot below 1.
            pivot = sqrt(max(1 + sums[0] - self.row[0], 1.0))
            for i in range(1, dim - j):
                self.lower[(j + i) * width + j] = (sums[i] - self.row[i]) / pivot
            k.combine(self.factor, width, j, -1, self.lower + j * width, line)
            scale(line, width, 1 / pivot)
            for i in range(j):
                step[j] -= self.lower[j * width + i] * step[i]
            step[j] /= pivot
            test.seen += step[j] * step[j]

        k.combine(self.factor, width, dim, 1, step, self.mean)
        memcpy(self.anchor, self.mean, width * sizeof(double))
        memset(self.gradient, 0, (1 + width) * width * sizeof(double))
        return test

    cdef void redraw(self, uint64_t stream) noexcept nogil:
        """Fresh draws of the error, scaled so that their squares add up to a variance."""
        cdef Py_ssize_t draw, i
        memset(self.draws, 0, DRAWS * self.width * sizeof(double))
        for draw in range(DRAWS):
            for i in range(self.dim):
                self.gain[i] = (random_word(stream, draw * self.dim + i) & 1) - 0.5
            kernels().combine(
                self.factor, self.width, self.dim, 2 / sqrt(DRAWS), self.gain,
                self.draws + draw * self.width,
            )
        self.focus()

    cdef double variance_of(self, Py_ssize_t column) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t i
        for i in range(self.dim):
            total += self.factor[i * self.width + column] * self.factor[i * self.width + column]
        return total

    cdef bint outgrown_by(self, const double *row) noexcept nogil:
        """Whether `fit_units` has anything to do."""
        cdef Py_ssize_t j
        for j in range(self.dim):
            if outgrows(self, row[j], j):
                return True
        return False

    cdef void fit_units(self, const double *row) noexcept nogil:
        """Makes the row's values the units of the columns that they outgrow. Merge first."""
        cdef Py_ssize_t i, j
        cdef double growth
        cdef double *sums = self.batch_means.first
        for j in range(self.dim):
            if not outgrows(self, row[j], j):
                continue
            if self.units[j]:
                growth = min(fabs(row[j]) * self.units[j], self.vague / sqrt(self.variance_of(j)))
                self.mean[j] *= growth
                self.anchor[j] *= growth
                self.energy[j] /= growth * growth
                for i in range(self.batch_means.closed + 1):
                    sums[i * self.width + j] /= growth
                for i in range(self.dim):
                    self.merged[j * self.width + i] /= growth
                    self.merged[i * self.width + j] /= growth
                for i in range(3):
                    self.response[i * self.width + j] = 0
                for i in range(DRAWS + self.dim):  # the factor follows the draws
                    self.draws[i * self.width + j] *= growth
            self.units[j] = 1 / fabs(row[j])
        self.focus()

    cdef double select(self, const double *row) noexcept nogil:
        """The exact variance of the row's prediction. `update` then refers to this row."""
        cdef Py_ssize_t j
        for j in range(self.width):
            self.row[j] = row[j] * self.units[j]
        return whiten(self)

    cdef void update(self, double variance, double step, double kept) noexcept nogil:
        """Moves the row's prediction by `step` variances and keeps a share of its variance.

        This is Potter's update of the factor.
        """
        cdef const posterior_kernels *k = kernels()
        cdef double along[DRAWS]
        cdef double shrink = (sqrt(kept) - 1) / variance
        memset(self.gain, 0, self.width * sizeof(double))
        k.combine(self.factor, self.width, self.dim, 1, self.whitened, self.gain)
        k.add_outer(self.mean, self.width, 1, 1, &step, self.gain)
        k.add_outer(self.factor, self.width, self.dim, shrink, self.whitened, self.gain)
        k.dot(self.draws, self.width, DRAWS, self.width, self.row, along)
        k.add_outer(self.draws, self.width, DRAWS, shrink, along, self.gain)
        self.focus()

    cdef void add_energy(self, double weight) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.dim):
            self.energy[j] += weight * self.row[j] * self.row[j]

    cdef void widen(self, double ratio) noexcept nogil:
        """Multiplies every standard deviation by `ratio`, but takes none far beyond `vague`."""
        cdef Py_ssize_t width = self.width, j
        cdef double variance, most = self.vague * self.vague
        scale(self.draws, (DRAWS + width) * width, ratio)
        scale(self.batch_means.first, (self.batch_means.closed + 1) * width, 1 / ratio)
        scale(self.merged, width * width, (1 / ratio) ** 2)
        scale(self.gradient, (1 + width) * width, 1 / (ratio * ratio))
        scale(self.energy, 3 * width, 1 / (ratio * ratio))  # the response follows the energy
        scale(self.response + 2 * width, width, 1 / (ratio * ratio * ratio * ratio))
        cdef const double *variances = self.variances()
        for j in range(self.dim):
            if variances[j] > MOST_WIDENING * most:
                memset(self.row, 0, width * sizeof(double))
                self.row[j] = 1
                variance = whiten(self)
                self.update(variance, -self.mean[j] / (variance + most), most / variance)
                variances = self.variances()
        self.focus()

    cdef double select_size(self) noexcept nogil:
        """Like `select`, for the row whose `update` only scales the mean. Redraw after that.

        Its variance is the information on the weights' common size, were their direction known.
        """
        cdef const posterior_kernels *k = kernels()
        cdef Py_ssize_t dim = self.dim, width = self.width, i, j, best
        cdef double *system = self.lower
        cdef double *solution = self.whitened
        cdef double variance
        # Gaussian elimination, for factorᵀ solution = mean.
        memset(system, 0, width * width * sizeof(double))
        memcpy(solution, self.mean, width * sizeof(double))
        for i in range(dim):
            for j in range(dim):
                system[j * width + i] = self.factor[i * width + j]
        for j in range(dim):
            best = j
            for i in range(j + 1, dim):
                if fabs(system[i * width + j]) > fabs(system[best * width + j]):
                    best = i
            solution[j], solution[best] = solution[best], solution[j]
            for i in range(dim):
                system[j * width + i], system[best * width + i] = (
                    system[best * width + i], system[j * width + i]
                )
            for i in range(j + 1, dim):
                self.gain[i] = system[i * width + j] / system[j * width + j]
                solution[i] -= self.gain[i] * solution[j]
            k.add_outer(
                system + (j + 1) * width, width, dim - j - 1, -1, self.gain + j + 1,
                system + j * width,
            )
        for j in reversed(range(dim)):
            for i in range(j + 1, dim):
                solution[j] -= system[j * width + i] * solution[i]
            solution[j] /= system[j * width + j]
        k.dot(solution, width, 1, width, solution, &variance)
        return variance

    cdef const double *variances(self) noexcept nogil:
        """That of each weight, valid until the next call of any method."""
        cdef Py_ssize_t i, j
        cdef const double *line
        memset(self.gain, 0, self.width * sizeof(double))
        for i in range(self.dim):
            line = self.factor + i * self.width
            for j in range(self.dim):
                self.gain[j] += line[j] * line[j]
        return self.gain

    cdef double most_dispersion(self) noexcept nogil:
        """The most that correlated noise could multiply a score's variance by; 1 if none shows."""
        # Chance stays below the first; the second allows for noise that outlasts a block.
        cdef double by_chance = 1.3, beyond_blocks = 50, ratio = 0, due
        cdef Py_ssize_t j
        for j in range(self.dim):
            due = self.merged[j * self.width + j]
            if due > 0:
                ratio += self.batch_means.roughness(j, self.batch_means.closed) / due / self.dim
        return 1 + beyond_blocks * max(ratio - by_chance, 0.0)

    cdef double collinearity(self) noexcept nogil:
        """The sum of the variance inflation factors: what a batch's rounding is multiplied by."""
        cdef const double *variances = self.variances()
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.dim):
            total += variances[j] * self.energy[j]
        return total


cdef inline bint outgrows(Posterior posterior, double value, Py_ssize_t column) noexcept nogil:
    """A column's first value sets its unit, and so does a far larger one if its weight may be 0."""
    if posterior.units[column] == 0:
        return fabs(value) > TINY
    return (
        fabs(value) * posterior.units[column] > OUTGROWN
        and posterior.mean[column] * posterior.mean[column] < 25 * posterior.variance_of(column)
    )


cdef inline double whiten(Posterior posterior) noexcept nogil:
    cdef double variance
    cdef Py_ssize_t width = posterior.width
    kernels().dot(posterior.factor, width, posterior.dim, width, posterior.row, posterior.whitened)
    kernels().dot(posterior.whitened, width, 1, width, posterior.whitened, &variance)
    return variance
