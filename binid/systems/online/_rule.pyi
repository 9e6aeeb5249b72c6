from typing import final

from binid.systems.online._posterior import Posterior

@final
class Rule:
    posterior: Posterior
    tallies: dict[str, float]
    def __init__(self, dim: int, low: float, high: float, key: int, inverted: bool) -> None: ...
