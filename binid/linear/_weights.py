"""The base of every result that holds the weights of a linear model."""

# ruff: noqa: RUF009  (the defaults are immutable)

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from binid._core.results import Result
from binid._core.status import ERROR, HIGH, LOW, VALUE, Role
from binid._core.types import FloatArray
from binid.linear._inputs import RegressorsLike, as_regressors, column_names, require_same_order
from binid.linear._lagged import Lagged, Lags, transfer_function
from binid.linear._rows import predict

_LAGS = "taps", "delay", "poles"


class _Derived:
    """The default of a field that follows from the others. It takes no room in a pickle."""

    def __init__(self, derive: Callable[[Any], Any]) -> None:
        self._derive = derive

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, result: Any, value: Any) -> None:
        if value is not self:
            vars(result)[self._name] = value

    def __get__(self, result: Any, owner: type) -> Any:
        if result is None:
            return self
        value = vars(result)[self._name] if self._name in vars(result) else self._derive(result)
        if isinstance(value, np.ndarray):
            value.setflags(write=False)
        return value


def _derived(derive: Callable[[Any], Any]) -> Any:
    return _Derived(derive)


def _unknown(fill: float, axes: int = 1) -> Any:
    return _Derived(lambda fit: np.broadcast_to(fill, fit.coef.shape * axes))


def lags_of(X: RegressorsLike) -> dict[str, Any]:
    """The fields of `Weights` that say what the columns of X are."""
    lags = {name: getattr(X, name) for name in _LAGS} if isinstance(X, Lagged) else {}
    return lags | {"_names": column_names(X)}


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Weights(Result):
    """The weights of a linear model, and how far to trust them.

    Attributes
    ----------
    coef, intercept
        The weights, in the order of the columns of X, and the constant: 0 unless one was fitted.
    stderr, intercept_stderr, cov
        Large-sample standard errors, and the covariance of `coef`. NaN where not calibrated.
    low, high
        Intervals for `coef` that all hold together with probability `confidence`; ±inf where
        nothing is proven.
    taps, delay, poles
        Those of the `Lagged` that was fitted. `taps` and `delay` are None for an array.
    n
        The observations used.
    """

    _summary: ClassVar[tuple[str, ...]] = (
        "coef",
        "intercept",
        "stderr",
        "confidence",
        "n",
        "status",
    )
    _roles: ClassVar[Mapping[str, Role]] = {
        "coef": VALUE,
        "intercept": VALUE,
        "stderr": ERROR,
        "intercept_stderr": ERROR,
        "cov": ERROR,
        "low": LOW,
        "high": HIGH,
    }
    _columns: ClassVar[tuple[str, ...]] = (
        "coef",
        "stderr",
        "low",
        "high",
        "confidence",
        "intercept",
        "n",
    )

    coef: FloatArray
    n: int
    intercept: float = 0.0
    fitted_intercept: bool = _derived(lambda fit: fit.intercept != 0)
    cov: FloatArray = _unknown(np.nan, 2)
    stderr: FloatArray = _derived(lambda fit: np.sqrt(fit.cov.diagonal()))
    intercept_stderr: float = _derived(lambda fit: np.nan if fit.fitted_intercept else 0.0)
    low: FloatArray = _unknown(-np.inf)
    high: FloatArray = _unknown(np.inf)
    confidence: float = 1.0
    taps: Lags | None = _derived(
        lambda fit: None if fit.delay is None else len(fit.coef) - fit.poles
    )
    delay: Lags | None = None
    poles: int = 0
    # The column names of the data frame that was fitted.
    _names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.status:
            self._freeze()
            return
        # Derived fields follow from the voided ones, and an intercept that is not fitted stays 0.
        fields, fitted = vars(self), self.fitted_intercept
        absent = self._roles.keys() - fields.keys()
        fields.update(dict.fromkeys(absent, np.nan))
        super().__post_init__()
        for name in absent:
            del fields[name]
        if not fitted:
            fields.update(intercept=0.0, intercept_stderr=0.0)

    def predict(self, X: RegressorsLike) -> FloatArray:
        """x·coef + intercept for every sample.

        Parameters
        ----------
        X
            An (n, dim) array, or a `Lagged` with the lags that were fitted.
        """
        regressors = X._regressors if isinstance(X, Lagged) else as_regressors(X)
        fitted = {name: getattr(self, name) for name in _LAGS if isinstance(X, Lagged)}
        if regressors.dim != len(self.coef):
            raise ValueError(f"X must have {len(self.coef)} columns; got {regressors.dim}")
        if self.delay is not None and any(getattr(X, name) != fitted[name] for name in fitted):
            raise ValueError(f"X must have the lags that were fitted, {fitted}; got {X!r}")
        require_same_order("X", column_names(X), self._names)
        predictions = predict(regressors, self.coef)
        predictions += self.intercept
        return predictions

    def to_ba(self) -> tuple[FloatArray, FloatArray]:
        """The numerator and the denominator, as `Lagged.to_ba` gives them."""
        if self.taps is None or self.delay is None:
            raise ValueError("the lags are not known, as X was an array; use Lagged.to_ba(coef)")
        if np.isnan(self.coef).any():
            raise ValueError(f"the weights are not known; got {self!r}")
        return transfer_function(self.coef, self.taps, self.delay)
