"""A table of a distribution that decides nearly every comparison U ≤ F(x) without calling F.

U's top ten bits choose a cell, whose ends decide all but about one comparison in 1,000. Straight
lines between knots decide the rest, or SciPy where U is within their error.
"""

import dataclasses
import functools
import pickle
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from binid._core.types import FloatArray, IntArray
from binid._stats.noise import Noise
from binid.sensors._simulator import CELL_COUNT

# The share of comparisons that may still need SciPy, whose calls take tens of microseconds.
_SLACK = 3e-7
# Refining stops at these, and what slack is left goes to SciPy: they trade set-up for steps.
_MOST_KNOTS = 2**17
_MOST_ROUNDS = 12
# The most that one round divides an interval by. More would place knots on a poor view of F.
_MOST_DIVISIONS = 16
# The weight beyond the outer knots, where SciPy decides.
_TAIL = 1e-8
_LARGEST = np.finfo(np.float64).max


@dataclasses.dataclass(frozen=True)
class NoiseTable:
    """F at rising `knots`, from −max to max.

    Between knots i and i + 1, F is within `slack[i]` of the line that rises by `rise[i]`.
    `cells[j]` brackets the quantiles of the j-th of `CELL_COUNT` equal slices of (0, 1], and
    lies between the knots whose indices are `cell_knots[j]`. Without slack, `noise` may be None.
    """

    noise: Noise | None
    knots: FloatArray
    cdf: FloatArray
    rise: FloatArray
    slack: FloatArray
    cells: FloatArray
    cell_knots: NDArray[np.intp]


def table_for(distribution: Any) -> NoiseTable:
    """The table of a `scipy.stats` distribution. Those of SciPy's named families are cached."""
    noise, family = Noise(distribution), getattr(distribution, "dist", distribution)
    name = getattr(family, "name", "")
    if type(family) is type(getattr(scipy.stats, str(name), None)):
        args, keywords = getattr(distribution, "args", ()), getattr(distribution, "kwds", {})
        if all(np.isscalar(item) for item in (*args, *keywords.values())):
            return _named_table(name, *args, **keywords)
    table = _build(noise)
    if table.slack.max() <= _SLACK and not _pickles(distribution):
        # From the start, so that a copy gives the same bits as its original.
        return dataclasses.replace(table, noise=None, slack=np.zeros_like(table.slack))
    return table


def _pickles(distribution: Any) -> bool:
    try:
        pickle.dumps(distribution)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


@functools.lru_cache(maxsize=16, typed=True)
def _named_table(name: str, /, *args: float, **keywords: float) -> NoiseTable:
    return _build(Noise(getattr(scipy.stats, name)(*args, **keywords)))


def _build(noise: Noise) -> NoiseTable:
    with np.errstate(all="ignore"):
        support = np.asarray(noise.distribution.support(), dtype=np.float64)
        if support.shape != (2,) or np.isnan(support).any():
            raise ValueError(
                "noise must be one distribution with valid scalar parameters (vary it by channel "
                f"with value= and scale=); its support is {support.tolist()}"
            )
        family = type(getattr(noise.distribution, "dist", noise.distribution))
        # SciPy's generic search for a discrete quantile can fail, or exhaust the memory.
        own, generic = (getattr(kind, "_ppf", None) for kind in (family, scipy.stats.rv_discrete))
        if noise.discrete and own is generic and np.isfinite(support[0]):
            knots, cdf, rise, slack = _lattice(noise, support[0], support[1])
        else:
            knots, cdf, rise, slack = _steps(noise) if noise.discrete else _lines(noise)
    # Beyond the outer knots nothing is known but that F lies between 0 and 1.
    beneath = cdf[0] - (noise.distribution.pmf(knots[0]) if noise.discrete else 0)
    slack = np.r_[beneath, slack, 1 - cdf[-1], 0]
    slack[slack < 1e-14] = 0  # what rounding leaves between neighbouring atoms is no weight
    knots, cdf, rise = np.r_[-_LARGEST, knots, _LARGEST], np.r_[0, cdf, 1], np.r_[0, rise, 0, 0]
    # Below a knot, F can have reached no more than this.
    reached = np.minimum(cdf[:-1] + rise[:-1] + slack[:-1], cdf[1:])
    edges = np.arange(CELL_COUNT + 1) / CELL_COUNT
    lower = np.searchsorted(reached, edges[:-1], side="right")
    upper = np.searchsorted(cdf, edges[1:], side="left")
    ends = np.c_[np.minimum(lower, upper), upper]
    cells = knots[ends]
    if not noise.discrete:  # the line places a quantile more closely than the knots around it
        margin, line = 2 * slack[1:-2].max(initial=0) + 1e-12, (cdf[1:-1], knots[1:-1])
        below, above = edges[1:-1] - margin, edges[1:-1] + margin
        cells[1:, 0] = np.fmax(cells[1:, 0], np.interp(below, *line, left=np.nan))
        cells[:-1, 1] = np.fmin(cells[:-1, 1], np.interp(above, *line, right=np.nan))
    return NoiseTable(noise, knots, cdf, rise, slack, cells, ends)


