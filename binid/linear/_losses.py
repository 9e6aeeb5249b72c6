"""The losses, as functions of the residual r = y − x·coef."""

import dataclasses
import reprlib
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_float, as_real
from binid._core.types import FloatArray
from binid.linear._sums import LossSums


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
        object.__setattr__(self, "lam", as_float("lam", self.lam, 1e-300, 1e300, "[]"))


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


def plain_loss(loss: Loss) -> PlainLoss:
    """The loss without its truncation."""
    return loss.loss if isinstance(loss, Truncated) else loss


def slope_range(loss: Loss) -> tuple[float, float] | None:
    """The two slopes of the absolute or pinball loss; None for any other."""
    if isinstance(loss, Pinball):
        return loss.q - 1, loss.q
    return (-1.0, 1.0) if loss == "absolute" else None


def compiled(loss: Loss) -> LossSums:
    """The loss as the kernels know it. They take a user's loss as values that are given."""
    plain, lam = plain_loss(loss), loss.lam if isinstance(loss, Truncated) else 0.0
    if isinstance(plain, Huber):
        return LossSums("huber", plain.k, lam)
    if isinstance(plain, Pinball):
        return LossSums("pinball", plain.q, lam)
    return LossSums(plain if isinstance(plain, str) else "given", 0.0, lam)


def loss_values(loss: Loss, residuals: FloatArray) -> FloatArray:
    """The loss of each residual."""
    plain = plain_loss(loss)
    if callable(plain):
        values = as_real("the values of loss", plain(residuals.copy()))
        if values.shape != residuals.shape:
            raise ValueError(
                f"loss must return one value per residual, shape {residuals.shape};"
                f" got shape {values.shape}"
            )
        if (undefined := np.isnan(values) & np.isfinite(residuals)).any():
            raise ValueError(f"loss must return numbers; got nan for {residuals[undefined][0]}")
        if isinstance(loss, Truncated) and (negative := values < 0).any():
            raise ValueError(
                f"a loss must not be negative if it is truncated; got {values[negative][0]}"
                f" for {residuals[negative][0]}"
            )
        residuals = values
    return compiled(loss).values(residuals)


def loss_changes(loss: Loss, residuals: FloatArray, moves: FloatArray) -> FloatArray:
    """loss(residuals − moves) − loss(residuals) of a built-in loss, however large they are."""
    if isinstance(loss, Truncated):
        damping = loss.lam / (1 + loss.lam * loss_values(loss.loss, residuals))
        return np.log1p(damping * loss_changes(loss.loss, residuals, moves)) / loss.lam
    if loss == "squared":
        return moves * (moves - 2 * residuals)
    # Further out than this, both residuals lie on one straight arm.
    reach = abs(moves) + (loss.k if isinstance(loss, Huber) else 0)
    near = residuals.clip(-reach, reach)
    return loss_values(loss, near - moves) - loss_values(loss, near)
