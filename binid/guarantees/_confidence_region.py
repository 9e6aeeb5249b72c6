"""Exact confidence regions for least squares, by sign-perturbed sums.

Csáji, Campi and Weyer, "Sign-perturbed sums: a new system identification approach for
constructing exact non-asymptotic confidence regions in linear regression models" (2015).
"""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_count, as_float, as_floats, require
from binid._core.memory import require_room
from binid._core.seeds import Seed, draw_key
from binid._core.status import HIGH, LOW, Status
from binid._core.types import BoolArray, Bools, FloatArray, RealArray
from binid._core.workers import as_threads
from binid._stats.factors import EPS
from binid.guarantees._residual_checks import omitted_columns, refutations
from binid.guarantees._signed_sums import ROUNDING, BlockedRows, Signs
from binid.linear._dataset import Dataset
from binid.linear._inputs import RegressorsLike
from binid.linear._lagged import Lagged
from binid.linear._weights import Weights, lags_of

# Sums to rank, the unperturbed one included: the first of these that gives the confidence.
_DRAWS = (100, 1000)
# With fewer blocks a region grows wider; with more, each is short against correlated noise.
_FEWEST_BLOCKS = 40
# Entries of X and of the signed Gram matrices that pay for starting one more thread.
_THREAD_WORTH = 2**20

_UNBOUNDED = (
    "the region is unbounded, as too few blocks of rows inform some weight: take more rows or "
    "fewer weights, or a shorter block if the noise is independent"
)


class _Ranking(NamedTuple):
    """The test of membership. Weights θ lie at t = `factor` (θ − fit) / `unit` from the fit.

    There the plain sum is −t, and the perturbed ones are `scores` − `grams` t.
    """

    factor: FloatArray
    unit: float
    grams: FloatArray
    scores: FloatArray
    # How far rounding may move a sum, and so each squared one, at the fit.
    rounding: float
    floors: FloatArray
    # The draws that count as larger in a tie, and how many must be larger for a member.
    wins_ties: BoolArray
    place: int

    def admits(self, change: FloatArray) -> bool:
        step = self.factor @ change / self.unit
        sums, plain = self.scores - self.grams @ step, step @ step
        lead, tie = np.vecdot(sums, sums) - plain, self.floors + ROUNDING * plain
        larger = np.count_nonzero(lead > np.where(self.wins_ties, -tie, tie))
        return bool(larger >= self.place or plain <= self.rounding**2)


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ConfidenceRegion(Weights):
    """A set of weights that holds the true ones with probability `confidence`.

    Attributes
    ----------
    coef, intercept
        The least-squares fit, which is always a member.
    low, high, intercept_low, intercept_high
        A box that holds every member.
    excess_risk
        No member's predictions differ from the fit's by more, in mean square over the rows of X.
    block, n
        The rows that share a sign, and all the rows used.
    status
        `Status.UNFINISHED` if the box is unbounded for want of blocks, and `Status.NOT_UNIQUE` if
        X leaves some weights free. `Status.UNSTEADY` (correlation between blocks) and
        `Status.MISFIT` (a missing intercept or tap, or strongly skewed noise) void the region: it
        then holds all weights.
    """

    _summary = ("coef", "intercept", "low", "high", "excess_risk", "confidence", "n", "status")
    _roles: ClassVar = {
        **Weights._roles,
        "intercept_low": LOW,
        "intercept_high": HIGH,
        "excess_risk": HIGH,
    }
    _columns = ("coef", "low", "high", "confidence", "intercept", "excess_risk", "block", "n")

    intercept_low: float
    intercept_high: float
    excess_risk: float
    block: int
    # The fields of a `_Ranking`, whose name a pickle must not hold.
    _ranking: dict[str, Any]

    def contains(self, coef: ArrayLike, *, intercept: ArrayLike | None = None) -> Bools:
        """Whether weights are in the region. This test is exact, where the box is larger.

        A void region rules nothing out, so check `ok` before taking True as evidence.

        Parameters
        ----------
        coef
            One candidate of shape (dim,), or k of them in shape (k, dim).
        intercept
            A number, or one per candidate. If one was fitted, give it here or as the last entry
            of `coef`.
        """
        coef = np.atleast_1d(as_floats("coef", coef))
        fit = np.append(self.coef, self.intercept) if self.fitted_intercept else self.coef
        dim = len(fit) if intercept is None else len(self.coef)
        if coef.ndim > 2 or coef.shape[-1] != dim:
            hint = ", with the intercept last, or given as intercept=" * (dim > len(self.coef))
            raise ValueError(f"coef must have shape ({dim},) or (k, {dim}){hint}; got {coef.shape}")
        candidates = coef.reshape(-1, dim)
        levels = as_floats("intercept", 0 if intercept is None else intercept)
        if levels.shape not in ((), coef.shape[:-1]):
            raise ValueError(f"intercept must be one number per candidate; got {levels.shape}")
        if not self.fitted_intercept:
            require("intercept", levels, levels == 0, "0, as none was fitted")
        elif intercept is not None:
            candidates = np.column_stack([candidates, np.broadcast_to(levels, len(candidates))])
        void, ranking = bool(self.status & HIGH.voided_by), _Ranking(**self._ranking)
        with np.errstate(all="ignore"):
            members = [void or ranking.admits(change) for change in candidates - fit]
        return np.array(members, bool) if coef.ndim == 2 else members[0]


