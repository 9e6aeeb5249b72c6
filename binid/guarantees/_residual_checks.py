"""What the residuals say against a confidence region's model: independent, symmetric noise.

Each check asks two things: whether the model is refuted, and whether that would harm the region.
"""

import math

import numpy as np

from binid._core.status import Status
from binid._core.types import FloatArray, RealArray
from binid.guarantees._signed_sums import ROUNDING, BlockedRows
from binid.linear._inputs import RegressorsLike
from binid.linear._lagged import Lagged

# Scores are about standard normal in a sound sample, whatever the sizes of its noise. Lower limits
# find more faults, and void more sound regions: these void under one in 100.
_OMITTED, _CORRELATED_SUMS, _LOPSIDED = 3.3, 2.6, 2.3
# For a second score, once correlation is proven and the question is only how far it reaches.
_CONFIRMING = 2.0
# The variance of the score, over that of independent blocks, at which 95% falls to about 90%.
_HARMFUL_VARIANCE = 1.3
# Likewise for the shift that an omitted column gives the fit, as a share of the region's radius.
_HARMFUL_SHIFT = 0.25
# The skewness of the score at which Edgeworth's series takes a point from 95%. That is harmful if
# the sample understates it, as it does once the long tail has no third moment.
_HARMFUL_SKEWNESS = 0.2
# The Gini coefficient of the lightest such Pareto tail, and the standard error of one from n rows,
# times √n. An exponential tail has 1/2.
_HEAVY_TAIL, _GINI_ERROR = 0.6, 0.5
# The rows' own skewness is judged on so many of them or more.
_SAMPLED_ROWS = 4096
# Steps of Huber's fit, and the share of the residuals that each leaves unclipped.
_ROBUST_STEPS, _UNCLIPPED = 4, 0.75
# The pairings of residuals with rows that measure that variance. More steady it little.
_PAIRINGS = 16
# The share of a column's squares that rounding may leave, if X explains it all.
_NOTHING_LEFT = 1e-26
# Passes to find what is left of a column, where an offset or a smooth input leaves very little.
_MOST_PASSES = 3
# The constant's place among the targets.
_CONSTANT = 1

_OFFSET = "the residuals have an offset: try intercept=True"
_SKEWED = "the residuals are too skewed for so few rows: transform y, or take more rows"
_CORRELATED = (
    "the residuals are correlated from one block of rows to the next: take more rows or a longer "
    "block, or fit what the model leaves out"
)


def omitted_columns(X: RegressorsLike) -> dict[str, RealArray | float]:
    """The columns that models most often lack, the constant first, each under its reason."""
    columns: dict[str, RealArray | float] = {_OFFSET: 1.0}
    if isinstance(X, Lagged):
        inputs = X.u.reshape(len(X.u), -1).T
        taps, delays = np.atleast_1d(X.taps), np.atleast_1d(X.delay)
        for index, (u, count, delay) in enumerate(zip(inputs, taps, delays, strict=True)):
            name = f"input {index}" if len(inputs) > 1 else "the input"
            for lag, remedy in ((delay + count, "more taps"), (delay - 1, "a shorter delay")):
                if lag >= 0:
                    column = u[max(X.first - lag, 0) : len(u) - lag]
                    if X.first < lag:  # the first complete row would reach before the record
                        column = np.concatenate([u[:1], column])
                    columns[f"the residuals follow {name} at lag {lag}: try {remedy}"] = column
    return columns


def refutations(rows: BlockedRows, omitted: list[str], reach: float) -> dict[Status, str]:
    """The flags of a region of squared radius `reach`, with their reasons.

    The targets of `rows` hold the residuals, and then the `omitted` columns. This uses all up.
    """
    causes = {Status.UNSTEADY: _CORRELATED} if _is_correlated(rows) else {}
    lacks = [why for index, why in enumerate(omitted, 1) if _is_missing(rows, index, reach)]
    lacks += [_SKEWED] * _is_skewed(rows)
    return causes | {Status.MISFIT: "; ".join(lacks)} if lacks else causes


def _is_missing(rows: BlockedRows, index: int, reach: float) -> bool:
    """Whether y follows an omitted column, which then drags the fit along that column's own."""
    residuals, column, fit = rows.targets[0], rows.targets[index], rows.fits[index]
    explained = fit @ fit

    def is_harmless(left: float) -> bool:
        shift = abs(residuals @ column) / left * math.sqrt(explained)
        return bool(shift <= _HARMFUL_SHIFT * math.sqrt(reach))

    left = column @ column - explained
    if left > ROUNDING * explained and is_harmless(left):
        return False
    for _ in range(_MOST_PASSES):
        fit = rows.subtract(column, fit)[0]
        column[0] = 0  # a lag's first value is a guess, whose error could outweigh all the rest
        left = column @ column
        if left <= _NOTHING_LEFT * explained:
            return False
        if left > ROUNDING * explained:
            break
    by_block = (residuals * column).reshape(-1, rows.block).sum(axis=1)
    return not is_harmless(left) and abs(_score(by_block)) > _OMITTED


