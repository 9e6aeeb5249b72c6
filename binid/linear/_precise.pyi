from binid._typing import FloatArray

def add_precise_sums(
    block: FloatArray, y: FloatArray, coef: FloatArray, sums: FloatArray
) -> float: ...
