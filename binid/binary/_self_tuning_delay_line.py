"""The last samples of a `Lagged`, which complete the first rows of the next."""

import dataclasses
from typing import Any, Self

import numpy as np

from binid._checks import as_flag
from binid._state import SavedState
from binid._typing import FloatArray
from binid.linear._regressors import Regressors
from binid.sensors._source import Source


@dataclasses.dataclass(frozen=True)
class DelayLine:
    """`samples` holds the input and the output as rows. `cursor` is the sensor's after them."""

    samples: FloatArray = dataclasses.field(default_factory=lambda: np.empty((2, 0)))
    delay: int = 0
    poles: int = 0
    cursor: int = 0

    def before(self, X: Regressors, source: Source, follows: bool | None) -> Self:
        """This line if `X` goes on from it, or else an empty one."""
        fits = X.taps > 0 and (X.delay, X.poles) == (self.delay, self.poles)
        if follows is None:
            follows = fits and 0 < source.cursor == self.cursor
        elif as_flag("follows", follows) and self.samples.size and not fits:
            raise ValueError(
                f"with follows=True, X must be Lagged with delay={self.delay} and "
                f"poles={self.poles}, as the last one was"
            )
        return self if follows and fits else type(self)(delay=X.delay, poles=X.poles)

    def seam(self, X: Regressors) -> tuple[Regressors, int]:
        """The line joined to the samples of `X` that lack a row, and where those start in it."""
        u, output = self._joined(X, 0, X.first)
        return Regressors(u, X.intercept, X.taps, X.delay, output, X.poles), self.samples.shape[1]

    def after(self, X: Regressors, done: int, source: Source) -> Self:
        """The line once `done` samples of `X` have gone through it."""
        depth = max(X.delay + X.taps - 1, X.poles)
        joined = self._joined(X, max(done - depth, 0), done)
        samples = joined[:, max(joined.shape[1] - depth, 0) :]
        return dataclasses.replace(self, samples=samples, cursor=source.cursor * source._replayable)

    def _joined(self, X: Regressors, start: int, stop: int) -> FloatArray:
        if not X.taps:
            return self.samples
        u = X.inputs.array[start:stop]
        output = X.outputs.array[start:stop] if X.poles else np.zeros(len(u))
        return np.hstack([self.samples, [u, output]], dtype=np.float64)

    def fields(self) -> dict[str, Any]:
        """The entries of a saved state."""
        return {f"line_{name}": value for name, value in vars(self).items()}

    @classmethod
    def from_saved(cls, saved: SavedState, dim: int) -> Self:
        """The inverse of `fields`."""
        delay, poles, cursor = map(saved.integer, ("line_delay", "line_poles", "line_cursor"))
        saved.require(delay >= 0 and 0 <= poles < dim, "the lags are out of range")
        return cls(saved.array("line_samples", np.float64, (2, -1)), delay, poles, cursor)
