from binid.sequential._stepper import Stepper

FIELD_COUNT: int
FIELDS: dict[str, int]
RECORD: dict[str, int | slice]

class TrackerLoop(Stepper):
    def _start(self, key: int) -> None: ...
