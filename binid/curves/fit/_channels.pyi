from binid._core.types import FloatArray, IntArray, RealArray
from binid.curves.fit._scan import DETAILS as DETAILS
from binid.curves.fit._scan import Scan

CAUSES: dict[int, str]
REPORTED: tuple[str, ...]

def fit_channels(
    scan: Scan, extras: FloatArray, screen: bool
) -> tuple[IntArray, FloatArray, RealArray]: ...
