"""The frequency response of a linear system."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from binid._core.checks import as_float
from binid.linear._weights import Weights
from binid.plot._arguments import critical_value
from binid.plot._drawing import POINTS, band, labelled_axes, with_status


def bode(
    fit: Weights,
    *,
    fs: float = 1.0,
    confidence: float = 0.95,
    label: str = "estimate",
    axes: Sequence[Axes] | None = None,
) -> Sequence[Axes]:
    """The gain and the phase of a fitted system by frequency, in bands if it has a covariance.

    A system with several inputs gets a line for each.

    Parameters
    ----------
    fit
        A fit of a `Lagged`, or from `fit_system` or `fit_periodic`.
    fs
        The sampling rate; by default, frequencies are in cycles per sample.
    confidence
        The large-sample coverage of the band at each frequency by itself.
    label
        The line's name in the legend.
    axes
        The two axes to draw on, which are returned.
    """
    if not isinstance(fit, Weights):
        raise TypeError(f"fit must be a fit of a linear system; got {type(fit).__name__}")
    fs, critical = as_float("fs", fs, 0), critical_value(confidence)
    numerators, denominator = fit.to_ba()
    # From well below the slowest change that the lags can hold.
    cycles = np.geomspace(min(1e-3, 0.1 / len(denominator)), 0.5, POINTS // 2)
    lagged = np.exp(-2j * np.pi * np.outer(cycles, np.arange(len(denominator))))
    feedback = lagged @ denominator
    if axes is None:
        axes = tuple(plt.subplots(2, sharex=True, layout="constrained")[1])
    gain, phase = (
        labelled_axes(axes[0], "", "gain (dB)"),
        labelled_axes(axes[1], "frequency", "phase (°)"),
    )
    taps, delays = np.array([fit.taps, fit.delay]).reshape(2, -1)
    for place, numerator in enumerate(np.atleast_2d(numerators)):
        response = lagged @ numerator / feedback
        # The response's derivative in each weight, turned so that its real part changes the gain.
        slopes = np.zeros((len(cycles), len(fit.coef)), complex)
        own = np.arange(taps[place])
        slopes[:, taps[:place].sum() + own] = lagged[:, delays[place] + own]
        slopes[:, taps.sum() :] = response[:, None] * lagged[:, 1 : fit.poles + 1]
        slopes *= (np.exp(-1j * np.angle(response)) / feedback)[:, None]
        size, angle = abs(response), np.degrees(np.unwrap(np.angle(response)))
        name = with_status(f"{label}, input {place}" if len(taps) > 1 else label, fit)
        with np.errstate(divide="ignore", invalid="ignore"):
            along, across = (
                critical * np.sqrt(np.sum(part @ fit.cov * part, axis=1))
                for part in (slopes.real, slopes.imag)
            )
            levels = 20 * np.log10(np.maximum([size, size - along, size + along], 0))
            turn = np.degrees(np.where(across >= size, np.pi, np.arcsin(across / size)))
        for ax, (middle, low, high) in (gain, levels), (phase, (angle, angle - turn, angle + turn)):
            (line,) = ax.semilogx(fs * cycles, middle, label=name)
            band(ax, fs * cycles, low, high, line.get_color())
    gain.legend()
    return axes
