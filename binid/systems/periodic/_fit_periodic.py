"""From the output levels of a periodic input to the weights of the system."""

import math

import numpy as np
import scipy
from numpy.typing import ArrayLike

from binid._core.checks import as_count, as_flag, require_same_index
from binid._core.memory import require_room
from binid._core.ranges import blocks
from binid._core.results import Estimate
from binid._core.status import Status
from binid._core.types import FloatArray
from binid._core.workers import as_threads, map_tasks
from binid._stats.factors import one_norm
from binid.systems._system_estimate import SystemEstimate
from binid.systems.periodic._inverse import invert
from binid.systems.periodic._levels import Levels
from binid.systems.periodic._misfit import errors_refute, intervals_refute
from binid.systems.periodic._periodic_sensor import as_period
from binid.systems.periodic._rational import fit_rational, lags_of_period

# A spectral line or a singular value below this share of the largest is rounding.
_NEGLIGIBLE = 1e-12
# The normal equations serve up to this condition number.
_WORST_CONDITION = 1e6
# Numbers in a block of FFTs, which should fit the cache, and in one of a matrix product, which must
# outweigh the Gram matrix that it changes.
_TASK, _UPDATE = 2**17, 2**20
_CAUSES = {
    Status.MISFIT: "the levels refute the model: add taps or poles, change the delay, or pass "
    "intercept=True",
    Status.UNIDENTIFIED: "too few phases are left to tell the weights: fit fewer",
    Status.PARTIAL: "some phases failed, and are left out",
}


def fit_periodic(
    u: ArrayLike,
    levels: Estimate | ArrayLike,
    taps: int,
    *,
    poles: int = 0,
    delay: int = 0,
    intercept: bool = False,
    workers: int = 1,
) -> SystemEstimate:
    """Fit an FIR or rational model to the steady output at each phase of a periodic input.

    The fit is by least squares on the levels. Their standard errors carry over to the weights;
    where they have none, the scatter about the fit stands in. Without `poles` their intervals
    carry over too. A failed phase is left out, with the status `PARTIAL`; if the rest cannot
    tell the weights, these are NaN and the status is `UNIDENTIFIED` as well. If the levels'
    standard errors or intervals refute the model, as when it has too few taps, the status is
    `MISFIT`, which voids those of the weights.

    Parameters
    ----------
    u
        One period of the input, such as `periodic_input(taps)`.
    levels
        An `Estimate` with one channel per sample of `u`, or an array of the values. A phase has
        failed if it is NaN, masked or `AT_BOUND`.
    taps, poles, delay
        The model, as in `Lagged`.
    intercept
        Whether to fit a constant in the levels too, such as the comparator's offset.
    workers
        The number of threads that share out the taps of an FIR model. The result does not depend
        on it.

    Examples
    --------
    >>> import numpy as np
    >>> u = binid.periodic_input(2)
    >>> binid.fit_periodic(u, 0.5 * u - 0.3 * np.roll(u, 1), 2).coef.round(9)
    array([ 0.5, -0.3])

    From a recording, with a period in each row:

    >>> y = 0.5 * u - 0.3 * np.roll(u, 1) + np.random.default_rng(0).normal(0, 0.1, (2000, len(u)))
    >>> risk = 0.05 / len(u)
    >>> levels = binid.estimate(binid.RecordedSensor(y), (-2, 2), confidence=1 - risk, rng=0)
    >>> fit = binid.fit_periodic(u, levels, 2)
    >>> fit.coef.round(1), round(fit.confidence, 2)
    (array([ 0.5, -0.3]), 0.95)
    """
    taps, poles, delay = (
        as_count("taps", taps, 1),
        as_count("poles", poles),
        as_count("delay", delay),
    )
    intercept, given, u = as_flag("intercept", intercept), u, as_period(u)
    threads = as_threads(workers)
    require_same_index(u=given, levels=levels)
    known, dim = Levels.parse(levels, len(u)), taps + poles
    input_unit = float(np.abs(u).max()) or 1.0
    u = np.roll(u, delay % len(u)) / input_unit
    _require_excitation(u, dim, intercept)

    spare, status = int(np.count_nonzero(known.weight)) - dim - intercept, known.status
    solution = None
    if spare >= 0 and poles:
        solution, residual, flags = _fit_rational(u, known, taps, poles, intercept)
        status |= flags
    elif spare >= 0 and (solution := _fit_taps(u, known, taps, intercept, threads)) is not None:
        offset = solution[0, -1] if intercept else 0.0
        residual = known.value - _convolve(solution[0, :taps], u) - offset
    if solution is None:
        if not status & Status.PARTIAL:
            raise ValueError(
                f"u must excite {taps} taps; its frequencies are too weak or too close together "
                "to tell them apart. Use fewer, or periodic_input(taps)"
            )
        solution, status = np.full((4, dim + intercept), math.nan), status | Status.UNIDENTIFIED
    elif errors_refute(known, residual, u, spare) or (
        not poles and intervals_refute(known, residual)
    ):
        status |= Status.MISFIT
    elif known.stderr is None:
        solution[1] *= np.sum((known.weight * residual) ** 2) / spare if spare else math.nan

    units = np.r_[np.full(taps, known.unit / input_unit), np.ones(poles), [known.unit] * intercept]
    solution[1] = np.sqrt(np.maximum(solution[1], 0))
    coef, stderr, centre, radius = solution * units
    unproven = Status.UNIDENTIFIED | Status.UNSTEADY | Status.MISFIT
    proven = not (known.interval is None or poles or status & unproven)
    return SystemEstimate(
        coef=coef[:dim],
        stderr=stderr[:dim],
        low=(centre - radius)[:dim] if proven else np.full(dim, -math.inf),
        high=(centre + radius)[:dim] if proven else np.full(dim, math.inf),
        confidence=known.confidence if proven else 1.0,
        intercept=coef[-1] if intercept else 0.0,
        intercept_stderr=stderr[-1] if intercept else 0.0,
        fitted_intercept=intercept,
        delay=delay,
        poles=poles,
        n=known.n,
        status=status,
        _causes=_CAUSES,
    )


