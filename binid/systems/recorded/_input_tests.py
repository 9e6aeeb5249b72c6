"""Tests for what an input does at distant lags, or through a curve."""

from collections.abc import Iterator

import numpy as np
import scipy

from binid._core.types import FloatArray
from binid._stats.score_tests import batch_count, chance_of, evidence
from binid.systems.recorded._finding import LEAST_EFFECT, Finding, lag_cause
from binid.systems.recorded._model import Model
from binid.systems.recorded._probes import centred_window

# Distant lags are looked for in the first so many samples, up to this lag and this lead.
_HEAD, _FARTHEST, _LEAD = 2**13, 2**10, 32


def _fill_powers(u: FloatArray, square: FloatArray, cube: FloatArray) -> None:
    """Centres and scales u, and fills in its powers, less what a straight line explains."""
    u -= u.sum() / len(u)
    u /= abs(u).max() or 1
    np.multiply(np.square(u, out=square), u, out=cube)
    energy = square.sum()
    cube -= u * (cube.dot(u) / (energy or 1))
    square -= u * (square.dot(u) / (energy or 1)) + energy / len(u)


def input_findings(model: Model, point: FloatArray, means: list[float]) -> Iterator[Finding]:
    """For each input: the lag that the slopes follow most, and the response to its powers."""
    first, stop = model.subsets[-1][0]
    stop = min(stop, first + _HEAD)
    head = model.blocks([(first, stop)], point)
    slopes = np.concatenate([model.seen.terms(b.start, b.z, point[-1])[0] for b in head])
    count, weight = stop - first, slopes.dot(slopes)
    slopes -= slopes.sum() / count
    batches, past = batch_count(count), min(count // 4, _FARTHEST)
    size = scipy.fft.next_fast_len(count + past + _LEAD, real=True)
    edges = np.arange(batches) * count // batches
    for source, (b, a) in enumerate(model.filters(point)):
        # One transform takes u, its two powers, the slopes, B and A.
        signals, b = np.zeros((6, size)), b[:size]
        window = centred_window(model.inputs[source], first - past, stop, means[source])
        signals[0, : past + count] = window
        _fill_powers(*signals[:3, : past + count])
        signals[3, :count], signals[4, : len(b)], signals[5, : len(a)] = slopes, b, a[:size]
        spectra = scipy.fft.rfft(signals)
        spectra[0] *= spectra[3].conj()
        spectra[1:3] *= spectra[4] / spectra[5]
        filtered = scipy.fft.irfft(spectra[:3], size)
        place = int(abs(filtered[0, : past + _LEAD]).argmax())
        lines = filtered[:, past : past + count]
        lines[0] = signals[0, place : place + count]
        sums = np.add.reduceat(lines * slopes, edges, axis=1)
        gains, t = evidence(sums.T, np.vecdot(lines, lines) * (weight / count), slice(0, 0), 0)
        gain = max(gains[1:])
        cause = lag_cause(model, source, past - place)
        yield Finding(chance_of(t[0], batches, (past + _LEAD) * len(means)), gains[0], True, cause)
        cause = "the input acts through a curve: try fit_system's input_curve"
        large = gain > LEAST_EFFECT**2 * weight
        yield Finding(chance_of(max(t[1:]), batches, 2 * len(means)), gain, large, cause)
