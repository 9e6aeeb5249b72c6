"""Score tests of the parameters that a fitted model lacks."""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from binid._core.status import Status
from binid._core.types import FloatArray
from binid._stats.links import LINKS
from binid._stats.score_tests import chance_of, evidence, following, t_values, worst_window
from binid.systems.recorded._ascent import inverse_root
from binid.systems.recorded._finding import DOUBT, LEAST_EFFECT, Finding, lag_cause
from binid.systems.recorded._model import Model
from binid.systems.recorded._probes import Probes
from binid.systems.recorded._rows import Stretches

# A given scale matters if it is off by this share, and any fault of the noise if it moves a weight
# by so many standard errors.
_LEAST_RESCALING, _LEAST_BIAS = 0.25, 1.5
# A stretch is dead where the bits agree with z by less than this share of what the others do.
_DEAD = 0.25
# Neighbouring batches may be this correlated before the sandwich is a fifth too small.
_MOST_FOLLOWING = 0.4
# Successive slopes count as correlated from so many standard deviations on.
_PERSISTENT = 3
# A probe that keeps less than this share of its information is one of the model's own lines.
_ABSORBED = 1e-9
# A batch's score for the noise's size is clipped at so many of the deviations that it should have.
_CLIP = 2
_VARIANCES = {link.code: link.deviation**2 for link in LINKS.values()}