def confidence_region(
    X: RegressorsLike,
    y: ArrayLike,
    *,
    confidence: float = 0.95,
    block: int | None = None,
    intercept: bool = False,
    rng: Seed = None,
    workers: int = 1,
) -> ConfidenceRegion:
    """Fit least squares, with a region that holds the true weights at exactly `confidence`.

    That is so at any n, provided that, given X, the noise is symmetric about zero and independent
    from one block of rows to the next. It may have any tails, and any size in each row.

    Parameters
    ----------
    X
        An (n, dim) array, one column of shape (n,), or a `Lagged` without poles. It must not
        depend on the noise, as past outputs and inputs under feedback do.
    y
        One target per sample. Masked ones are left out, with their rows.
    confidence
        A multiple of 0.001 in (0, 1). One that is not a whole percent takes ten times the draws.
    block
        How many consecutive rows share a sign. It should be well above the noise's memory, and
        be chosen before y is seen. By default the lesser of n/40 and 2√n, and at least 1.
    intercept
        Whether to fit a constant term too.
    rng
        A seed or a Generator, for the signs.
    workers
        The number of threads that share out the work. The result does not depend on it.

    Returns
    -------
    ConfidenceRegion

    Examples
    --------
    >>> noise = np.random.default_rng(0).standard_cauchy(40)
    >>> x = np.linspace(1, 2, 40)
    >>> region = confidence_region(x, 30 * x + noise, rng=0)
    >>> region.contains([[30], [20]])
    array([ True, False])
    """
    from binid.guarantees._ellipsoids import Ellipsoids

    if isinstance(X, Lagged) and X.poles:
        raise ValueError(
            "X must have no poles, since past outputs carry the noise and the region would not be"
            f" exact; use more taps instead. Got {X!r}"
        )
    data = Dataset.checked(X, y, intercept)
    n, dim, intercept = data.count, data.X.dim, data.X.intercept
    confidence, draws, place = _as_confidence(confidence)
    if block is None:
        block = max(min(n // _FEWEST_BLOCKS, math.isqrt(4 * n)), 1)
    block = as_count("block", block, 1)
    require("block", block, block <= n, f"at most the number of rows, {n}")
    require_room(f"a region for {dim} weights", 16.0 * draws * dim**2, "fit fewer weights")
    threads = min(as_threads(workers), (n + draws * dim) * dim // _THREAD_WORTH + 1)
    signs, omitted = Signs(draws, draw_key(rng, "signs"), threads), omitted_columns(X)
    targets, unit = _targets(data, list(omitted.values()), block)

    with np.errstate(all="ignore"):
        rows = BlockedRows(data, targets, block, signs)
        coef, scores = rows.solve()
        whitening, grams, scores = rows.whitening, rows.grams[1:], scores[1:]
        sizes = np.sqrt(np.vecdot(scores, scores))
        # A few units in the last place of each weight, or of the largest y.
        rounding = 4 * EPS * max(float(abs(coef) @ whitening.norms), 1)
        floors = rounding * (rounding + 2 * sizes)
        directions = np.ascontiguousarray(whitening.inverse * whitening.norms[:, None])
        ellipsoids = Ellipsoids(grams, scores, floors, 1 - ROUNDING, threads)
        ends, reach = ellipsoids.extents(directions, place)
        below, above = np.where(whitening.free, np.inf, ends / whitening.norms)
        coef, low, high = unit * coef, unit * (coef - below), unit * (coef + above)
        # The residuals of an exact fit are rounding, which says nothing of the noise.
        causes = refutations(rows, list(omitted), reach) if sizes.max() > rounding else {}
    if reach == math.inf:
        causes[Status.UNFINISHED] = _UNBOUNDED

    weights = slice(dim - intercept)
    return ConfidenceRegion(
        coef=coef[weights],
        low=low[weights],
        high=high[weights],
        intercept=coef[-1] if intercept else 0.0,
        intercept_low=low[-1] if intercept else 0.0,
        intercept_high=high[-1] if intercept else 0.0,
        fitted_intercept=intercept,
        excess_risk=unit * (unit * reach / n),
        confidence=confidence,
        block=block,
        n=n,
        status=Status(sum(causes) + Status.NOT_UNIQUE * (whitening.rank < dim)),
        _causes=causes,
        _ranking=_Ranking(
            factor=whitening.factor,
            unit=unit,
            grams=grams,
            scores=scores,
            rounding=rounding,
            floors=floors,
            wins_ties=signs.order[1:] > signs.order[0],
            place=place,
        )._asdict(),
        **lags_of(X),
    )


def _as_confidence(confidence: float) -> tuple[float, int, int]:
    """The confidence, the draws that give it, and how many of their ranks are left out."""
    confidence = as_float("confidence", confidence, 0, 1)
    for draws in _DRAWS:
        kept = round(confidence * draws)
        if 0 < kept < draws and np.float32(kept / draws) == np.float32(confidence):
            return kept / draws, draws, draws - kept
    raise ValueError(
        f"confidence must be a multiple of {1 / _DRAWS[-1]}, since it is a rank among at most"
        f" {_DRAWS[-1]} draws; got {confidence!r}"
    )


def _targets(
    data: Dataset, others: list[RealArray | float], block: int
) -> tuple[FloatArray, float]:
    """y and other columns, padded to whole blocks, and a unit in which y's powers stay in range."""
    n, first = data.count, data.X.first
    targets = np.zeros((1 + len(others), n + -n % block))
    for target, column in zip(targets, [data.y[first:], *others], strict=True):
        if data.kept is None or isinstance(column, float):
            target[:n] = column
        else:
            target[:n] = column[data.kept[first:]]
    largest = max(targets[0].max(), -targets[0].min())
    if not math.isfinite(largest):
        data.require_finite()
    unit = 2.0 ** (math.frexp(largest or math.ulp(0))[1] - 1)
    targets[0] /= unit
    return targets, unit
