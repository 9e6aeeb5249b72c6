"""Argument checks. Every error gives the argument's name, its value and what is allowed."""

import decimal
import math
import numbers
import reprlib
from collections.abc import Collection
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from binid._pieces import BLOCK, spans
from binid._typing import BoolArray, FloatArray, RealArray

Ends: TypeAlias = Literal["()", "[)", "(]", "[]"]

# The code of a masked bit, in arrays of bits and from low-level sensors.
NO_ANSWER = -1

_NUMBER_TYPES = (numbers.Real, np.bool_, decimal.Decimal)


def require(name: str, values: Any, allowed: Any, rule: str) -> None:
    """Raise for the first of `values` where `allowed` is false: "`name` must be `rule`"."""
    if allowed is True or allowed is np.True_ or np.asarray(allowed).all():
        return
    values, allowed = np.broadcast_arrays(values, allowed)
    index = tuple(map(int, np.unravel_index(np.argmin(allowed), allowed.shape)))
    place = f" at index {index[0] if len(index) == 1 else index}" if index else ""
    raise ValueError(f"{name} must be {rule}; got {values.item(*index)!r}{place}")


def split_mask(name: str, value: Any) -> tuple[RealArray, BoolArray | None]:
    """`value` as a real array in its own type and layout, and its mask if any entry is masked."""
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        return value, None
    if type(value) in (float, bool):
        return np.array(value), None
    if isinstance(value, list | tuple) and _holds_masks(value):
        value = np.ma.stack(value)
    mask = np.ma.getmask(value) if isinstance(value, np.ma.MaskedArray) else np.False_
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular; got {reprlib.repr(value)}") from error
    if array.dtype == object:
        array = np.where(mask, 0, array)
        is_number = np.frompyfunc(lambda item: isinstance(item, _NUMBER_TYPES), 1, 1)
        try:
            require(name, array, np.asarray(is_number(array), dtype=bool), "real numbers")
            array = array.astype(np.float64)
        except (ValueError, OverflowError) as error:
            message = str(error) if isinstance(error, ValueError) else f"{name} must fit a double"
            raise TypeError(message) from None
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must be real numbers; got {reprlib.repr(value)}")
    return array, (np.asarray(mask) if mask.any() else None)


def _holds_masks(items: list[Any] | tuple[Any, ...]) -> bool:
    return any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, items)))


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


def require_finite(name: str, array: RealArray, start: int = 0, stop: int | None = None) -> None:
    """Raise for the first NaN or infinity in array[start:stop], with its position."""
    if array.dtype.kind != "f" or array.size == 0:
        return
    for begin, end in spans(start, len(array) if stop is None else stop, BLOCK // array[0].size):
        finite = np.isfinite(array[begin:end])
        if not finite.all():
            row, *column = map(int, np.argwhere(~finite)[0])
            index = (begin + row, *column) if column else begin + row
            raise ValueError(f"{name} must be finite; got {array[index]} at index {index}")


def _inside(value: Any, low: float, high: float, ends: Ends) -> Any:
    above = value >= low if ends[0] == "[" else value > low
    return above & (value <= high if ends[1] == "]" else value < high)


def as_floats(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: Ends = "()"
) -> FloatArray:
    """`value` as float64, each entry between `low` and `high`: by default, finite."""
    if isinstance(value, float) and _inside(value, low, high, ends):
        return np.array(value)
    array = as_real(name, value).astype(np.float64, copy=False)
    unbounded = (low, high, ends) == (-math.inf, math.inf, "()")
    rule = "finite" if unbounded else f"in {ends[0]}{low:g}, {high:g}{ends[1]}"
    require(name, array, _inside(array if array.ndim else array.item(), low, high, ends), rule)
    return array


def as_real_within(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: Ends = "()"
) -> RealArray:
    """Like `as_floats`, for bulk data: it keeps its type and is not copied."""
    array = as_real(name, value)
    if not array.ndim:
        return as_floats(name, value, low, high, ends)
    if array.size and not all(
        _inside(float(x), low, high, ends) for x in (array.min(), array.max())
    ):
        as_floats(name, array, low, high, ends)
    return array


def as_float(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: Ends = "()"
) -> float:
    """One number between `low` and `high`: by default, finite."""
    if type(value) is float and _inside(value, low, high, ends):
        return value
    array = as_floats(name, value, low, high, ends)
    if array.ndim:
        raise ValueError(f"{name} must be one number; got shape {array.shape}")
    return float(array)


def as_count(name: str, value: Any, minimum: int = 0) -> int:
    """A whole number from `minimum` up to 2⁶³ − 1. `1e6` counts as one; `True` does not."""
    if isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be a whole number; got {value!r}")
    number = int(value) if isinstance(value, numbers.Integral) else as_float(name, value)
    if number != int(number) or not minimum <= number < 2**63:
        raise ValueError(f"{name} must be a whole number in [{minimum}, 2**63); got {value!r}")
    return int(number)


def as_flag(name: str, value: Any) -> bool:
    """A switch. Strings such as "False" are refused, since they would read as true."""
    if not isinstance(value, numbers.Integral | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False; got {reprlib.repr(value)}")
    return bool(value)


def as_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """One of a few names."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}; got {reprlib.repr(value)}")
    return value


def as_channels(channels: Any) -> int | None:
    """None for scalars in and out, or the number of channels."""
    return None if channels is None else as_count("channels", channels, 1)


def per_channel(name: str, array: RealArray, channels: int | None) -> RealArray:
    """Check that an option is a scalar or has one value per channel."""
    if array.ndim and array.shape != (channels,):
        allowed = "(or pass channels=)" if channels is None else f"or have shape ({channels},)"
        raise ValueError(f"{name} must be a scalar {allowed}; got shape {array.shape}")
    return array


def common_shape(**arrays: Any) -> tuple[int, ...]:
    """The shape that the arguments broadcast to."""
    try:
        return np.broadcast(*arrays.values()).shape
    except ValueError:
        shapes = (f"{name} {np.shape(value)}" for name, value in arrays.items() if np.ndim(value))
        raise ValueError(f"the arguments must broadcast; got {', '.join(shapes)}") from None


def as_bounds(
    bounds: Any, channels: int | None, *, infinite: bool = False
) -> tuple[FloatArray, FloatArray]:
    """A pair (low, high) with low < high, each a scalar or one value per channel."""
    try:
        first, second = bounds
    except (TypeError, ValueError):
        raise ValueError(f"bounds must be a pair (low, high); got {reprlib.repr(bounds)}") from None
    low, high = (
        per_channel("bounds", as_floats("bounds", end, ends="[]" if infinite else "()"), channels)
        for end in (first, second)
    )
    require("bounds", low, low < high, "(low, high) with low below high")
    return low, high


def as_bits(name: str, value: Any, *, inverted: bool = False) -> NDArray[np.int8]:
    """Bits as 0, 1 and `NO_ANSWER` (masked). May be a view of `value`: do not write to it."""
    array, mask = split_mask(name, value)
    ones = array if array.dtype == bool else array == 1
    if ones is not array:
        valid = ones | (array == 0)
        require(name, array, valid if mask is None else valid | mask, "0 or 1")
    bits = np.asarray(~ones if inverted else ones).view(np.int8)
    return bits if mask is None else np.where(mask, np.int8(NO_ANSWER), bits)


def as_polarity(inverted: Any, channels: int | None) -> BoolArray:
    """Which channels are wired the other way: one flag, or one per channel, and none masked."""
    flags = as_bits("inverted", as_real("inverted", inverted))
    return np.asarray(per_channel("inverted", flags, channels) == 1)
