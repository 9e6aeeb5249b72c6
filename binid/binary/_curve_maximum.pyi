from binid._typing import FloatArray, IntArray
from binid.binary._curve_scan import Scan

def fit_channels(scan: Scan, screen: bool) -> tuple[IntArray, FloatArray]: ...
