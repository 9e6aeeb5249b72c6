"""The largest true risk over the δ-solution set (5) of one sample."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy
from numpy.typing import ArrayLike

from binid._core.status import Status
from binid._core.types import FloatArray
from binid._stats.factors import qr_triangle
from binid.linear._empirical_risk import empirical_risk
from binid.linear._inputs import RegressorsLike, as_regressors, row_ranges
from binid.linear._losses import Loss, Truncated
from binid.linear.solvers._constraints import Constraint, as_region
from binid.linear.solvers._minimize_risk import minimize_risk

Risk: TypeAlias = Callable[[FloatArray], float]

# A ray is searched between these multiples of the size of y. Further out, rounding in the true
# risk could pass for a real rise.
_NEAREST, _FARTHEST = 1e-15, 1e3
# Each costs a pass over the sample; these place a ray's end to about seven digits.
_BISECTIONS = 28
# The angles by which a climb turns its ray, in radians. More find little, at a search each.
_TURNS = (0.5, 0.25, 0.125, 0.0625)
# The rounding forgiven in the user's true risk: as a share of it, and in ties.
_RISK_ROUNDING, _RISK_TIES = 1e-9, 1e3


@dataclasses.dataclass(frozen=True)
class Learner:
    """The algorithm under study. Empirical risks within `tie` of each other count as equal."""

    loss: Loss
    constraint: Constraint
    deficiency: float
    intercept: bool
    tie: float


class SolutionSet:
    """The fit to one sample, and the shape of the set around it. Needs no true risk to build."""

    def __init__(self, learner: Learner, X: RegressorsLike, y: ArrayLike) -> None:
        fit = minimize_risk(
            X, y, loss=learner.loss, constraint=learner.constraint, intercept=learner.intercept
        )
        self.learner = learner
        self.status, self.weights = Status(int(fit.status)), len(fit.coef)
        self.centre = np.append(fit.coef, fit.intercept) if learner.intercept else fit.coef
        self.level = fit.risk + max(learner.deficiency, learner.tie)
        unique = Status.NOT_UNIQUE not in self.status
        convex = not (isinstance(learner.loss, Truncated) or callable(learner.loss))
        self.is_interval = convex and len(self.centre) == 1
        # With one weight and a piecewise linear loss, a whole interval of minimisers is common.
        self.is_point = (
            not learner.deficiency
            and unique
            and (learner.loss == "squared" or not self.is_interval)
        )
        if self.is_point:
            return
        self.axes, full_rank = _principal_axes(X, learner.intercept)
        # Convexity keeps a constrained set inside the ellipsoid around its own minimiser.
        self.in_ellipsoid = learner.loss == "squared" and unique and full_rank
        if self.in_ellipsoid:
            self.axes *= math.sqrt(learner.deficiency)
            if learner.constraint is None:
                return
        else:
            size = empirical_risk(X, y, np.zeros(self.weights), loss="absolute")
            self.axes *= size + learner.deficiency + math.sqrt(learner.deficiency) or 1
        self.ends = self._reach(X, y, np.concatenate([self.axes, -self.axes]))
        if not self.in_ellipsoid:
            lengths = np.linalg.norm(self.ends - self.centre, axis=1).reshape(2, -1).max(axis=0)
            self.axes *= (lengths / np.linalg.norm(self.axes, axis=1))[:, None]

    def _reach(self, X: RegressorsLike, y: ArrayLike, directions: FloatArray) -> FloatArray:
        """The last member of the set along each ray, which bends to follow the constraint."""
        region = as_region(self.learner.constraint, len(self.centre), self.learner.intercept)
        members = np.tile(self.centre, (len(directions), 1))
        inside, stride = np.full((len(directions), 1), _NEAREST), _FARTHEST / _NEAREST
        for _ in range(_BISECTIONS):
            stride = math.sqrt(stride)
            rays = self.centre + inside * stride * directions
            points = region.project(rays)
            coef = points[:, : self.weights]
            intercept = points[:, -1] if self.learner.intercept else 0.0
            risks = empirical_risk(X, y, coef, loss=self.learner.loss, intercept=intercept)
            accepted = risks <= self.level
            members[accepted] = points[accepted]
            inside[accepted] *= stride
        return members

    def _climb(self, X: RegressorsLike, y: ArrayLike, risk: Risk, start: FloatArray) -> FloatArray:
        """A riskier member, by turning the ray to `start` and its opposite by shrinking angles.

        The risk tends to peak at both ends of a long set.
        """
        peaks = np.array([start, *self._reach(X, y, (self.centre - start)[None])])
        for turn in _TURNS:
            rays = peaks[:, None] - self.centre + turn * np.concatenate([self.axes, -self.axes])
            members = self._reach(X, y, np.concatenate(rays)).reshape(rays.shape)
            for peak, neighbours in zip(peaks, members, strict=True):
                peak[:] = max([peak, *neighbours], key=risk)
        best: FloatArray = max(peaks, key=risk)
        return best

    def worst_risk(self, X: RegressorsLike, y: ArrayLike, risk: Risk) -> tuple[float, float]:
        """The largest true risk found in the set, and a ceiling that no member exceeds."""
        found = risk(self.centre)
        if self.is_point:
            return found, found
        if self.is_interval and not (self.in_ellipsoid and self.learner.constraint is None):
            # The true risk is convex, so it peaks at an end.
            found = max(found, *map(risk, self.ends))
            return found, found

        step, predicted = _peak_of_quadratic(risk, self.centre, self.axes)
        ceiling, slack = math.inf, _RISK_TIES * self.learner.tie
        if self.in_ellipsoid:
            peak = risk(self.centre + step)
            # The expected squared loss is quadratic in the weights; other risks prove nothing.
            if math.isclose(peak, predicted, rel_tol=_RISK_ROUNDING, abs_tol=slack):
                ceiling = peak
            if self.learner.constraint is None:
                return max(found, peak), max(found, ceiling)
        best = max([*self.ends, *self._reach(X, y, np.array([step, -step]))], key=risk)
        if risk(best) < ceiling - slack:
            best = self._climb(X, y, risk, best)
        found = max(found, risk(best))
        return found, max(found, ceiling)


def _principal_axes(X: RegressorsLike, intercept: bool) -> tuple[FloatArray, bool]:
    """Rows that each move the predictions by one in root mean square, and whether all can."""
    rows = as_regressors(X, intercept)
    factor = qr_triangle((rows.block(*ends) for ends in row_ranges(rows)), rows.dim)
    n = rows.samples - rows.first
    scales = np.abs(factor).max(axis=0) / math.sqrt(n)
    scales[scales == 0] = 1
    _, values, vectors = np.linalg.svd(factor / scales / math.sqrt(n))
    excited = values > values[0] * max(n, rows.dim) * np.finfo(float).eps
    return vectors / scales / np.where(excited, values, 1)[:, None], bool(excited.all())


def _peak_of_quadratic(
    risk: Risk, centre: FloatArray, axes: FloatArray
) -> tuple[FloatArray, float]:
    """Interpolates `risk` by a quadratic, and gives its highest point on an ellipsoid.

    Returns the step from `centre`, and the quadratic's value there.
    """
    middle = risk(centre)
    ahead, behind = (np.array([risk(centre + axis) for axis in side]) for side in (axes, -axes))
    slope, curvature = (ahead - behind) / 2, np.diag(ahead + behind - 2 * middle)
    for i, j in itertools.combinations(range(len(axes)), 2):
        corner = risk(centre + axes[i] + axes[j])
        curvature[i, j] = curvature[j, i] = corner - ahead[i] - ahead[j] + middle

    # The peak on the unit sphere is slope / (shift + top eigenvalue − eigenvalue), for the shift
    # that gives it unit length. A trace of slope along the top eigenvector ensures there is one.
    unit = max(np.abs(slope).max(), np.abs(curvature).max()) or 1
    values, vectors = np.linalg.eigh(curvature / unit)
    score, gaps = vectors.T @ slope / unit, values[-1] - values
    score[-1] = math.copysign(max(abs(score[-1]), 1e-12), score[-1])
    log_shift = scipy.optimize.brentq(
        lambda log_shift: math.log(math.hypot(*score / (math.exp(log_shift) + gaps))),
        math.log(abs(score[-1]) / 2),
        math.log(2 * math.hypot(*score)),
    )
    point = vectors @ (score / (math.exp(log_shift) + gaps))
    return point @ axes, float(middle + slope @ point + point @ curvature @ point / 2)
