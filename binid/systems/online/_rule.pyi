from typing import final

from binid.systems.online._belief import Belief

@final
class Rule:
    belief: Belief
    tallies: dict[str, float]
    def __init__(self, dim: int, low: float, high: float, key: int, inverted: bool) -> None: ...
