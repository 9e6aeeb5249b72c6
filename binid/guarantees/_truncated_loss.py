"""From the moment ρ to the truncated loss."""

from binid._core.checks import as_float
from binid.guarantees._operands import as_target
from binid.linear._losses import PlainLoss, Truncated


def truncated_loss(
    epsilon: float, rho: float, *, loss: PlainLoss = "squared", deficiency: float = 0.0
) -> Truncated:
    """The loss to minimise for `method="truncated"` to hold: λ = (ε − δ) / 2ρ².

    The guarantee is about the risk under `loss` itself. It covers a fit whose `.gap` is at most
    `deficiency`.

    Parameters
    ----------
    epsilon, rho, deficiency
        As in `failure_probability`, but one number each.
    loss
        The loss that ε and ρ refer to.
    """
    target = as_target(epsilon, rho, deficiency)
    epsilon, rho, deficiency = (as_float(name, value) for name, value in target.items())
    return Truncated(loss, (epsilon - deficiency) / rho / 2 / rho)
