from binid._core.types import FloatArray, IntArray

def select(
    rows: IntArray, balances: IntArray, levels: FloatArray, indices: IntArray
) -> tuple[FloatArray, IntArray]: ...
