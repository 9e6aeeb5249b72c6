"""The outcome of one test of a fit against its record."""

from typing import NamedTuple

from binid._core.status import Status
from binid.systems.recorded._model import Model

# The chance that one kind of test refutes a right model.
_FALSE_ALARM = 0.002
# Below this chance the noise is not taken as even and white, nor is a sample of the rows enough.
DOUBT = 0.01
# A fault that noise of another shape could feign must move the signal by this share of the scale.
LEAST_EFFECT = 0.1


class Finding(NamedTuple):
    """The `chance` of such data under the model, and twice the log-likelihood a cure would `gain`.

    It is a fault if it `matters` to the answer and its chance is below its `level`.
    """

    chance: float
    gain: float
    matters: bool
    cause: str
    status: Status = Status.MISFIT
    level: float = _FALSE_ALARM


def lag_cause(model: Model, source: int, lag: int) -> str:
    """What to say of a residual that follows that input at that lag."""
    name = f"input {source}" if len(model.inputs) > 1 else "the input"
    if lag < 0:
        cure = "the records are misaligned, or the input is fed back"
    elif lag < model.inputs[source].delay:
        cure = "shorten the delay"
    else:
        cure = "add taps or poles, or lengthen the delay"
    return f"what is left unexplained follows {name} at lag {lag}: {cure}"
