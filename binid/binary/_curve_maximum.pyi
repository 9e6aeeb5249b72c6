from binid._typing import FloatArray, IntArray
from binid.binary._scan import Scan

def maximize(scan: Scan, screen: bool) -> tuple[IntArray, FloatArray]: ...
