"""An input whose period excites every tap alike."""

import numpy as np
import scipy

from binid._core.checks import as_count, as_float
from binid._core.memory import require_room
from binid._core.types import FloatArray


def periodic_input(taps: int, *, amplitude: float = 1.0) -> FloatArray:
    """One period of a two-level input that excites every tap alike.

    It is the shortest maximum-length sequence of at least 2 × `taps` − 1 samples. The condition
    number of its regressors is at most √2, and it has phases to spare if some fail.

    Parameters
    ----------
    taps
        The number of weights to identify, poles included.
    amplitude
        The input is ±`amplitude`.

    Examples
    --------
    >>> binid.periodic_input(4)
    array([ 1.,  1.,  1., -1.,  1., -1., -1.])
    """
    bits = max((2 * as_count("taps", taps, 1) - 1).bit_length(), 2)
    amplitude = as_float("amplitude", amplitude, 0)
    require_room(f"taps={taps}", 10.0 * 2**bits, "use fewer taps")
    return np.where(scipy.signal.max_len_seq(bits)[0], amplitude, -amplitude)
