from binid._core.types import FloatArray, RealArray
from binid.curves.fit._scan import Scan

def posterior_quantiles(
    scan: Scan,
    guesses: FloatArray,
    records: RealArray,
    shares: FloatArray,
    z: FloatArray,
    deviates: FloatArray,
    weights: FloatArray,
) -> FloatArray: ...
