"""What the ascent and the examination need of a model of a record."""

import abc
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from binid._core.types import FloatArray, RealArray
from binid._stats.censored import Seen
from binid.systems.recorded._rows import Stretches, add_up
from binid.systems.recorded._sums import add_line_sums


class Sums(NamedTuple):
    """The log-likelihood at a point, its gradient and, if asked for, the information."""

    likelihood: float
    score: FloatArray
    information: FloatArray | None = None


class Block(NamedTuple):
    """The samples from `start` on: z, its derivative in each weight, and the signal in any unit."""

    start: int
    z: FloatArray
    lines: FloatArray
    signal: FloatArray


class Input(NamedTuple):
    """A signal, and the lags of it that a model weighs."""

    signal: RealArray
    taps: int
    delay: int


class Model(abc.ABC):
    """The likelihood of what was `seen`, where z = precision · (level − signal).

    A point has `size` coordinates: the weights, and last the precision. `subsets` are ever larger
    shares of the rows, ending with all. A step adds to z its weights times the `lines`.
    """

    seen: Seen
    size: int
    subsets: list[Stretches]
    threads: int
    # Whether the log-likelihood is concave, so that any rise along Newton's step will do.
    concave: bool
    # False if every sample is an exact value, whose fit no shape of the noise can bias.
    censored: bool = True
    # Empty unless the signal is a system's response.
    inputs: Sequence[Input] = ()
    poles: int = 0

    @abc.abstractmethod
    def sums(self, rows: Stretches, point: FloatArray, with_information: bool) -> Sums:
        """The likelihood of `rows`. The information may be left out unless it is asked for."""

    @abc.abstractmethod
    def blocks(self, rows: Stretches, point: FloatArray) -> Iterator[Block]:
        """The model about `point`, in blocks that cover `rows`."""

    @abc.abstractmethod
    def moved(self, point: FloatArray, step: FloatArray) -> FloatArray:
        """Where `step` leads."""

    @abc.abstractmethod
    def measure(self, point: FloatArray, step: FloatArray, gain: float) -> tuple[float, float]:
        """The length of a step whose product with the score is `gain`, and the point's size."""

    @abc.abstractmethod
    def tolerance(self, count: int, final: bool) -> float:
        """The length of a last step on `count` rows; longer if the fit only starts another."""

    @abc.abstractmethod
    def perfect(self, point: FloatArray, free: int) -> float:
        """A log-likelihood above which no noise is left to explain, and there is no maximum."""

    @abc.abstractmethod
    def relative(self, point: FloatArray, steps: FloatArray) -> FloatArray:
        """Steps, one a column, with the last coordinate as a relative change of all of z."""

    @abc.abstractmethod
    def filters(self, point: FloatArray) -> list[tuple[FloatArray, FloatArray]]:
        """The numerator and the denominator that each input passes, up to a factor."""

    @abc.abstractmethod
    def curvature(self, point: FloatArray, information: FloatArray) -> float:
        """About the sum of all samples' curvatures."""

    def arguments(self, rows: Stretches, point: FloatArray) -> Iterator[tuple[int, FloatArray]]:
        """The start and the z of each of the `blocks`."""
        return (block[:2] for block in self.blocks(rows, point))

    def add_up(
        self, function: Callable[[Stretches], tuple[Any, ...]], rows: Stretches, point: FloatArray
    ) -> tuple[Any, ...]:
        """The sums of `function` over tasks that suit the model at `point`, on its `threads`."""
        return add_up(function, rows, self.size, self.threads)

    def line_sums(
        self, blocks: Iterable[tuple[int, FloatArray, FloatArray]], precision: float
    ) -> tuple[float, FloatArray, FloatArray]:
        """The `Sums` of `blocks`, each as its start, z / precision and all the lines."""
        likelihood, score, information = 0.0, np.zeros(self.size), np.zeros((self.size, self.size))
        for block in blocks:
            likelihood += add_line_sums(self.seen, *block, precision, score, information)
        return likelihood, score, information

    def admits(self, point: FloatArray) -> bool:
        """Whether the model has a likelihood there."""
        return True

    def prior(self, point: FloatArray) -> FloatArray:
        """What a prior adds to the diagonal of the information."""
        return np.zeros(self.size)
