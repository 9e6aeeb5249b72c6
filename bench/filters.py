"""Adaptive filters."""

from pathlib import Path

import numba
import numpy as np
import scipy

import binid
from bench.harness import Job

# The input is white noise, or that through one pole: a spectrum that spans 46 dB.
COLOURS = {"white": 0.0, "coloured": 0.99}
# Reference data, which are not part of the project. Without them the report has noise alone.
RECORDINGS = Path(__file__).resolve().parents[2] / "shared" / "data" / "systems"


def noise_with(pole, n, rng):
    return scipy.signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=n))


def decaying(taps, rng):
    path = rng.normal(size=taps) * np.exp(-4 * np.arange(taps) / taps)
    return path / np.linalg.norm(path)


def through(path, u):
    return scipy.signal.oaconvolve(u, path)[: len(u)]


def echo(taps, pole, n=10**6):
    rng = np.random.default_rng(taps)
    u = noise_with(pole, n, rng)
    return u, through(decaying(taps, rng), u) + 0.01 * rng.normal(size=n)


@numba.njit(fastmath=True)
def textbook_nlms(u, y, taps, step, regularization):
    padded = np.concatenate((np.zeros(taps), u))
    weights, errors, energy = np.zeros(taps), np.empty(len(u)), 0.0
    for t in range(len(u)):
        x = padded[t + 1 : t + 1 + taps]
        energy += u[t] ** 2 - padded[t] ** 2
        prediction = 0.0
        for j in range(taps):
            prediction += weights[j] * x[j]
        errors[t] = y[t] - prediction
        gain = step * errors[t] / (energy + regularization)
        for j in range(taps):
            weights[j] += gain * x[j]
    return errors


@numba.njit(fastmath=True)
def fused_nlms(u, y, taps, step, regularization):
    """Each update shares its pass over the weights with the next prediction."""
    padded = np.concatenate((np.zeros(taps), u))
    weights, errors, energy, gain = np.zeros(taps), np.empty(len(u)), 0.0, 0.0
    for t in range(len(u)):
        last, x = padded[t : t + taps], padded[t + 1 : t + 1 + taps]
        energy += u[t] ** 2 - padded[t] ** 2
        prediction = 0.0
        for j in range(taps):
            weight = weights[j] + gain * last[j]
            weights[j] = weight
            prediction += weight * x[j]
        errors[t] = y[t] - prediction
        gain = errors[t] * (step / (energy + regularization))
    return errors


def nlms(taps, colour):
    u, y = echo(taps, COLOURS[colour])
    return Job(
        f"NLMS, 1e6 samples, {taps} taps, {colour}",
        lambda: binid.NLMS(taps).update(u, y),
        {
            "numba": lambda: textbook_nlms(u, y, taps, 0.5, 1e-6),
            "numba, fused": lambda: fused_nlms(u, y, taps, 0.5, 1e-6),
        },
        2,
        lambda ours, theirs: ours[-(10**5) :].std() < 1.05 * theirs[-(10**5) :].std(),
    )


@numba.njit(fastmath=True)
def nlms_frame(u, y, line, weights, energy):
    """`fused_nlms` on a stream. `line` has the past input, and room for a frame."""
    taps, errors, gain = len(weights), np.empty(len(u)), 0.0
    line[taps : taps + len(u)] = u
    for t in range(len(u)):
        last, x = line[t : t + taps], line[t + 1 : t + 1 + taps]
        energy[0] += u[t] ** 2 - line[t] ** 2
        prediction = 0.0
        for j in range(taps):
            weight = weights[j] + gain * last[j]
            weights[j] = weight
            prediction += weight * x[j]
        errors[t] = y[t] - prediction
        gain = errors[t] * (0.5 / (energy[0] + 1e-6))
    newest = line[len(u) : len(u) + taps]
    for j in range(taps):
        weights[j] += gain * newest[j]
    for j in range(taps):
        line[j] = newest[j]
    return errors


@numba.njit(fastmath=True)
def nlms_sample(u, y, ring, weights, place):
    """Each input is stored twice in `ring`, so that the window never wraps."""
    taps = len(weights)
    place[0] = at = place[0] - 1 if place[0] else taps - 1
    ring[at] = ring[at + taps] = u
    x, energy = ring[at : at + taps], 1e-6
    for j in range(taps):
        y -= weights[j] * x[j]
        energy += x[j] * x[j]
    gain = 0.5 * y / energy
    for j in range(taps):
        weights[j] += gain * x[j]
    return y


def streamed_nlms(taps, frame, n=32_000):
    u, y = echo(taps, 0, n)
    frames = [signal.tolist() if frame == 1 else signal.reshape(-1, frame) for signal in (u, y)]
    calls = list(zip(*frames, strict=True))

    def ours():
        update = binid.NLMS(taps).update
        return [update(u, y) for u, y in calls]

    def theirs():
        line, weights = np.zeros(2 * taps + frame), np.zeros(taps)
        step, kept = (nlms_sample, np.zeros(1, int)) if frame == 1 else (nlms_frame, np.zeros(1))
        return [step(u, y, line, weights, kept) for u, y in calls]

    return Job(
        f"NLMS, {taps} taps, {'one sample' if frame == 1 else f'{frame} samples'} a call",
        ours,
        {"numba": theirs},
        1 if frame == 1 else 2,
        lambda ours, theirs: np.ravel(ours)[-4000:].std() < 1.05 * np.ravel(theirs)[-4000:].std(),
        units=len(calls),
    )


