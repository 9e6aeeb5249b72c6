"""The last samples of a `Lagged`, which complete the first rows of the next."""

from typing import Any, NamedTuple, Self

import numpy as np

from binid._core.checks import as_flag
from binid._core.state import SavedState
from binid._core.types import FloatArray
from binid.linear._regressors import Regressors
from binid.sensors._source import Source


class DelayLine(NamedTuple):
    """`samples` holds the input and the output as rows. `cursor` is the sensor's after them."""

    samples: FloatArray = np.empty((2, 0))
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

    def seam(self, X: Regressors) -> Regressors:
        """The line joined to the samples of `X` that lack a row."""
        joined = self._joined(X, 0, X.first)
        return Regressors(joined[0], X.intercept, X.taps, X.delay, joined[1], X.poles)

    def after(self, X: Regressors, done: int, source: Source) -> Self:
        """The line once `done` samples of `X` have gone through it."""
        samples = self.samples
        if X.taps:
            depth = max(X.delay + X.taps - 1, X.poles)
            joined = self._joined(X, max(done - depth, 0), done)
            samples = joined[:, max(joined.shape[1] - depth, 0) :]
        return type(self)(samples, self.delay, self.poles, source.cursor * source._replayable)

    def _joined(self, X: Regressors, start: int, stop: int) -> FloatArray:
        held = self.samples.shape[1]
        joined = np.zeros((2, held + stop - start))
        joined[:, :held] = self.samples
        joined[0, held:] = X.inputs.array[start:stop]
        if X.poles:
            joined[1, held:] = X.outputs.array[start:stop]
        return joined

    def fields(self) -> dict[str, Any]:
        """The entries of a saved state."""
        return {f"line_{name}": value for name, value in self._asdict().items()}

    @classmethod
    def from_saved(cls, saved: SavedState, dim: int) -> Self:
        """The inverse of `fields`."""
        delay, poles, cursor = map(saved.integer, ("line_delay", "line_poles", "line_cursor"))
        saved.require(delay >= 0 and 0 <= poles < dim, "the lags are out of range")
        return cls(saved.array("line_samples", np.float64, (2, -1)), delay, poles, cursor)
