from binid._typing import FloatArray, IntArray

def select(
    rows: IntArray, balances: IntArray, levels: FloatArray, indices: IntArray
) -> tuple[FloatArray, IntArray]: ...
