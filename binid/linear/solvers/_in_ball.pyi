from binid._core.types import FloatArray

def least_squares_in_ball(
    model: FloatArray, target: FloatArray, coef: FloatArray, held: int, radius: float
) -> tuple[FloatArray, FloatArray]: ...
