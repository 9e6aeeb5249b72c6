"""The result of identifying a system."""

import dataclasses
import math
from typing import ClassVar

import numpy as np
import scipy
from numpy.typing import ArrayLike

from binid._core.checks import as_floats
from binid._core.status import ERROR, SCALE
from binid._core.types import FloatArray, Floats
from binid.linear._inputs import RegressorsLike, column_names, require_same_order
from binid.linear._lagged import Lagged
from binid.linear._weights import Weights
from binid.systems._spline import Curve, along


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SystemEstimate(Weights):
    """The system y = g(B/A · f(u)) + intercept + noise, and how far to trust it.

    Attributes
    ----------
    coef, stderr, cov
        The weights in `Lagged`'s order, with their large-sample standard errors and covariance;
        NaN where the data cannot tell.
    low, high
        Intervals that all hold together with probability `confidence`; ±inf where nothing is
        proven.
    intercept, intercept_stderr
        The fitted constant and its standard error, or 0 without `intercept=True`.
    taps, delay, poles
        How many weights each input has, the lag of its first, and how many of the last weights
        weigh past outputs. `taps` and `delay` are tuples for several inputs.
    scale, scale_stderr, log_likelihood, p_value
        From `fit_system`, and otherwise NaN: the noise's scale, the fit's log-likelihood, and a
        bound on the chance of data that fit this badly if the model held exactly.
    rest
        The input that `predict` assumes before its first sample: 0, or the mean of a record that
        was fitted with an intercept and lies well away from 0.
    n
        The observations used, or 0 if that is not known.
    """

    _roles: ClassVar = {**Weights._roles, "scale": SCALE, "scale_stderr": ERROR}

    scale: float = math.nan
    scale_stderr: float = math.nan
    log_likelihood: float = math.nan
    p_value: float = math.nan
    rest: Floats = 0.0
    _input_curves: tuple[Curve, ...] = ()
    _output_curve: Curve | None = None

    def input_curve(self, u: ArrayLike) -> FloatArray:
        """f at each value of `u`, whose last axis lists the inputs if there are several."""
        require_same_order("u", column_names(u), self._names)
        values, curves = as_floats("u", u), self._input_curves
        if len(curves) <= 1:
            return along(curves[0], values) if curves else values.copy()
        if values.shape[-1:] != (len(curves),):
            raise ValueError(f"u must have shape (..., {len(curves)}); got {values.shape}")
        return np.stack([along(curve, values[..., i]) for i, curve in enumerate(curves)], axis=-1)

    def output_curve(self, v: ArrayLike) -> FloatArray:
        """g at each value of `v`, the output of the linear block."""
        values = as_floats("v", v)
        return values.copy() if self._output_curve is None else along(self._output_curve, values)

    def predict(self, u: RegressorsLike) -> FloatArray:
        """The output without noise, simulated from the input alone.

        Parameters
        ----------
        u
            The input, (n,) or (n, inputs). For a `Lagged`, or a matrix with a column for each
            weight, the result is x · coef + intercept.
        """
        if isinstance(u, Lagged) or self.delay is None:
            return super().predict(u)
        require_same_order("u", column_names(u), self._names)
        values, inputs = as_floats("u", u), np.size(self.delay)
        if values.ndim == 2 and inputs != values.shape[1] == len(self.coef):
            return super().predict(values)
        if values.shape[1:] != (inputs,) and (values.ndim, inputs) != (1, 1):
            shape = "(n,)" if inputs == 1 else f"(n, {inputs})"
            raise ValueError(f"u must have shape {shape}; got {values.shape}")
        b, a = self.to_ba()
        rests = self.input_curve(np.broadcast_to(self.rest, inputs))
        signals = (self.input_curve(values.reshape(-1, inputs)) - rests).T
        response = np.zeros(len(values))
        for numerator, signal, rest in zip(np.atleast_2d(b), signals, rests, strict=True):
            response += scipy.signal.lfilter(numerator, np.trim_zeros(a, "b"), signal)
            response += rest and rest * numerator.sum() / a.sum()
        curved = response if self._output_curve is None else along(self._output_curve, response)
        return curved + self.intercept