def jobs():
    for colour in COLOURS:
        yield from (nlms(taps, colour) for taps in (64, 256, 1024))
    yield from (streamed_nlms(*sizes) for sizes in ((128, 1), (128, 80), (512, 160)))


def rigs(rng):
    """Each one's name, an input of unit power, and two paths of unit length."""
    yield "white, 64 taps", rng.normal(size=8000), decaying(64, rng), decaying(64, rng)
    yield "AR(0.9), 256", noise_with(0.9, 40_000, rng), decaying(256, rng), decaying(256, rng)
    if RECORDINGS.is_dir():
        speech = scipy.io.wavfile.read(RECORDINGS / "speech_8k.wav")[1].astype(float)
        rate, room = scipy.io.wavfile.read(RECORDINGS / "rir_living_room.wav")
        room = scipy.signal.resample_poly(room.astype(float), 8000, rate)
        table = np.genfromtxt(RECORDINGS / "g168_echo_paths.csv", None, delimiter=",", names=True)
        lines = [table["coefficient"][table["model"] == name] for name in ("D5", "D9")]
        for name, paths in (
            ("speech, line, 128", [np.r_[line, np.zeros(128)][:128] for line in lines]),
            ("speech, room, 2,048", [room[:2048], np.r_[np.zeros(20), room[:2028]]]),
        ):
            yield name, speech / speech.std(), *(path / np.linalg.norm(path) for path in paths)


def events(talk, path, other, rng):
    """Each one's name, input, echo and noise. It happens before the last len(talk) samples."""
    n, taps = len(talk), len(path)
    u, late = np.tile(talk, 2), np.arange(2 * n) >= n
    plain, click = through(path, u), 1000.0 * (np.arange(2 * n) == n - 2 * taps)

    def noise(below, length=2 * n):
        return plain.std() * 10 ** (-below / 20) * rng.normal(size=length)

    def changed(u, new):
        return np.where(late, through(new, u), through(path, u))

    for below in (60, 30, 10, 0):
        yield f"start, noise {below} dB below the echo", talk, plain[:n], noise(below, n)
    yield "a click in u", u + click, through(path, u + click), noise(40)
    yield "a click in u that y lacks", u + click, plain, noise(40)
    yield "a click in y", u, plain, noise(40) + click
    yield "a new path", u, changed(u, other), noise(40)
    yield "a new path, 20 dB weaker", u, changed(u, other / 10), noise(40)
    yield "a new path, 20 dB stronger", u, changed(u, other * 10), noise(40)
    quiet = np.where(late, 10**-1.5, 1) * u
    yield "u drops by 30 dB", quiet, through(path, quiet), noise(60)
    yield "the same, with a new path", quiet, changed(quiet, other), noise(60)
    yield "the same, with a slight change", quiet, changed(quiet, path + other / 5), noise(60)
    for name, before in (("a minute's pause", [talk, np.zeros(480_000)]), ("a start", [0 * talk])):
        for below in (60, 40):
            hissing = np.concatenate([*before, talk])
            hissing += 10 ** (-below / 20) * rng.normal(size=len(hissing))
            label = f"{name} in hiss at −{below} dB"
            yield label, hissing, through(path, hissing), noise(30, len(hissing))


def decibels(signal):
    return 10 * np.log10(np.mean(signal**2))


def excess(taps, u, y, n):
    """The default's error over the least that a fixed regularisation leaves, in dB.

    Over the last n samples, and over their second half. Each has its own best regularisation.
    """
    powers = []
    for regularization in [None, *taps * np.logspace(-8, 2, 21)]:
        errors = binid.NLMS(taps, regularization=regularization).update(u, y)
        powers.append([decibels(errors[-n:]), decibels(errors[-n // 2 :])])
    return powers[0] - np.min(powers[1:], axis=0)


def disturbance(talk, path, loudness):
    """What double talk adds to the error, over its own power, in dB."""
    far = through(path, np.tile(talk, 2))
    near = np.r_[0 * talk, loudness * far.std() * talk[::-1]]
    errors = binid.NLMS(len(path)).update(np.tile(talk, 2), far + near)
    return decibels((errors - near)[len(talk) :]) - decibels(near[len(talk) :])


def report():
    rng, names, rows = np.random.default_rng(1), [], {}
    for name, talk, path, other in rigs(rng):
        names.append(name)
        for event, u, far, near in events(talk, path, other, rng):
            whole, half = excess(len(path), u, far + near, len(talk))
            rows.setdefault(event, []).append(f"{half:.1f} ({whole:.1f})")
        for louder in (-10, 0, 10):
            added = disturbance(talk, path, 10 ** (louder / 20))
            rows.setdefault(f"double talk at {louder:+} dB adds", []).append(f"{added:.1f}")
    print("| dB over the best fixed δ |", " | ".join(names), "|\n" + "|---" * len(names) + "|---|")
    for event, cells in rows.items():
        print(f"| {event} |", " | ".join(cells), "|")
