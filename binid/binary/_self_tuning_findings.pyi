from binid._status import Status
from binid._typing import FloatArray
from binid.binary._self_tuning_rule import Rule

def conclude(running: Rule) -> tuple[Status, FloatArray, FloatArray, int]: ...