def _is_skewed(rows: BlockedRows) -> bool:
    """Whether the residuals are not symmetric, and pass enough of their skewness to the score."""
    n, residuals = rows.count, rows.targets[0, : rows.count]
    squares = residuals * residuals
    skewness = squares.dot(residuals) * math.sqrt(n) / residuals.dot(residuals) ** 1.5
    if not abs(skewness) > _HARMFUL_SKEWNESS:
        return False
    # The share that is passed on: 1/√n by a constant, and none by rows that are symmetric about 0.
    z = rows.sample(n // _SAMPLED_ROWS | 1)
    share = np.linalg.norm(np.vecdot(z, z) @ z) * n / len(z) / rows.dim
    if not share * abs(skewness) > _HARMFUL_SKEWNESS:
        return False
    residuals *= math.copysign(1, skewness)
    _centre_robustly(rows)
    tail = np.sort(residuals)[n // 2 :]
    gini = tail @ np.linspace(-1, 1, len(tail)) / tail.sum()
    is_light = gini < _HEAVY_TAIL - _GINI_ERROR / math.sqrt(n)
    return not is_light and _lopsidedness(rows) > _LOPSIDED


def _centre_robustly(rows: BlockedRows) -> None:
    """Refits the residuals, since outliers drag least squares along and smear all the others."""
    padded, residuals = rows.targets[0], rows.targets[0, : rows.count]
    for _ in range(_ROBUST_STEPS):
        sizes = np.partition(abs(residuals), place := int(_UNCLIPPED * rows.count))
        clipped = padded.clip(-sizes[place], sizes[place])
        rows.subtract(padded, rows.subtract(clipped, np.zeros(rows.dim))[0])
    residuals -= np.median(residuals)


def _lopsidedness(rows: BlockedRows) -> float:
    """The score for the farthest residuals being positive. This uses them up.

    Symmetric heavy tails feign any skewness, but not this.
    """
    padded, residuals = rows.targets[0], rows.targets[0, : rows.count]
    # The cube of the rank lets the outer quarter decide.
    order = abs(residuals).argsort()
    residuals[order] = np.sign(residuals[order]) * np.arange(1.0, rows.count + 1) ** 3
    return _score(padded.reshape(-1, rows.block).sum(axis=1))


def _is_correlated(rows: BlockedRows) -> bool:
    """Whether correlated residuals make the score vary more than its blocks show."""
    # Short blocks are merged, so that correlation over about √n rows counts.
    residuals, merged = rows.targets[0], max(math.isqrt(rows.count) // rows.block, 1)
    # Strong, quick correlation shows best from row to row, and a faint, slow one in longer sums.
    longest = merged * rows.block
    by_row, between, by_block = (
        _lag_score(residuals, k) for k in (1, math.isqrt(longest), longest)
    )
    if max(abs(by_row), between, by_block) <= _CORRELATED_SUMS:
        return False
    # Correlation that stops at the ends of the blocks does no harm.
    in_blocks = residuals.reshape(-1, rows.block)
    by_end = _score(in_blocks[:-1, -1] * in_blocks[1:, 0])
    if max(by_end * math.copysign(1, by_row), by_block) <= _CONFIRMING:
        return False
    # A fit that can follow a constant absorbs the slowest drift, so what is left understates it.
    follows_constant = 2 * rows.fits[_CONSTANT] @ rows.fits[_CONSTANT] > rows.count
    if follows_constant and by_block > _CONFIRMING:
        return True
    return any(_variance_ratio(rows, count) > _HARMFUL_VARIANCE for count in {1, merged})


def _variance_ratio(rows: BlockedRows, merged: int) -> float:
    """The score's variance from neighbouring sums of `merged` blocks, over that from each alone.

    A few dozen blocks show little, so the residuals are paired with the rows at several shifts.
    """
    shifts = [rows.count * k // _PAIRINGS + k for k in range(_PAIRINGS)]
    true = assumed = 0.0
    last: FloatArray | float = 0.0
    for scores in rows.shifted_scores(shifts, merged):
        sums = np.add.reduceat(scores, np.arange(0, len(scores), merged))
        true += np.vdot(sums, sums) + 2 * (np.vdot(sums[1:], sums[:-1]) + np.sum(sums[0] * last))
        assumed += np.vdot(scores, scores)
        last = sums[-1]
    return true / assumed


def _lag_score(residuals: FloatArray, length: int) -> float:
    """How alike the sums of neighbouring stretches of that `length` are."""
    whole = residuals[: len(residuals) // length * length]
    sums = whole.reshape(-1, length) @ np.ones(length) if length > 1 else residuals
    return _score(sums[1:] * sums[:-1])


def _score(terms: FloatArray) -> float:
    """The sum, over its deviation if the terms are independent and symmetric."""
    return float(terms.sum()) / (math.sqrt(terms @ terms) or math.inf)