def _first_knots(noise: Noise) -> FloatArray:
    # Closer together towards the tails, where F bends most for its size.
    levels = np.sin(np.linspace(0, np.pi / 2, 65)[1:-1]) ** 2
    tail = np.geomspace(_TAIL, levels[0], 6)[:-1]
    knots = np.asarray(noise.ppf(np.r_[tail, levels, 1 - tail]), dtype=np.float64)
    return np.unique(knots[np.abs(knots) < _LARGEST])


def _cdf(noise: Noise, knots: FloatArray) -> FloatArray:
    cdf = np.asarray(noise.cdf(knots), dtype=np.float64)
    if np.isnan(cdf).any():
        raise ValueError(f"noise must have a CDF; it is NaN at {knots[np.isnan(cdf)][0]}")
    return cdf.clip(0, 1)


def _add_knots(
    noise: Noise, knots: FloatArray, cdf: FloatArray, extra: FloatArray
) -> tuple[FloatArray, FloatArray]:
    knots, order = np.unique(np.r_[knots, extra], return_index=True)
    return knots, np.maximum.accumulate(np.r_[cdf, _cdf(noise, extra)][order])


def _subdivide(starts: FloatArray, lengths: FloatArray, divisions: IntArray) -> FloatArray:
    """The inner points that cut each interval into its number of equal divisions."""
    inner = divisions - 1
    owner = np.repeat(np.arange(len(divisions)), inner)
    place = np.arange(1, len(owner) + 1) - np.repeat(np.cumsum(inner) - inner, inner)
    return starts[owner] + lengths[owner] * (place / divisions[owner])


def _lines(noise: Noise) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Knots of a continuous F, added until straight lines follow it."""
    knots = _first_knots(noise)
    cdf = _cdf(noise, knots)
    divisions = np.full(len(knots) - 1, _MOST_DIVISIONS)
    for _ in range(_MOST_ROUNDS):
        knots, cdf = _add_knots(
            noise, knots, cdf, _subdivide(knots[:-1], np.diff(knots), divisions)
        )
        width, rise = np.diff(knots), np.diff(cdf)
        # A smooth F strays from its chord by an eighth of what a neighbour's slope would add.
        # The constant allows for rounding in F.
        bend = np.r_[np.inf, np.abs(np.diff(rise / width)), np.inf]
        slack = np.fmin(rise, 0.5 * width * np.maximum(bend[:-1], bend[1:]) + _SLACK / 100)
        divisions = np.ceil(np.sqrt(2 * slack / _SLACK)).clip(1, _MOST_DIVISIONS).astype(np.int64)
        if slack.max(initial=0) <= _SLACK or divisions.sum() > _MOST_KNOTS:
            break
    return knots, cdf, rise, slack


def _steps(noise: Noise) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """The atoms of a discrete F, added until little weight is left between them."""
    knots = _first_knots(noise)
    cdf = _cdf(noise, knots)
    for round_ in range(_MOST_ROUNDS, 0, -1):
        between = (np.diff(cdf) - noise.distribution.pmf(knots[1:])).clip(0)
        divisions = np.where(between > _SLACK, _MOST_DIVISIONS // 2, 1)
        if divisions.sum() == len(divisions) or divisions.sum() > _MOST_KNOTS or round_ == 1:
            break
        extra = np.unique(noise.ppf(_subdivide(cdf[:-1], between, divisions)))
        knots, cdf = _add_knots(noise, knots, cdf, extra)
    return knots, cdf, np.zeros_like(between), between


def _lattice(
    noise: Noise, first: float, last: float
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """The atoms from `first` on, one apart, until little weight is left."""
    for count in (2**8, 2**12, _MOST_KNOTS):
        knots = first + np.arange(min(count, last - first + 1))
        cdf = np.cumsum(noise.distribution.pmf(knots)).clip(0, 1)
        if cdf[-1] > 1 - _TAIL:
            break
    return knots, cdf, np.zeros(len(knots) - 1), np.zeros(len(knots) - 1)
