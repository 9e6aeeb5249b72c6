"""Adaptive FIR filters."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_count, as_float, as_floats, require
from binid._core.state import Resumable, SavedState, State, pack_state
from binid._core.types import FloatArray, Floats
from binid.linear._lms_format1 import from_format_1
from binid.linear._lms_loop import Filter

MOST_TAPS = 2**24


class _AdaptiveFilter(Resumable):
    def _begin(
        self, taps: int, step: float, coef: ArrayLike | None, regularization: float | None
    ) -> None:
        self._taps, self._step = as_count("taps", taps, 1), step
        require("taps", taps, self._taps <= MOST_TAPS, f"at most {MOST_TAPS}")
        coef = np.zeros(self._taps) if coef is None else as_floats("coef", coef, -1e150, 1e150)
        if coef.shape != (self._taps,):
            raise ValueError(f"coef must have shape ({self._taps},); got {coef.shape}")
        self._filter = Filter(coef, step, isinstance(self, NLMS), regularization)

    @property
    def taps(self) -> int:
        """The number of weights."""
        return self._taps

    @property
    def step(self) -> float:
        """The step size."""
        return self._step

    @property
    def n(self) -> int:
        """The number of samples seen."""
        return self._filter.seen

    @property
    def coef(self) -> FloatArray:
        """A copy of the current weights. The first multiplies the newest sample."""
        return self._filter.coef()

    def update(self, u: ArrayLike, y: ArrayLike, *, adapt: ArrayLike = True) -> Floats:
        """Filter the next samples of the stream, learning from each in turn.

        The result is the same however the stream is cut into calls. A call that raises, or is
        interrupted, leaves the filter as it was. Samples whose squares overflow are refused, and an
        input below 1e-145 counts as silence.

        Parameters
        ----------
        u, y
            The input and the output to predict: two numbers, or two equally long vectors. The
            input is taken as zero before the first sample.
        adapt
            Whether to learn: one flag, or one per sample. Clear it during double talk.

        Returns
        -------
        float or ndarray
            y minus its prediction by the weights before each sample: the signal without its echo.
        """
        return self._filter.update(u, y, adapt)

    def _options(self) -> dict[str, float]:
        return {}

    def state(self) -> State:
        """Everything needed to go on, as a flat dict of arrays and numbers."""
        settings = {"taps": self.taps, "step": self.step} | self._options()
        return pack_state(type(self).__name__, **settings, **self._filter.save())

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild a filter, which goes on as if it had never stopped.

        Parameters
        ----------
        state
            What `state()` returned, or the file that `numpy.savez` made of it.
        """
        saved = SavedState(cls.__name__, state, from_format_1)
        options = {"step": saved.number("step")}
        if "regularization" in state:
            options["regularization"] = saved.number("regularization")
        constructor: Any = cls
        restored: Self = constructor(saved.integer("taps"), **options)
        entries = {
            name: saved.array(name, float, np.shape(blank))
            for name, blank in restored._filter.save().items()
            if name != "n"
        }
        seen, numbers = saved.integer("n"), np.concatenate(list(entries.values()), axis=None)
        saved.require(0 <= seen < 2**62 and not np.isnan(numbers).any(), "a number is out of range")
        restored._filter.load(seen, entries)
        return restored

    def __repr__(self) -> str:
        options = "".join(f", {name}={value:g}" for name, value in self._options().items())
        return f"{type(self).__name__}({self.taps}, step={self.step:g}{options}, n={self.n})"


class LMS(_AdaptiveFilter):
    """The least-mean-squares filter: ``coef += step * error * x``.

    `update` raises `ValueError` if the filter diverges.

    Parameters
    ----------
    taps
        The number of weights, at most 2**24.
    step
        The step size. Keep it well below 2 / (taps × the mean of u²).
    coef
        The first weights; zeros by default.
    """

    def __init__(self, taps: int, *, step: float, coef: ArrayLike | None = None) -> None:
        self._begin(taps, as_float("step", step, 0), coef, None)


class NLMS(_AdaptiveFilter):
    """The normalised LMS filter: ``coef += step * error * x / (x @ x + regularization)``.

    Parameters
    ----------
    taps
        The number of weights, at most 2**24.
    step
        Between 0 and 2. 1 learns fastest, and smaller steps average out more noise.
    coef
        The first weights; zeros by default.
    regularization
        A fixed number, in the units of u². By default it follows the data, whatever their units:
        it grows while the input is quieter than usual, or the error is more than wrong weights
        would explain. So pauses, clicks and double talk move the weights little.

    Examples
    --------
    >>> u = np.random.default_rng(0).normal(size=1000)
    >>> canceller = NLMS(2)
    >>> errors = canceller.update(u, np.convolve(u, [0.5, -0.25])[:1000])
    >>> canceller.coef.round(6)
    array([ 0.5 , -0.25])
    """

    def __init__(
        self,
        taps: int,
        *,
        step: float = 0.5,
        coef: ArrayLike | None = None,
        regularization: float | None = None,
    ) -> None:
        if regularization is not None:
            regularization = as_float("regularization", regularization, 0, ends="[)")
        self._regularization = regularization
        self._begin(taps, as_float("step", step, 0, 2), coef, regularization)

    def _options(self) -> dict[str, float]:
        return {} if self._regularization is None else {"regularization": self._regularization}
