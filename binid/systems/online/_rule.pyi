from typing import final

from binid.systems.online._bank import Bank
from binid.systems.online._checks import Checks
from binid.systems.online._posterior import Posterior

@final
class Rule:
    posterior: Posterior
    bank: Bank
    checks: Checks
    tallies: dict[str, float]
    def __init__(
        self,
        dim: int,
        low: float,
        high: float,
        key: int,
        scale: float,
        intercept: bool,
        inverted: bool,
        drift: bool,
    ) -> None: ...
