from typing import final

from binid.binary._self_tuning_belief import Belief

@final
class Rule:
    belief: Belief
    tallies: dict[str, float]
    def __init__(self, dim: int, low: float, high: float, key: int, inverted: bool) -> None: ...
