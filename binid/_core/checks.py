"""Argument checks. Every error gives the argument's name, its value and what is allowed."""

import decimal
import functools
import itertools
import math
import numbers
import reprlib
from collections.abc import Collection
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from binid._core.matrix import first_outside
from binid._core.types import BoolArray, FloatArray, RealArray

Ends: TypeAlias = Literal["()", "[)", "(]", "[]"]

# The code of a masked bit, in arrays of bits and from low-level sensors.
NO_ANSWER = -1

_NUMBER_TYPES = (numbers.Real, np.bool_, decimal.Decimal)
_SEQUENCES = (list, tuple)
_MOST_AXES = 64  # of a NumPy array


def _refuse(name: str, rule: str, value: Any, index: tuple[int, ...]) -> NoReturn:
    place = f" at index {index[0] if len(index) == 1 else index}" if index else ""
    raise ValueError(f"{name} must be {rule}; got {value!r}{place}")


def require(name: str, values: Any, allowed: Any, rule: str) -> None:
    """Raise for the first of `values` where `allowed` is false: "`name` must be `rule`"."""
    if allowed is True or allowed is np.True_ or np.count_nonzero(allowed) == np.size(allowed):
        return
    values, allowed = np.broadcast_arrays(values, allowed)
    index = tuple(map(int, np.unravel_index(np.argmin(allowed), allowed.shape)))
    _refuse(name, rule, values.item(*index), index)


def or_masked(rule: str, array: RealArray) -> str:
    """The rule for data that may be masked, with that hint where a NaN could stand for a gap."""
    return f"{rule} (mask what is missing)" if array.dtype.kind == "f" else rule


def split_mask(name: str, value: Any) -> tuple[RealArray, BoolArray | None]:
    """`value` as a real array in its own type and layout, and its mask if any entry is masked."""
    if type(value) is np.ndarray and value.dtype.char in "dfe?bBhHiIlLqQ":
        return value, None
    if type(value) in (float, bool) or (type(value) is int and abs(value) < 2**63):
        return np.array(value), None
    if isinstance(value, _SEQUENCES) and _holds_masks(value):
        value = _stacked(name, value)
    mask = np.ma.getmask(value) if isinstance(value, np.ma.MaskedArray) else np.False_
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular; got {reprlib.repr(value)}") from error
    if array.dtype == object:
        array = np.where(mask, 0, array)
        is_number = np.frompyfunc(_is_number, 1, 1)
        try:
            require(name, array, np.asarray(is_number(array), dtype=bool), "real numbers")
            array = array.astype(np.float64)
        except (ValueError, OverflowError) as error:
            message = str(error) if isinstance(error, ValueError) else f"{name} must fit a double"
            raise TypeError(message) from None
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must be real numbers; got {reprlib.repr(value)}")
    if array.dtype.char == "g" and array.itemsize == 8:
        # Where a long double is a double, NumPy never converts it, and Cython refuses its name.
        array = array.view(array.dtype.str)
    return array, (np.asarray(mask) if mask is not np.False_ and np.count_nonzero(mask) else None)


def _is_number(item: Any) -> bool:
    # NumPy counts a duration as an integer, whose unit would be lost.
    return isinstance(item, _NUMBER_TYPES) and not isinstance(item, np.timedelta64)


def _holds_masks(items: list[Any] | tuple[Any, ...]) -> bool:
    """At any depth: NumPy would drop a mask there, and keep what lies under it."""
    for _ in range(_MOST_AXES):
        kinds = set(map(type, items))
        if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
            return True
        if not any(issubclass(kind, _SEQUENCES) for kind in kinds):
            break
        items = list(itertools.chain.from_iterable(x for x in items if isinstance(x, _SEQUENCES)))
    return False


def _stacked(name: str, items: Any) -> Any:
    if not isinstance(items, _SEQUENCES) or not _holds_masks(items):
        return items
    rows = [_stacked(name, item) for item in items]
    try:
        return np.ma.stack(rows)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular; got {reprlib.repr(items)}") from error


def as_real(name: str, value: Any) -> RealArray:
    """Bulk data as a real array, not copied and not scanned. Masked entries are refused."""
    array, mask = split_mask(name, value)
    if mask is not None:
        require(name, "masked", ~mask, "free of masked entries")
    return array


def as_signal(name: str, value: Any, samples: int | None = None) -> RealArray:
    """One value per sample, not copied and not scanned. A single column counts as a signal."""
    signal = as_real(name, value)
    if signal.ndim == 2 and signal.shape[1] == 1:
        signal = signal[:, 0]
    if signal.ndim != 1 or samples not in (None, len(signal)):
        shape = "be one-dimensional" if samples is None else f"have shape ({samples},)"
        raise ValueError(f"{name} must {shape}, with one entry per sample; got {signal.shape}")
    return signal


@functools.lru_cache
def _closed(low: float, high: float, ends: Ends) -> tuple[float, float]:
    """The least and the greatest double of a range."""
    return (
        low if ends[0] == "[" else math.nextafter(low, math.inf),
        high if ends[1] == "]" else math.nextafter(high, -math.inf),
    )


