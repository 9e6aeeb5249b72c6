"""The weights of a linear system."""

from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from binid._core.checks import as_floats
from binid._core.types import FloatArray
from binid.linear._weights import Weights
from binid.plot._arguments import critical_value
from binid.plot._drawing import error_bars, labelled_axes, with_status


class HasWeights(Protocol):
    """Any fit of a linear system."""

    @property
    def coef(self) -> FloatArray: ...


def taps(
    fit: HasWeights,
    *,
    truth: ArrayLike | None = None,
    confidence: float = 0.95,
    label: str = "estimate",
    ax: Axes | None = None,
) -> Axes:
    """The weights of a linear system, with error bars if the fit has standard errors.

    A fit that has intervals instead, such as a confidence region, gets those. A weight whose bar
    is infinite gets a dotted line across the axes.

    Parameters
    ----------
    fit
        Anything with `.coef`, and perhaps `.stderr`.
    truth
        The true weights, if they are known.
    confidence
        The large-sample coverage of each bar by itself.
    label
        The weights' name in the legend.
    ax
        The axes to draw on.
    """
    if np.ndim(getattr(fit, "coef", 0)) != 1:
        raise TypeError(f"fit must have a vector of weights as .coef; got {type(fit).__name__}")
    coef, places = fit.coef, np.arange(len(fit.coef))
    errors = critical_value(confidence) * getattr(fit, "stderr", np.full(len(coef), np.nan))
    if isinstance(fit, Weights) and fit.confidence < 1 and np.isnan(errors).all():
        errors = np.array([coef - fit.low, fit.high - coef])
    truths = None if truth is None else as_floats("truth", truth)
    if truths is not None and truths.shape != coef.shape:
        raise ValueError(f"truth must have shape {coef.shape}; got {truths.shape}")

    ax = labelled_axes(ax, "tap", "weight")
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    label = with_status(label, fit)
    color = error_bars(ax, places, coef, np.where(np.isinf(errors), np.nan, errors), label=label)
    unbounded = places[np.isinf(np.atleast_2d(errors)).any(axis=0)]
    ax.vlines(unbounded, 0, 1, color, "dotted", transform=ax.get_xaxis_transform())
    if truths is not None:
        ax.plot(places, truths, "k_", markersize=9, label="truth")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend()
    return ax
