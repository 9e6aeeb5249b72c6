"""The base of every result, and the result that most estimators return."""

import dataclasses
import reprlib
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from binid._core.status import ERROR, HIGH, LOW, REASONS, VALUE, Role, Status
from binid._core.types import Bools, FloatArray, Floats, Ints, Statuses, Strings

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
        self._freeze()

    def _freeze(self) -> None:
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
        # A field that an earlier release lacked takes its default.
        vars(self).update(fields)
        self._freeze()

    def __repr__(self) -> str:
        shown = ((name, getattr(self, name)) for name in self._summary)
        fields = (
            f"{name}={_describe(name, value)}"
            for name, value in shown
            if name not in _UNREMARKABLE or value != _UNREMARKABLE[name]
        )
        return f"{type(self).__name__}({', '.join(fields)})"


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
    """An answer with a `Status`: one flag, or an integer array with a flag per channel.

    Build it with every number that was found: the status voids those that `_roles` lists.
    """

    # Fields whose first axes are the channels.
    _roles: ClassVar[Mapping[str, Role]] = {}
    # The attributes in `to_dict`, which broadcast against the status.
    _columns: ClassVar[tuple[str, ...]] = ()

    status: Statuses
    # What to say of a flag in place of its general reason: one text, or one per channel.
    _causes: Mapping[Status, Strings] | None = None

    def __post_init__(self) -> None:
        status, fields = self.status, vars(self)
        raised = int(np.bitwise_or.reduce(status, None) if type(status) is np.ndarray else status)
        for name, role in self._roles.items() if raised else ():
            if raised & role.voided_by:
                voided = np.asarray(status & role.voided_by != 0)
                voided = voided.reshape(voided.shape + (1,) * (np.ndim(fields[name]) - voided.ndim))
                fields[name] = np.where(voided, role.void, fields[name])
        self._freeze()

    @property
    def ok(self) -> Bools:
        """Whether the status is `Status.OK`, per channel."""
        return self.status == 0

    @property
    def reason(self) -> Strings:
        """The status in words, with what to try, per channel; empty where it is `Status.OK`."""
        if "reason" not in vars(self):
            vars(self)["reason"] = self._in_words()
        return vars(self)["reason"]

    def _in_words(self) -> Strings:
        words = np.full(np.shape(self.status), "", object)
        for flag, general in REASONS.items():
            if (flagged := np.asarray(self.has(flag))).any():
                cause = np.asarray((self._causes or {}).get(flag, general), object)
                before, added = words[flagged], np.broadcast_to(cause, words.shape)[flagged]
                words[flagged] = np.where(before == "", added, before + "; " + added)
        words.setflags(write=False)
        return words[()]

    def to_dict(self) -> dict[str, NDArray[Any]]:
        """Columns for a `pandas.DataFrame`: a row for each channel, in C order, or each weight."""
        names = *self._columns, "status", "ok", "reason"
        columns = np.broadcast_arrays(*(getattr(self, name) for name in names))
        return {name: column.flatten() for name, column in zip(names, columns, strict=True)}

    def has(self, flags: Status) -> Bools:
        """Whether the status holds any of `flags`, per channel; for `Status.OK`, whether it is."""
        if not isinstance(flags, Status):
            raise TypeError(f"flags must be a binid.Status; got {reprlib.repr(flags)}")
        return self.status & flags != 0 if flags else self.ok


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class History(Frozen):
    """The recorded steps of a run; each array is (steps, *channels).

    A history too large to allocate is refused before the run.

    Attributes
    ----------
    thresholds, bits
        What was applied and what came back, after `inverted`; a bit of −1 is no answer, so give
        `fit_curve` `numpy.ma.masked_less(bits, 0)`.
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
    _roles: ClassVar = {"value": VALUE, "stderr": ERROR, "low": LOW, "high": HIGH}
    _columns = ("value", "low", "high", "stderr", "n", "confidence")

    value: Floats
    low: Floats
    high: Floats
    stderr: Floats
    n: Ints
    confidence: Floats
    history: History | None = None
