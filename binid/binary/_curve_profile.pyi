from binid._typing import FloatArray
from binid.binary._scan import Scan

def profile_intervals(scan: Scan, questions: FloatArray) -> FloatArray: ...
