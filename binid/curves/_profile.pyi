from binid._core.types import FloatArray
from binid.curves._scan import Scan

def profile_intervals(scan: Scan, questions: FloatArray) -> FloatArray: ...
