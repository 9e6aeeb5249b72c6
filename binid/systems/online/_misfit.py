"""Score tests of an online regression's model.

A regressor that the model rightly leaves out has scores that sum to about 0. Their spread is taken
from blocks of time, so correlated or uneven noise does not mislead. Drift does give such a sum a
mean, as far as the regressor resembles the model's own. So a suspect is regressed on those, across
the blocks, and what is tested is the constant that remains.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from binid._core.status import Status
from binid._core.types import FloatArray
from binid.systems.online._checks import Checks

# With ln(tests), the squared standard score that refutes: about 1 healthy run in 200 reaches it.
_LIMIT = 8
# What that limit gains for the test of a change, which scans the times of its start.
_SCAN = 10
# Noise that stays correlated over this share of a block is followed rather than averaged.
_PERSISTENCE = 0.2
# A standard score that earns the full test. A lower one finds more, and slows `result`.
_SUSPECT = 2.3
# The most surprising bits that normal noise makes in a row, whatever the thresholds.
_SURPRISE_RATE = 1e-4
# Log-odds of wild bits. Healthy runs reach them in under 1%, since most bits are sure or even.
_WILD = 4
# The fewest degrees of freedom of a test.
_FREEDOM = 4
# The least information on ln(scale) that tells the weights' size from the noise's.
_LEAST_INFORMATION = 2
# A residual below this share of a sum is rounding.
_ROUNDING = 1e-9

_CURVED = "the output is not linear in X: lower the input's level, or fit curves with fit_system"
_CAUSES = {
    "offset": "the bits show an offset: try intercept=True",
    "earlier": "the bits depend on the row before: try more taps",
    "later": "the bits depend on later samples of the input: try a shorter delay",
    "square": _CURVED,
    "cube": _CURVED,
    "scale": "the noise does not have the given scale: leave scale out",
    "loudness": "the noise's size follows the input's, which only a steady `run` allows for",
    "surprises": "the noise has heavier tails than normal noise of the given scale",
    "skew": "the noise is skewed, which only thresholds from `ask` or `run` allow for",
}
_CHANGED = "the latest bits disagree with the weights: try drift=True"
_SURPRISED = "the latest bits hold wild samples, or the weights or noise changed: try drift=True"
_SLOW = "the noise is too slow to average out: run for longer, or space the samples further apart"
_UNSIZED = "these thresholds cannot tell the weights' size from the noise's: pass scale, or dither"
_UNCHECKED = "the answers are too few to check the model: go on observing"


class Model(NamedTuple):
    """What a regression assumes."""

    dim: int
    # The first column of each input that has a delay.
    delayed: Sequence[int]
    drift: bool
    # Whether the errors allow for weights that converge slowly, which looks like a change.
    settling: bool
    given: bool
    scaled: bool


def check_model(checks: Checks, model: Model) -> dict[Status, str]:
    """The flag that the tests raise, if any, with its cause."""
    scores, sums = checks.standard_scores()
    if model.given and not model.scaled:
        residuals, freedom = _residuals(sums[:, : model.dim], sums[:, checks.places["threshold"]])
        if freedom < _FREEDOM:
            return {Status.UNFINISHED: _UNCHECKED}
        if residuals @ residuals * len(sums) / freedom < _LEAST_INFORMATION:
            return {Status.UNIDENTIFIED: _UNSIZED}
    limit = math.sqrt(_LIMIT + 2 * math.log(model.dim + 4))
    if cause := _refutation(checks, model, scores, sums, limit):
        return {Status.MISFIT: _CAUSES[cause]}
    if (model.given or model.drift) and checks.loudness_score() > limit:
        return {Status.MISFIT: _CAUSES["loudness"]}
    if model.drift or model.settling:
        return {}
    if checks.largest_change(model.dim) > math.sqrt(limit**2 + _SCAN):
        return {Status.UNSTEADY: _CHANGED}
    # Far thresholds show a change as a few wild bits, which the bank soon puts down to more noise.
    if model.given and (checks.latest_wildness() > _WILD or checks.largest_surprise() > limit):
        return {Status.UNSTEADY: _SURPRISED}
    return {Status.UNSTEADY: _SLOW} if checks.persistence(model.dim) > _PERSISTENCE else {}


def _refutation(
    checks: Checks, model: Model, scores: FloatArray, sums: FloatArray, limit: float
) -> str | None:
    """The name of a sum that the model cannot explain."""
    places, own = checks.places, list(range(model.dim))
    if model.scaled and model.given and not model.drift:
        due = _SURPRISE_RATE * checks.blocks.rows
        if sums[:, places["surprises"]].sum() > 3 + 3 * due:
            return "surprises"
    normal, names = model.given or model.drift, ["offset", "square", "cube"]
    if normal:
        names += ["skew", "scale"] if model.scaled else ["skew"]
    suspects = {places[name]: name for name in names if scores[places[name]] > _SUSPECT}
    for name, columns in ("earlier", own), ("later", model.delayed):
        line = scores[places[name] :][: model.dim].tolist()
        suspects |= {places[name] + j: name for j in columns if line[j] > limit}
    if not suspects:
        return None
    # Early predictions overshoot, which their own score accounts for.
    known = sums[:, [*own, places["linear"]] + [places["scale"]] * (normal and not model.scaled)]
    refuted = _constant_scores(known, sums[:, list(suspects)])
    # Suspects stand in for one another, so the plainest of the strong ones is named.
    plainest = np.argmax(refuted > 0.75 * refuted.max())
    return list(suspects.values())[plainest] if refuted.max() > limit else None


def _residuals(known: FloatArray, suspects: FloatArray) -> tuple[FloatArray, int]:
    """Those of least squares, and their degrees of freedom."""
    sizes = np.abs(known).max(axis=0, initial=0)
    usable = (sizes > 0) & np.isfinite(sizes)
    known, suspects = known[:, usable] / sizes[usable], np.nan_to_num(suspects, posinf=0, neginf=0)
    weights, _, rank, _ = np.linalg.lstsq(known, suspects)
    return suspects - known @ weights, int(np.count_nonzero(known.any(axis=1)) - rank)


def _constant_scores(known: FloatArray, suspects: FloatArray) -> FloatArray:
    """The normal score of the constant in each suspect's regression on the `known` sums."""
    suspects = suspects / np.abs(suspects).max(axis=0)
    residuals, freedom = _residuals(known, np.c_[known.any(axis=1), suspects])
    if freedom <= _FREEDOM:
        return np.zeros(1)
    constant, rest = residuals[:, 0], residuals[:, 1:]
    squares = np.sum(rest**2, axis=0) + _ROUNDING**2
    share = (constant @ rest) ** 2 / (squares * (constant @ constant + _ROUNDING**2))
    ratio = -(freedom - 1.5) * np.log1p(-np.minimum(share, 1 - _ROUNDING))
    # That is the likelihood ratio with Bartlett's correction. Slow noise makes neighbours alike.
    rest = rest - np.outer(constant, constant @ rest / (constant @ constant + _ROUNDING**2))
    alike = np.clip(
        np.sum(rest[1:] * rest[:-1], axis=0) / (squares * (1 - share) + _ROUNDING**2), 0, 0.5
    )
    return np.asarray(np.sqrt(ratio * (1 - alike) / (1 + alike)))
