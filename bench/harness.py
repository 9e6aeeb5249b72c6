"""Timing a job and its peers in turns, so that a busy machine slows them alike."""

import dataclasses
import time
import timeit
from collections.abc import Callable
from typing import Any


@dataclasses.dataclass(frozen=True)
class Job:
    """One row of the table. `check(ours, theirs)` must hold for the result of every peer."""

    name: str
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    target: float
    check: Callable[[Any, Any], Any]
    # Times are shown per `unit`, of which one call does `units`.
    units: float = 1
    unit: str = "call"
    # The part of the job that a peer too slow to do all of it is timed on.
    peer_share: float = 1


def best_times(calls: list[Callable[[], Any]], seconds: float = 1.0) -> list[float]:
    """The shortest time of each call, over at least three rounds and about `seconds` in all."""
    first = [timeit.timeit(call, number=1) for call in calls]
    repeats = [max(1, int(0.005 / taken)) for taken in first]
    best, rounds, end = first, 1, time.perf_counter() + seconds
    while rounds < 3 or time.perf_counter() < end:
        best = [
            min(shortest, timeit.timeit(call, number=number) / number)
            for shortest, call, number in zip(best, calls, repeats, strict=True)
        ]
        rounds += 1
    return best


def duration(seconds: float) -> str:
    """Three digits and a unit."""
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def measure(job: Job) -> str:
    """The job's row of a Markdown table, against its fastest peer."""
    ours = job.ours()
    for name, peer in job.peers.items():
        if not job.check(ours, peer()):
            raise AssertionError(f"{job.name}: the result differs from that of {name}")
    own, *others = best_times([job.ours, *job.peers.values()])
    other, peer_name = min(zip(others, job.peers, strict=True))
    other /= job.peer_share
    verdict = "" if other / own >= job.target else " **missed**"
    return (
        f"| {job.name} | {duration(own / job.units)}/{job.unit} | {peer_name}"
        f" | {duration(other / job.units)} | {other / own:.3g}× | {job.target:g}×{verdict} |"
    )
