"""The regressors of FIR and ARX models."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from binid._core.checks import as_count, as_floats, as_signal
from binid._core.memory import require_room
from binid._core.types import FloatArray, RealArray
from binid.linear._regressors import Regressors
from binid.linear._rows import predict

# A number for one input, and a tuple for several.
Lags: TypeAlias = int | tuple[int, ...]

_MOST_LAGS = 2**60


def _as_lags(name: str, value: int, minimum: int) -> int:
    lags = as_count(name, value, minimum)
    if lags > _MOST_LAGS:
        raise ValueError(f"{name} must be at most 2**60; got {value!r}")
    return lags


def transfer_function(coef: FloatArray, taps: Lags, delay: Lags) -> tuple[FloatArray, FloatArray]:
    """`Lagged.to_ba`, of weights whose poles are those that follow the taps."""
    counts, delays = np.atleast_1d(taps), np.atleast_1d(delay)
    *numerators, feedback = np.split(coef, counts.cumsum())
    b = np.zeros((len(counts), max(*(delays + counts), len(feedback) + 1)))
    for row, start, weights in zip(b, delays, numerators, strict=True):
        row[start : start + len(weights)] = weights
    a = np.zeros(b.shape[1])
    a[0], a[1 : len(feedback) + 1] = 1, -feedback
    return b if len(b) > 1 else b[0], a


class Lagged:
    """The regressors of an FIR or ARX model, which binid never builds. Accepted wherever X is.

    Row t is ``u[t-delay], ..., u[t-delay-taps+1], output[t-1], ..., output[t-poles]``. There is
    one row per sample. Fits and risks leave out the rows before `first`, which reach back before
    the record; ``lagged @ coef`` predicts every sample, and takes the signals as zero there.

    Parameters
    ----------
    u
        The input signal. It is not copied.
    taps
        The number of input weights.
    delay
        The lag of the first input weight, in samples.
    output
        The measured output, as long as `u`. Needed with `poles`.
    poles
        The number of output weights.
    """

    __slots__ = ("_regressors",)

    def __init__(
        self,
        u: ArrayLike,
        taps: int,
        *,
        delay: int = 0,
        output: ArrayLike | None = None,
        poles: int = 0,
    ) -> None:
        u = as_signal("u", u)
        poles = _as_lags("poles", poles, 0)
        if output is not None:
            output = as_signal("output", output, len(u))
        elif poles:
            raise ValueError(f"output must be given with poles={poles}; got None")
        taps, delay = _as_lags("taps", taps, 1), _as_lags("delay", delay, 0)
        self._regressors = Regressors(u, False, taps, delay, output, poles)

    @property
    def u(self) -> RealArray:
        """The input signal."""
        signal: RealArray = self._regressors.inputs.array
        return signal

    @property
    def output(self) -> RealArray | None:
        """The output signal, or None without poles."""
        return self._regressors.outputs.array if self.poles else None

    @property
    def taps(self) -> int:
        """The number of input weights."""
        return self._regressors.taps

    @property
    def delay(self) -> int:
        """The lag of the first input weight."""
        return self._regressors.delay

    @property
    def poles(self) -> int:
        """The number of output weights."""
        return self._regressors.poles

    @property
    def first(self) -> int:
        """The first sample that has a complete row."""
        return self._regressors.first

    @property
    def shape(self) -> tuple[int, int]:
        """(samples, taps + poles)."""
        return self._regressors.samples, self._regressors.dim

    def __repr__(self) -> str:
        return (
            f"Lagged({self.shape[0]} samples, taps={self.taps}, delay={self.delay},"
            f" poles={self.poles})"
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> RealArray:
        """The matrix itself, for other libraries, with zeros before the record."""
        if copy is False:
            raise ValueError("a Lagged holds no matrix, so one cannot be had without a copy")
        require_room(f"the matrix of {self!r}", 8.0 * math.prod(self.shape), "use it as it is")
        return np.asarray(self._regressors.block(0, self.shape[0]), dtype)

    def _as_coef(self, coef: ArrayLike) -> FloatArray:
        coef = np.atleast_1d(as_floats("coef", coef))
        if coef.shape != self.shape[1:]:
            raise ValueError(f"coef must have shape {self.shape[1:]}; got {coef.shape}")
        return coef

    def __matmul__(self, coef: ArrayLike) -> FloatArray:
        """The one-step prediction of every sample."""
        return predict(self._regressors, self._as_coef(coef))

    def to_ba(self, coef: ArrayLike) -> tuple[FloatArray, FloatArray]:
        """The model's numerator and denominator, for `scipy.signal` and python-control.

        They have one length, so they mean the same in powers of 1/z, as `lfilter` reads them, and
        of z, as `dlsim` and `control.tf` do. Several inputs give a row of the numerator each.

        Parameters
        ----------
        coef
            The input weights, then the output weights.
        """
        return transfer_function(self._as_coef(coef), self.taps, self.delay)
