"""Timing a job and its peers in turns, so that a busy machine slows them alike."""

import dataclasses
import time
import timeit
import tracemalloc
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
    ratio = other / own
    verdict = "" if ratio >= job.target else " **missed**"
    return (
        f"| {job.name} | {duration(own / job.units)}/{job.unit} | {peer_name}"
        f" | {duration(other / job.units)} | {float(f'{ratio:.3g}'):,g}×"
        f" | {job.target:g}×{verdict} |"
    )


@dataclasses.dataclass(frozen=True)
class Case:
    """One way of calling binid. `prepare(size)` makes the inputs and returns the call to time."""

    name: str
    prepare: Callable[[int], Callable[[], Any]]
    # What a size counts, a size at which the call's overhead shows, and a usual one.
    unit: str
    small: int
    usual: int


def peak_memory(call: Callable[[], Any]) -> int:
    """The most bytes that `call` holds at once, its result included."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def survey(case: Case) -> str:
    """The case's row of a Markdown table: a small call, a usual one, and one ten times that."""
    times, peaks = [], []
    for size in (case.small, case.usual, 10 * case.usual):
        call = case.prepare(size)
        peaks.append(peak_memory(call))
        times.append(best_times([call], 0.05)[0])
    small, usual, large = times
    steep = large > 20 * usual or peaks[2] > 11 * peaks[1] + 2**20
    return (
        f"| {case.name} | {duration(small)} for {case.small:,}"
        f" | {duration(usual / case.usual)}/{case.unit} of {case.usual:,}"
        f" | {duration(large / 10 / case.usual)} | {peaks[1] / 1e6:.2f} MB"
        f" | {peaks[2] / 1e6:.2f} MB{' **steep**' * steep} |"
    )
