"""A system's inputs and what was seen of its output, in units in which both are of size 1."""

import dataclasses
import functools
import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from binid._core.ranges import blocks
from binid._core.types import FloatArray, Floats, RealArray
from binid._core.workers import map_tasks
from binid._stats.censored import TWO_SIDED, Seen
from binid._stats.factors import length

# Thresholds that hardly vary say nothing of the signal's size. It is then taken as so many scales.
_USUAL_RATIO = 10
# A spread of less than this share of the mean is the rounding of that mean.
_ROUNDING = 1e-15
# A threshold is huge at this multiple of the range that four fifths of a sample of them lie in.
_FARTHEST, _SAMPLED_THRESHOLDS = 1e4, 200
# The samples in one task: more leave the cache, and with fewer, threads wait for the GIL.
_TASK = 2**17


def _standardise(values: FloatArray, centre: float, count: int) -> float:
    """Subtracts `centre` in place, and returns the RMS over `count` samples."""
    if centre:
        values -= centre
    size = length(values) / math.sqrt(count)
    if size < _ROUNDING * abs(centre):
        values[:] = size = 0
    return size


def _usual_ends(sample: FloatArray) -> tuple[float, float]:
    """Beyond these a threshold dwarfs those of the `sample`, as a code for an overload does."""
    sample = np.sort(sample[np.isfinite(sample)])
    low, high = sample[[len(sample) // 10, -1 - len(sample) // 10]] if len(sample) else (0, 0)
    reach = _FARTHEST * (high - low) or math.inf
    return low - reach, high + reach


def _clip_huge(thresholds: FloatArray, sides: NDArray[np.int8]) -> None:
    """Draws them in, in place. Their bits stay as certain, and the others keep their digits."""
    skip = len(sides) // _SAMPLED_THRESHOLDS | 1
    floor, ceiling = _usual_ends(thresholds[::skip][sides[::skip] != 0])
    if thresholds.min() < floor or thresholds.max() > ceiling:
        np.clip(thresholds, floor, ceiling, out=thresholds, where=sides != 0)


def as_samples(
    link: int, low: FloatArray, high: FloatArray, threads: int = 1
) -> tuple[Seen, FloatArray]:
    """`Seen` of samples between these ends, and their levels; 0 for those without an end.

    A huge end of an interval stands for an open one, and would take the digits of the other.
    """
    sides, (levels, half_widths) = np.empty(len(low), np.int8), np.zeros((2, len(low)))

    @functools.cache
    def usual_ends() -> tuple[float, float]:
        lows, highs = (end[:: len(end) // _SAMPLED_THRESHOLDS | 1] for end in (low, high))
        return _usual_ends(np.where(abs(lows) < abs(highs), lows, highs))

    def fill(start: int, stop: int) -> None:
        lows, highs, block = low[start:stop], high[start:stop], slice(start, stop)
        below, above = lows > -np.inf, highs < np.inf
        if (both := below & above).any():
            floor, ceiling = usual_ends()
            below ^= both & (lows < floor) & (highs > floor)
            above ^= both & (highs > ceiling) & (lows < ceiling)
            both = below & above
        sides[block] = above.view(np.int8) - below + np.int8(TWO_SIDED) * both
        levels[block] = np.where(above, highs, lows)
        if both.any():
            half_widths[block] = np.where(both, highs / 2 - lows / 2, 0)
            levels[block] -= half_widths[block]

    map_tasks(fill, blocks(0, len(low), _TASK), threads)
    if not sides.all():
        levels[sides == 0] = 0
    return Seen(link, sides, half_widths if sides.max() == TWO_SIDED else None), levels


@dataclasses.dataclass(frozen=True, eq=False)
class Record:
    """Samples before `first` have no answer. `precision` is that of the given scale, if any.

    A level of the user's is `centre` + `unit` · level, and an input likewise. Without an
    `intercept` the centres are 0. Sums over the samples are shared out among the `threads`.
    """

    inputs: FloatArray
    levels: FloatArray
    seen: Seen
    first: int
    intercept: bool
    precision: float | None = None
    centre: float = 0.0
    unit: float = 1.0
    input_centres: Floats = 0.0
    input_units: Floats = 1.0
    threads: int = 1

    @classmethod
    def standardised(
        cls,
        u: RealArray,
        seen: Seen,
        levels: FloatArray,
        first: int,
        intercept: bool,
        scale: float | None,
        threads: int,
    ) -> Self:
        """From (n, inputs) signals and some answers. `seen` and `levels` are changed in place."""
        inputs = np.array(u.T, np.float64, order="C")
        centres = inputs.mean(axis=1) if intercept else np.zeros(len(inputs))
        units = [_standardise(*pair, len(u)) or 1 for pair in zip(inputs, centres, strict=True)]
        inputs /= np.array(units)[:, None]
        answered = int(np.count_nonzero(seen.sides))
        levels[:first] = 0
        if seen.half_widths is None:
            _clip_huge(levels, seen.sides)
        centre = float(levels.sum()) / answered * intercept
        if centre:
            levels[seen.sides == 0] = centre
        unit = _standardise(levels, centre, answered)
        if seen.half_widths is None and scale and unit < scale:
            unit = _USUAL_RATIO * scale
        unit = unit or 1.0
        levels /= unit
        if seen.half_widths is not None and seen.half_widths.any():  # zeros take no memory
            np.divide(seen.half_widths, unit, out=seen.half_widths)
        precision = unit / scale if scale else None
        scaling = centre, unit, centres, np.array(units)
        return cls(inputs, levels, seen, first, intercept, precision, *scaling, threads)

    @functools.cached_property
    def exact(self) -> int:
        """The number of exact values."""
        if self.seen.half_widths is None:
            return 0
        return int(np.count_nonzero((self.seen.half_widths == 0) & (self.seen.sides == TWO_SIDED)))

    @functools.cached_property
    def censored(self) -> bool:
        """Whether any sample is less than an exact value."""
        return self.exact < self.answers()

    def answers(self, stop: int | None = None) -> int:
        """The number of samples with an answer, before `stop`."""
        return int(np.count_nonzero(self.seen.sides[:stop]))

    def blind(self) -> Self:
        """The same bits at a threshold of 0, where the scale is arbitrary."""
        return dataclasses.replace(self, levels=np.zeros(len(self.levels)), precision=1.0)
