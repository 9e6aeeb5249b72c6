from binid._core.types import FloatArray, IntArray
from binid.curves._scan import Scan

def fit_channels(scan: Scan, screen: bool) -> tuple[IntArray, FloatArray]: ...
