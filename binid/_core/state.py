"""Saved state: a flat dict of named arrays and numbers, fit for `numpy.savez`.

Each entry is one quantity, under its own name. So a new one needs only a default for older states,
and the format rises only when an entry changes its meaning.
"""

import zlib
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from binid._core.channels import Channels, as_channels
from binid._core.ranges import BLOCK, blocks

State: TypeAlias = dict[str, Any]

FORMAT = 2


def _checksum(state: Mapping[str, Any]) -> int:
    # Over the values as doubles, so that a store may change the types but not the numbers.
    checksum = 0
    for name in sorted(set(state) - {"kind", "checksum"}):
        checksum, values = zlib.crc32(name.encode(), checksum), np.asarray(state[name]).reshape(-1)
        for start, stop in blocks(0, len(values), BLOCK):
            doubles = values[start:stop].astype("<f8", casting="same_kind")
            doubles[np.isnan(doubles)] = np.nan
            checksum = zlib.crc32(doubles.data, checksum)
    return checksum


def pack_state(kind: str, /, **fields: Any) -> State:
    """Copies of `fields`, stamped with the format, the class that wrote them and a checksum."""
    state = {"format": FORMAT} | {
        name: value.copy() if isinstance(value, np.ndarray) else value
        for name, value in fields.items()
    }
    return state | {"kind": np.array(kind), "checksum": _checksum(state)}


class SavedState:
    """Reads what `pack_state` wrote, and refuses a foreign, newer or damaged state.

    `from_format_1` gives the entries that format 1 held under other names, or packed together.
    """

    def __init__(
        self,
        kind: str,
        state: Mapping[str, Any],
        from_format_1: Callable[["SavedState"], State] = lambda _: {},
    ) -> None:
        if not isinstance(state, Mapping):
            raise TypeError(f"state must be a mapping from {kind}.state(); got {type(state)}")
        self._state = dict(state)
        written_by = str(self._state.get("kind", "nothing in binid"))
        if written_by != kind:
            raise ValueError(f"state must come from {kind}.state(); this came from {written_by}")
        if not 1 <= (version := self.integer("format")) <= FORMAT:
            raise ValueError(
                f"state has format {version}; this binid reads 1 to {FORMAT}, so upgrade it"
            )
        try:
            intact = _checksum(self._state) == self.integer("checksum")
        except (TypeError, ValueError):
            intact = False
        self.require(intact, "an entry is missing, added or changed, so its checksum fails")
        if version == 1:
            self._state |= from_format_1(self)

    def __contains__(self, name: str) -> bool:
        return name in self._state

    def require(self, holds: Any, fault: str) -> None:
        """Refuse the state unless `holds` is true throughout."""
        if not (holds if isinstance(holds, bool) else np.all(holds)):
            raise ValueError(f"state is damaged: {fault}")

    def array(
        self, name: str, dtype: DTypeLike, shape: tuple[int, ...], default: float | None = None
    ) -> NDArray[Any]:
        """A fresh C-ordered copy of an entry. A length of −1 in `shape` matches any length.

        `default` fills an entry that is newer than the state.
        """
        if default is not None and name not in self:
            return np.full(shape, default, dtype)
        try:
            array = np.asarray(self._state.get(name))
        except ValueError:
            raise ValueError(f"state is damaged: {name!r} is not rectangular") from None
        self.require(array.dtype.kind in "fiub", f"{name!r} is missing or not numeric")
        fits = array.ndim == len(shape) and all(
            wanted in (-1, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        self.require(fits, f"{name!r} has shape {array.shape}, not {shape}")
        if array.dtype == dtype:
            return array.copy()
        with np.errstate(invalid="ignore"):
            copy = array.astype(dtype, order="C")
        self.require(np.array_equal(copy, array, equal_nan=True), f"{name!r} has the wrong type")
        return copy

    def number(self, name: str, default: float | None = None) -> float:
        """A scalar entry."""
        return float(self.array(name, np.float64, (), default))

    def integer(self, name: str, default: int | None = None) -> int:
        """A scalar entry that is a whole number."""
        return int(self.array(name, np.int64, (), default))

    def channels(self) -> Channels:
        """The entry written as `channels=np.array(channels or 0)`."""
        if np.iterable(self._state.get("channels")):
            return as_channels(self.array("channels", np.int64, (-1,)))
        return as_channels(self.integer("channels") or None)


class Resumable:
    """Pickles and copies through `state` and `from_state`."""

    __slots__ = ()

    def state(self) -> State:
        """Everything needed to go on, as a flat dict of arrays and numbers."""
        raise NotImplementedError

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild from `state()`, or from the file that `numpy.savez` made of it."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Callable[[State], Self], tuple[State]]:
        return type(self).from_state, (self.state(),)
