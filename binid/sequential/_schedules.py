"""Steps and quantiles that the user gives in place of the rule's own."""

import math

from numpy.typing import ArrayLike

from binid._core.channels import Channels, per_channel, shape_of
from binid._core.checks import as_real_within
from binid._core.types import RealArray


def as_schedules(
    step: ArrayLike | None, quantile: ArrayLike | None, n: int | None, channels: Channels
) -> dict[str, RealArray]:
    """Those given for `n` steps, or for one `tell`. Each has time and channels as axes, and a
    length of 1 where it is shared."""
    schedules, shape = {}, shape_of(channels) or (1,)
    if step is not None:
        schedules["step"] = as_real_within("step", step, 0, math.inf, "[)")
    if quantile is not None:
        schedules["quantile"] = as_real_within("quantile", quantile, 0, 1)
    for name, given in schedules.items():
        if n is None:
            schedules[name] = per_channel(name, given, channels).reshape(1, -1)
        elif given.shape in ((), (n,)):
            schedules[name] = given.reshape(-1, 1)
        elif len(given) not in (1, n) or given.shape[1:] not in (shape, (1,) * len(shape)):
            raise ValueError(
                f"{name} must be a scalar, have shape ({n},), or have shape {(n, *shape)} with 1 "
                f"for a time or channels that share it; got shape {given.shape}"
            )
    return schedules
