from typing import final

from binid._core.types import Floats

METHODS: tuple[str, ...]

@final
class Formula:
    def __init__(self, name: str, method: str = "erm", sides: int = 0) -> None: ...
    def __call__(self, *operands: Floats) -> Floats: ...