def _require_excitation(u: FloatArray, dim: int, intercept: bool) -> None:
    """Each line of the input's spectrum, on either side of zero, can tell one weight."""
    if len(u) < dim + intercept:
        raise ValueError(
            f"u must have a period of at least {dim + intercept} samples to excite that many "
            f"weights; got {len(u)}"
        )
    spectrum = np.abs(np.fft.fft(u))
    present = spectrum > _NEGLIGIBLE * spectrum.max()
    if (lines := np.count_nonzero(present[intercept:])) < dim:
        cause = f"it has no power at {len(u) - np.count_nonzero(present)} of {len(u)} frequencies"
        if not present[0] and not intercept:
            cause += ", and its mean is zero"
        raise ValueError(
            f"u must excite {dim} weights, and excites {lines}: {cause}. Use fewer, or "
            f"periodic_input({dim})"
        )


def _convolve(kernels: FloatArray, period: FloatArray) -> FloatArray:
    """The circular convolution of each kernel with one period."""
    # Periods such as 2ᵏ − 1 are slow lengths for an FFT, so wrap by hand and pad.
    history = kernels.shape[-1] - 1
    wrapped = np.r_[period[len(period) - history :], period]
    size = scipy.fft.next_fast_len(len(wrapped), real=True)
    product = np.fft.rfft(kernels, size) * np.fft.rfft(wrapped, size)
    return np.fft.irfft(product, size)[..., history : len(wrapped)]


def _design(blocks: list[FloatArray], intercept: bool) -> FloatArray:
    phases, columns = len(blocks[0]), sum(block.shape[1] for block in blocks)
    require_room(f"{columns} weights on {phases} phases", 40.0 * phases * columns, "use fewer")
    return np.hstack([*blocks, np.ones((phases, int(intercept)))])


def _left_inverse(design: FloatArray, weight: FloatArray) -> tuple[FloatArray, bool]:
    """The matrix from levels to their weighted least-squares fit, and whether that is unique."""
    sizes = np.linalg.norm(design, axis=0)
    sizes[sizes == 0] = 1
    inverse, rank = scipy.linalg.pinv(
        design * weight[:, None] / sizes, rtol=_NEGLIGIBLE, return_rank=True
    )
    return inverse * weight / sizes[:, None], rank == len(sizes)


def _fit_taps(
    u: FloatArray, known: Levels, taps: int, intercept: bool, threads: int
) -> FloatArray | None:
    """What `Levels.carry` gives for the taps, or None if they are not unique."""
    if taps == len(u):
        return known.carry(np.fft.irfft(1 / np.fft.rfft(u), taps), _convolve)
    solution = _fit_by_correlation(u, known, taps, intercept, threads)
    if solution is None:
        inverse, unique = _left_inverse(
            _design([lags_of_period(u, 0, taps)], intercept), known.weight
        )
        solution = known.carry(inverse) if unique else None
    return solution


def _fit_by_correlation(
    u: FloatArray, known: Levels, taps: int, intercept: bool, threads: int
) -> FloatArray | None:
    """Solves the normal equations without building the regressors; None if they are too poor."""
    phases, dim, squares = len(u), taps + intercept, known.weight**2
    require_room(f"taps={taps}", 32.0 * dim * dim, "use fewer taps")
    gram = scipy.linalg.toeplitz(np.fft.irfft(abs(np.fft.rfft(u)) ** 2, phases)[:dim])
    gram[taps:], gram[:, taps:], gram[taps:, taps:] = u.sum(), u.sum(), phases
    norm, lags, lowered = one_norm(gram), lags_of_period(u, 0, taps), np.flatnonzero(squares < 1)
    for start, stop in blocks(0, len(lowered), _UPDATE // dim):
        rows = _design([lags[lowered[start:stop]]], intercept)
        gram -= rows.T * (1 - squares[lowered[start:stop]]) @ rows
    gram /= norm
    if not invert(gram, threads) or not one_norm(gram) < _WORST_CONDITION:
        return None

    def carry(start: int, stop: int) -> FloatArray:
        rows = gram[start:stop] / norm
        matrix = _convolve(rows[:, :taps], u) + rows[:, taps:].sum(axis=1, keepdims=True)
        return known.carry(matrix * squares)

    return np.hstack(map_tasks(carry, blocks(0, dim, _TASK // phases), threads))


def _fit_rational(
    u: FloatArray, known: Levels, taps: int, poles: int, intercept: bool
) -> tuple[FloatArray, FloatArray, Status]:
    """What `Levels.carry` gives for the weights, the residual and a status."""
    require_room(
        f"{taps + poles} weights on {len(u)} phases", 40.0 * len(u) * (taps + poles), "use fewer"
    )
    coef, output, jacobian, status = fit_rational(u, known, taps, poles, intercept)
    inverse, unique = _left_inverse(jacobian, known.weight)
    solution = known.carry(inverse)
    solution[0] = coef
    if not unique:
        solution[1], status = math.nan, status | Status.NOT_UNIQUE
    return solution, known.value - output, status
