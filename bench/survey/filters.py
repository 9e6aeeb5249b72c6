"""Adaptive filters."""

import functools

import numpy as np

import binid
from bench.filters import echo
from bench.harness import Case
from bench.inputs import FORMS


def stream(make, taps, n, form="float64", frame=None, flags=False):
    u, y = (FORMS[form](signal) for signal in echo(taps, 0, n))
    canceller, adapt = make(taps), np.arange(n) % 900 < 800 if flags else True
    if frame is None:
        return lambda: canceller.update(u, y, adapt=adapt)
    cuts = [t if frame == 1 else slice(t, t + frame) for t in range(0, n, frame)]
    frames = [(u[cut], y[cut]) for cut in cuts]
    return lambda: [canceller.update(*pair) for pair in frames]


def resume(taps):
    canceller = binid.NLMS(taps)
    return lambda: binid.NLMS.from_state(canceller.state()).coef


def cases():
    def add(name, make, taps, usual=20_001, **options):
        return Case(name, functools.partial(stream, make, taps, **options), "sample", 1, usual)

    for taps in (5, 50, 300, 2000):
        yield add(f"NLMS, {taps} taps", binid.NLMS, taps)
        yield add(f"NLMS, {taps} taps, sample by sample", binid.NLMS, taps, 501, frame=1)
        for frame in (80, 441):
            yield add(f"NLMS, {taps} taps, frames of {frame}", binid.NLMS, taps, frame=frame)
    for form in ("float32", "int16", "strided", "list"):
        yield add(f"NLMS, 50 taps, frames of 80, {form}", binid.NLMS, 50, form=form, frame=80)
    yield add("NLMS, 50 taps, flags", binid.NLMS, 50, flags=True)
    yield add("NLMS, 50 taps, fixed", functools.partial(binid.NLMS, regularization=0.1), 50)
    yield add("LMS, 50 taps", functools.partial(binid.LMS, step=1e-3), 50)
    yield Case("NLMS, save and resume", resume, "tap", 5, 2000)
