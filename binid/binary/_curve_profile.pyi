from binid._typing import FloatArray
from binid.binary._curve_scan import Scan

def profile_intervals(scan: Scan, questions: FloatArray) -> FloatArray: ...