def require_finite(name: str, array: RealArray, start: int = 0, stop: int | None = None) -> None:
    """Raise for the first NaN or infinity in array[start:stop], with its position."""
    finite = _closed(-math.inf, math.inf, "()")
    if array.dtype.kind == "f" and (found := first_outside(array[start:stop], *finite)):
        index = (start + found[0], *found[1:])
        _refuse(name, "finite", float(array[index]), index)


def as_real_within(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: Ends = "()"
) -> RealArray:
    """Bulk data, not copied, with each entry between `low` and `high`: by default, finite."""
    array = as_real(name, value)
    if (index := first_outside(array, *_closed(low, high, ends))) is not None:
        unbounded = (low, high, ends) == (-math.inf, math.inf, "()")
        rule = "finite" if unbounded else f"in {ends[0]}{low:g}, {high:g}{ends[1]}"
        _refuse(name, rule, float(array[index]), index)
    return array


def as_floats(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: Ends = "()"
) -> FloatArray:
    """Like `as_real_within`, as float64."""
    if type(value) in (float, int) and low < value < high and abs(value) < 1e300:
        return np.array(float(value))
    return as_real_within(name, value, low, high, ends).astype(np.float64, copy=False)


def as_float(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: Ends = "()"
) -> float:
    """One number between `low` and `high`: by default, finite."""
    if type(value) is float and low < value < high:
        return value
    array = as_real_within(name, value, low, high, ends)
    if array.ndim:
        raise ValueError(f"{name} must be one number; got shape {array.shape}")
    return float(array)


def as_count(name: str, value: Any, minimum: int = 0) -> int:
    """A whole number from `minimum` up to 2⁶³ − 1. `1e6` counts as one; `True` does not."""
    if type(value) is int and minimum <= value < 2**63:
        return value
    if isinstance(value, bool | np.bool_ | np.timedelta64 | str | None):
        raise TypeError(f"{name} must be a whole number; got {reprlib.repr(value)}")
    number = int(value) if isinstance(value, numbers.Integral) else as_float(name, value)
    if number != int(number) or not minimum <= number < 2**63:
        raise ValueError(f"{name} must be a whole number in [{minimum}, 2**63); got {value!r}")
    return int(number)


def as_flag(name: str, value: Any) -> bool:
    """A switch. Strings such as "False" are refused, since they would read as true."""
    if type(value) is bool:
        return value
    if not isinstance(value, numbers.Integral | np.bool_) or not (
        _is_number(value) and value in (0, 1)
    ):
        raise TypeError(f"{name} must be True or False; got {reprlib.repr(value)}")
    return bool(value)


def as_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """One of a few names."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}; got {reprlib.repr(value)}")
    return value


def common_shape(**arrays: Any) -> tuple[int, ...]:
    """The shape that the arguments broadcast to."""
    try:
        return np.broadcast(*arrays.values()).shape
    except ValueError:
        shapes = (f"{name} {np.shape(value)}" for name, value in arrays.items() if np.ndim(value))
        raise ValueError(f"the arguments must broadcast; got {', '.join(shapes)}") from None


def unpair(name: str, pair: Any) -> tuple[Any, Any]:
    """The ends of a range."""
    try:
        low, high = pair
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a pair (low, high); got {reprlib.repr(pair)}") from None
    return low, high


def as_bits(name: str, value: Any, *, inverted: bool = False) -> NDArray[np.int8]:
    """Bits as 0, 1 and `NO_ANSWER` (masked), in a new array."""
    if value is None:
        raise TypeError(f"{name} must be 0 or 1, or numpy.ma.masked for no answer; got None")
    return encode_bits(name, *split_mask(name, value), inverted)


def encode_bits(
    name: str, array: RealArray, mask: BoolArray | None, inverted: bool = False
) -> NDArray[np.int8]:
    """`as_bits` of what `split_mask` gave."""
    if array.dtype == bool:  # a view can hold a True of any byte, and the cast makes it 1
        bits = array.astype(np.int8)
    else:
        ones = array == 1
        valid = ones | (array == 0)
        require(name, array, valid if mask is None else valid | mask, or_masked("0 or 1", array))
        bits = np.asarray(ones).view(np.int8)
    if inverted:
        bits ^= 1
    if mask is not None:
        bits |= np.multiply(mask, NO_ANSWER, dtype=np.int8)
    return bits


def require_same_index(**named: Any) -> None:
    """Refuse pandas objects whose rows have different labels: they are paired by position."""
    indexes = [(name, value.index) for name, value in named.items() if hasattr(value, "iloc")]
    for (name, index), (other, other_index) in itertools.pairwise(indexes):
        if len(index) == len(other_index) and not index.equals(other_index):
            raise ValueError(
                f"{name} and {other} must have the same pandas index, since rows are paired by "
                "position; align them, or pass .to_numpy() if their order is right"
            )