class ProbeTests:
    """Score tests of the probes, each less the part that the fitted parameters can take up.

    Attributes
    ----------
    influences
        How far each batch moves each free parameter.
    worth
        The number of analog samples that the rows are worth.
    """

    def __init__(self, model: Model, rows: Stretches, point: FloatArray, free: int) -> None:
        self.model, self.free = model, free
        self.probes = probes = Probes(model, rows, point)
        self.batches, whole = len(probes.scores), probes.information
        own, prior = whole[: model.size, : model.size], model.prior(point)
        # The weights that are reported: not the precision, nor a state.
        self.weights = (prior[:-1] == 0).nonzero()[0]
        self.root = root = inverse_root(own + np.diag(prior) if model.poles else own, free)[:free]
        self.loadings = loadings = root.T.dot(whole[:free])
        white = probes.scores[:, :free].dot(root)
        self.imbalance = np.add.reduce(white)
        self.influences = (white - self.imbalance / self.batches).dot(root.T)
        self.variances = np.vecdot(root, root)
        scores = probes.scores - white.dot(loadings)
        information = whole - loadings.T.dot(loadings)
        self.worth = whole.item(probes.offset, probes.offset) * _VARIANCES[model.seen.link]
        least = _ABSORBED * whole.diagonal()
        # Every other probe could stand in for a missing offset, so each is freed of that too.
        level = information[probes.offset].copy()
        self.lacks_offset = level[probes.offset] > least[probes.offset]
        if self.lacks_offset:
            level /= (deviation := math.sqrt(level[probes.offset]))
            self.offset_scores = scores[:, probes.offset : probes.middle + 1] / deviation
            self.middle_loading = level[probes.middle]
            scores -= self.offset_scores[:, :1].dot(level[None])
            information -= level[:, None].dot(level[None])
        self.scores, self.information, self.kept = (
            scores,
            information,
            information.diagonal() > least,
        )
        # Loud noise leaves a few wrong bits far out, whose scatter would hide it from t.
        clip = _CLIP if model.censored else math.inf
        self.gains, self.t = evidence(
            scores, information.diagonal() * self.kept, probes.uneven, clip
        )

    def _strongest(self, place: slice) -> tuple[float, float]:
        """The chance of the largest t among some probes, and the most that one would gain."""
        t = self.t[place]
        return chance_of(max(t), self.batches, len(t)), max(self.gains[place])

    def _is_large(self, gain: float) -> bool:
        return bool(gain > LEAST_EFFECT**2 * self.worth)

    def _bias(self, place: slice) -> tuple[float, float, FloatArray]:
        """What fitting some probes would gain, the largest move in errors, and all the moves."""
        information = self.information[place, place] * self.kept[place] * self.kept[place, None]
        information.flat[:: len(information) + 1] *= 1 + 1e-6
        information.flat[:: len(information) + 1] += ~self.kept[place]
        totals = self.scores[:, place].sum(axis=0) * self.kept[place]
        fitted = scipy.linalg.lapack.dposv(information, totals)[1]
        moves = self.root @ (self.loadings[:, place] @ fitted)
        largest = abs(moves / np.sqrt(self.variances))[self.weights].max()
        return float(fitted @ totals), float(largest), moves

    def offset(self) -> Finding:
        # Skewed noise has a mean or a median of zero, and an offset moves both.
        mean, median = t_values(self.offset_scores)
        t = min(abs(mean), abs(median)) if mean * median > 0 else 0
        whole, middle = np.add.reduce(self.offset_scores).tolist()
        cause = "the signal has an offset that the model lacks: pass intercept=True"
        matters = self._is_large(whole**2) and abs(middle) > LEAST_EFFECT * abs(self.middle_loading)
        return Finding(chance_of(t, self.batches), whole**2, matters, cause)

    def lags(self) -> Finding:
        chance, gain = self._strongest(self.probes.lagged)
        source, lag, _ = self.probes.lags[self.gains[self.probes.lagged].index(gain)]
        return Finding(chance, gain, True, lag_cause(self.model, source, lag))

    def bends(self) -> Finding:
        chance, gain = self._strongest(self.probes.bends)
        cause = "the response is curved: add a nonlinear term, such as fit_system's output_curve"
        return Finding(chance, gain, self._is_large(gain), cause)

    def given_scale(self) -> Finding:
        place = self.probes.precision
        total = sum(self.scores[:, place].tolist())
        chance, gain, matters = chance_of(self.t[place], self.batches), 0.0, False
        if chance < DOUBT:
            gain, bias, _ = self._bias(slice(place, place + 1))
            matters = gain > _LEAST_RESCALING * abs(total) or bias > _LEAST_BIAS
        cause = (
            f"the noise is {'smaller' if total > 0 else 'larger'} than the given "
            "scale: leave scale out, and check that the bits follow the thresholds"
        )
        return Finding(chance, gain, matters, cause)

    def uneven(self) -> tuple[Finding, FloatArray]:
        """The test of the noise's size, and the bias that it causes in each free parameter."""
        chance, gain, matters = self._strongest(self.probes.uneven)[0], 0.0, False
        bias = np.zeros(self.free)
        if chance < DOUBT and self.model.censored:
            gain, largest, moves = self._bias(self.probes.uneven)
            bias[self.weights] = moves[self.weights]
            # Weighing the rows anew moves the weights by chance too, the more the less even it is.
            matters = largest > _LEAST_BIAS * (1 + math.sqrt(gain / self.worth))
            # Clipped batches can show no more. A bad stretch that gains more is the better cause.
            gain = min(gain, _CLIP**2 * self.batches)
        cause = (
            "the noise is uneven, or far from the model's shape, and that biases the weights: "
            "dither the thresholds over the whole signal, or try model='logistic'"
        )
        return Finding(chance, gain, matters, cause, level=DOUBT), bias

    def changes(self) -> Iterator[Finding]:
        probes = self.probes
        windows = self.batches * (self.batches - 1) // 2
        for score in range(3):
            start, stop, gain, t = worst_window(probes.course[:, score], probes.squares[:, score])
            chance, matters = chance_of(t, self.batches - 1, 3 * windows), False
            if chance < DOUBT:
                # Of a window and the rest, the shorter is the one to name, if it is unbroken.
                if 2 * (stop - start) > self.batches and (start == 0 or stop == self.batches):
                    start, stop = (0, start) if start else (stop, self.batches)
                if score < 2:
                    matters = gain > LEAST_EFFECT**2 * probes.squares[start:stop, 0].sum()
                else:  # louder noise is no fault, unless it drowns everything
                    inside = probes.agreement[start:stop].sum(axis=0)
                    outside = probes.agreement.sum(axis=0) - inside
                    matters = inside[0] * outside[1] < _DEAD * outside[0] * inside[1]
            cause = (
                f"samples {probes.edges[start]} to {probes.edges[stop]} disagree with the others, "
                "as when a channel dies, the system drifts or the rows were sorted by their "
                "answers: mask them, fit them apart, or shuffle such rows"
            )
            yield Finding(chance, gain, matters, cause)

    def slow_noise(self) -> Finding:
        """Batches that follow each other leave even the sandwich too small."""
        r = following(self.influences.take(self.weights, 1))
        t = r * math.sqrt(self.batches / max(1 - r * r, 1e-3))
        cause = "the noise is correlated over a large part of the record: record for longer"
        chance = chance_of(t, self.batches, len(self.weights))
        return Finding(chance, 0, r > _MOST_FOLLOWING, cause, Status.UNSTEADY)

    def scatters_as_foreseen(self) -> bool:
        """Whether the batches vary as the information says that they should."""
        ratios = np.vecdot(self.influences.T, self.influences.T) / self.variances
        worst = self.batches * max(*ratios[self.weights].tolist(), ratios[-1])
        chance = scipy.special.chdtrc(self.batches - 1, worst) * self.free
        return bool(chance > DOUBT / 2 and abs(self.probes.persistence) < _PERSISTENT)

    def speaks_for_all(self, share: float) -> bool:
        """Whether tests on this `share` of the rows are likely to have missed nothing."""
        # All rows together have no score left, so a fair sample of them has little.
        scores = [self.imbalance]
        # A missing tap matters however small it is.
        if self.probes.lags:
            place = self.probes.lagged
            variances = np.where(self.kept, self.information.diagonal(), np.inf)[place] / share
            scores.append(self.probes.lag_totals() / np.sqrt(variances))
        sizes = abs(np.concatenate(scores))
        return bool(2 * len(sizes) * scipy.special.ndtr(-sizes.max()) > DOUBT)

    def findings(self) -> Iterator[Finding]:
        if self.lacks_offset:
            yield self.offset()
        if self.probes.lags:
            yield self.lags()
        if self.free < self.model.size:
            yield self.given_scale()
        yield from (self.bends(), *self.changes(), self.slow_noise())
