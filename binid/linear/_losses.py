"""The losses, as functions of the residual r = y − x·coef."""

import dataclasses
import reprlib
from collections.abc import Callable
from typing import Literal, TypeAlias

from numpy.typing import ArrayLike

from binid._checks import as_float
from binid._typing import FloatArray


@dataclasses.dataclass(frozen=True)
class Huber:
    """r²/2 within ±k, and k(|r| − k/2) beyond.

    Parameters
    ----------
    k
        Where the loss turns linear, in the units of y. 1.345 noise deviations is usual.
    """

    k: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", as_float("k", self.k, 0))


@dataclasses.dataclass(frozen=True)
class Pinball:
    """q·r for r ≥ 0, and (q − 1)·r below. Its minimiser predicts the q-quantile of y.

    Parameters
    ----------
    q
        The quantile, between 0 and 1.
    """

    q: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "q", as_float("q", self.q, 0, 1))


@dataclasses.dataclass(frozen=True)
class Truncated:
    """ln(1 + lam·Q)/lam of another loss Q, which bounds the pull of any one row. Not convex.

    Parameters
    ----------
    loss
        Q: any loss that is not itself truncated.
    lam
        The loss follows Q while Q is well below 1/`lam`.
    """

    loss: "PlainLoss"
    lam: float

    def __post_init__(self) -> None:
        if isinstance(as_loss(self.loss), Truncated):
            raise ValueError(f"loss must not be truncated already; got {self.loss!r}")
        object.__setattr__(self, "lam", as_float("lam", self.lam, 0))


PlainLoss: TypeAlias = (
    Literal["squared", "absolute"] | Huber | Pinball | Callable[[FloatArray], ArrayLike]
)
Loss: TypeAlias = PlainLoss | Truncated


def as_loss(loss: Loss) -> Loss:
    """A built-in loss, or the user's own vectorised function of the residual."""
    if isinstance(loss, str):
        known = loss in ("squared", "absolute")
    else:
        known = isinstance(loss, Huber | Pinball | Truncated) or callable(loss)
    if not known or isinstance(loss, type):
        raise (ValueError if isinstance(loss, str) else TypeError)(
            'loss must be "squared", "absolute", Huber(k), Pinball(q), Truncated(loss, lam)'
            f" or a function of the residuals; got {reprlib.repr(loss)}"
        )
    return loss
