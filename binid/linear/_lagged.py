"""The regressors of FIR and ARX models."""

import functools
import math
import reprlib
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from binid._core.checks import (
    as_count,
    as_floats,
    as_real,
    as_signal,
    require_same_index,
    split_mask,
)
from binid._core.memory import require_room
from binid._core.types import BoolArray, FloatArray, RealArray
from binid.linear._regressors import Regressors
from binid.linear._rows import predict

# A number for one input, and a tuple for several.
Lags: TypeAlias = int | tuple[int, ...]

_MOST_LAGS = 2**60


def as_lags(name: str, value: Any, minimum: int, inputs: int) -> Lags:
    """A number of lags, or one for each of so many `inputs`."""
    several = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    if several and len(value) != inputs:
        raise ValueError(
            f"{name} must be a number, or one for each of the {inputs} columns of u;"
            f" got {reprlib.repr(value)}"
        )
    lags = tuple(as_count(name, each, minimum) for each in (value if several else [value] * inputs))
    if sum(lags) > _MOST_LAGS:
        raise ValueError(f"{name} must be at most 2**60; got {reprlib.repr(value)}")
    return lags if inputs > 1 else lags[0]


def as_gapped_signal(name: str, value: Any, samples: int) -> tuple[RealArray, BoolArray | None]:
    """One value per sample, and the mask if any is masked."""
    signal, mask = split_mask(name, value)
    return as_signal(name, signal, samples), None if mask is None else mask.reshape(samples)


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

    Row t is ``u[t-delay], ..., u[t-delay-taps+1]`` for each input in turn, and then
    ``output[t-1], ..., output[t-poles]``. There is one row per sample. Fits and risks leave out the
    rows before `first`, which reach back before the record; ``lagged @ coef`` predicts every
    sample, and takes the signals as zero there.

    Parameters
    ----------
    u
        The input signal, or several in shape (n, inputs). It is not copied.
    taps
        The number of weights of each input: a number, or one per input.
    delay
        The lag of an input's first weight, in samples: a number, or one per input.
    output
        The measured output, as long as `u`. Needed with `poles`. A masked sample reads as NaN, and
        `minimize_risk` and `empirical_risk` leave out the rows that hold it.
    poles
        The number of output weights.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> from binid import minimize_risk
    >>> u = np.random.default_rng(0).normal(size=500)
    >>> y = lfilter([0, 1, 0.5], [1, -0.8], u)
    >>> minimize_risk(Lagged(u, 2, delay=1, output=y, poles=1), y).coef.round(9)
    array([1. , 0.5, 0.8])
    """

    # The mask of the output, and the pandas objects that were given, by name.
    _gaps: BoolArray | None = None
    _labelled: tuple[tuple[str, Any], ...] = ()

    def __init__(
        self,
        u: ArrayLike,
        taps: int | Sequence[int],
        *,
        delay: int | Sequence[int] = 0,
        output: ArrayLike | None = None,
        poles: int = 0,
    ) -> None:
        signals, outputs = as_real("u", u), None
        if signals.ndim not in (1, 2) or signals.shape[1:] == (0,):
            raise ValueError(f"u must have shape (n,) or (n, inputs); got {signals.shape}")
        inputs, poles = math.prod(signals.shape[1:]), as_count("poles", poles)
        if poles > _MOST_LAGS:
            raise ValueError(f"poles must be at most 2**60; got {poles}")
        if output is not None:
            outputs, gaps = as_gapped_signal("output", output, len(signals))
            if gaps is not None and poles:
                outputs, self._gaps = np.where(gaps, np.nan, outputs), gaps.copy()
        elif poles:
            raise ValueError(f"output must be given with poles={poles}; got None")
        if signals is not u or outputs is not output:
            require_same_index(u=u, output=output)
            named = ("u", u), ("output", output)
            self._labelled = tuple(pair for pair in named if hasattr(pair[1], "iloc"))
        self._regressors = Regressors(
            signals if inputs > 1 else as_signal("u", signals),
            False,
            as_lags("taps", taps, 1, inputs),
            as_lags("delay", delay, 0, inputs),
            outputs,
            poles,
        )

    @property
    def u(self) -> RealArray:
        """The input signal, or a column for each of several."""
        signal: RealArray = self._regressors.inputs.array
        return signal

    @property
    def output(self) -> RealArray | None:
        """The output signal, or None without poles."""
        return self._regressors.outputs.array if self.poles else None

    @property
    def taps(self) -> Lags:
        """The number of input weights; a tuple for several inputs."""
        taps: Lags = self._regressors.input_taps
        return taps

    @property
    def delay(self) -> Lags:
        """The lag of the first input weight; a tuple for several inputs."""
        delay: Lags = self._regressors.delay
        return delay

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
        """(samples, all taps + poles)."""
        return self._regressors.samples, self._regressors.dim

    def __repr__(self) -> str:
        taps, delay = reprlib.repr(self.taps), reprlib.repr(self.delay)
        return f"Lagged({self.shape[0]} samples, taps={taps}, delay={delay}, poles={self.poles})"

    def __reduce__(self) -> tuple[Any, ...]:
        """The call that made it, so that a pickle names nothing private."""
        output = self.output if self._gaps is None else np.ma.MaskedArray(self.output, self._gaps)
        given = {"u": self.u, "output": output, **dict(self._labelled)}
        lags: dict[str, Any] = {"taps": self.taps, "delay": self.delay, "poles": self.poles}
        return functools.partial(type(self), **given, **lags), ()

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
        of z, as `dlsim` and `control.tf` do. `dlsim`'s warning about a delay is harmless. Several
        inputs give a row of the numerator each.

        Parameters
        ----------
        coef
            The input weights, then the output weights.
        """
        return transfer_function(self._as_coef(coef), self.taps, self.delay)
