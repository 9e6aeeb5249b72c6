"""The base of every result, and the result that most estimators return."""

import dataclasses
import reprlib
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from binid._status import Status
from binid._typing import BoolArray, FloatArray, Floats, IntArray, Ints

_NUMPY_TYPES = (np.ndarray, np.generic)
# What these fields hold when no intercept is fitted, or no interval proven.
_UNREMARKABLE = {"intercept": 0, "confidence": 1}


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Frozen:
    """Fields that cannot change: arrays become read-only, and 0-d arrays plain numbers.

    Declare subclasses with the same decorator, and hand them arrays that nothing else holds.
    """

    _summary: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        fields = vars(self)
        for name, value in fields.items():
            if isinstance(value, _NUMPY_TYPES):
                if value.ndim:
                    value.setflags(write=False)
                else:
                    fields[name] = value.item()
        if type(status := fields.get("status")) is int:
            fields["status"] = Status(status)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self.__post_init__()

    def __repr__(self) -> str:
        shown = ((name, getattr(self, name)) for name in self._summary)
        fields = (
            f"{name}={_describe(name, value)}"
            for name, value in shown
            if name not in _UNREMARKABLE or value != _UNREMARKABLE[name]
        )
        return f"{type(self).__name__}({', '.join(fields)})"


def by_field(table: NDArray[Any], channels: int | None) -> Any:
    """The rows of a table with a column per channel; plain numbers if `channels` is None."""
    return table.ravel().tolist() if channels is None else table


def _describe(name: str, value: Any) -> str:
    if isinstance(value, Status):
        return str(value)
    if name == "status":
        codes, counts = np.unique(value, return_counts=True)
        tally = (f"{n} {Status(int(code))}" for code, n in zip(codes, counts, strict=True))
        return f"[{', '.join(tally)}]"
    if isinstance(value, np.ndarray):
        short = np.array2string(
            value, threshold=6, edgeitems=2, separator=", ", formatter={"float": "{:.7g}".format}
        )
        return " ".join(short.split())
    return f"{value:.7g}" if isinstance(value, float) else repr(value)


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(Frozen):
    """An answer with a `Status`: one flag, or an integer array with a flag per channel."""

    status: Status | IntArray

    @property
    def ok(self) -> bool | BoolArray:
        """Whether the status is `Status.OK`, per channel."""
        return self.status == 0

    def has(self, flags: Status) -> bool | BoolArray:
        """Whether the status holds any of `flags`, per channel; for `Status.OK`, whether it is."""
        if not isinstance(flags, Status):
            raise TypeError(f"flags must be a binid.Status; got {reprlib.repr(flags)}")
        return self.status & flags != 0 if flags else self.ok


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class History(Frozen):
    """The recorded steps of a run; each array is (steps,) or (steps, channels).

    Attributes
    ----------
    thresholds, bits
        What was applied and what came back, after `inverted`; a bit of −1 is no answer.
    values, low, high
        The estimate and its interval after that step.
    every
        Row i is step (i + 1) × `every`.
    """

    _summary = ("every", "values")

    thresholds: FloatArray
    bits: NDArray[np.int8]
    values: FloatArray
    low: FloatArray
    high: FloatArray
    every: int


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Estimate(Result):
    """One value per channel, and how far to trust it.

    Attributes
    ----------
    value, stderr
        The estimate and its large-sample standard error; NaN where the data cannot tell.
    low, high
        An interval that holds the value with probability `confidence`; ±inf where nothing is
        proven.
    n
        The observations used.
    history
        The recorded steps, or None.
    """

    _summary = ("value", "low", "high", "stderr", "n", "status")

    value: Floats
    low: Floats
    high: Floats
    stderr: Floats
    n: Ints
    confidence: Floats
    history: History | None = None
