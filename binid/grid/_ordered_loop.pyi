from binid.grid._blocks import Blocks

PATH_ENTRIES: tuple[str, ...]
PROBE_ENTRIES: tuple[str, ...]

def path_room(levels: int) -> int: ...

class OrderedLoop(Blocks):
    def _start(self) -> None: ...
