"""Which filters go through the FFT, and in what frames."""

import itertools

from binid._core.cpu import instruction_set
from binid.linear._regressors import Regressors

# A frame holds so many samples, and so many times the taps, unless two shorter ones hold them all.
_SHORTEST_FRAME, _TAPS_TO_FRAME = 4096, 3


def long_filter() -> int:
    """The taps from which a product by FFT is quicker than the direct one."""
    return {"avx512": 160, "avx2": 100}.get(instruction_set(), 64)


def longest_filter(X: Regressors) -> int:
    """The most lags of any one signal."""
    return max(stop - start for start, stop in itertools.pairwise(X.edges))


def is_long_filter(X: Regressors) -> bool:
    """Whether products with X should go through the FFT."""
    return X.taps > 0 and min(longest_filter(X), (X.samples - X.first) // 2) >= long_filter()


def frame_length(taps: int, samples: int) -> int:
    """Longer frames waste less on their overlap, but each sample costs more."""
    least = min(max(_SHORTEST_FRAME, _TAPS_TO_FRAME * taps), (samples + taps) // 2)
    return 1 << (least - 1).bit_length()
