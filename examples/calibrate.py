"""Calibrate comparators from their bits alone: `python examples/calibrate.py [FILE.wav]`.

Without a file it finds the switching points of 1,000 simulated comparators, some of them faulty.
With one it finds the level that 90% of the recording stays below, seeing only a comparator's bits.
"""

import argparse

import numpy as np
from scipy import stats
from scipy.io import wavfile

import binid


def calibrate_simulated() -> None:
    rng = np.random.default_rng(0)
    volts = rng.normal(1.65, 0.2, 1000)
    noise = rng.uniform(0.001, 0.02, 1000)
    volts[[17, 404]] = 100, -100  # two dead comparators, which never switch
    sensor = binid.SimulatedSensor(volts, stats.laplace(), scale=noise, rng=rng)

    found = binid.estimate(sensor, (0.0, 3.3), n=1000, rng=rng)

    print(f"calibrated: {found.ok.sum()} of 1,000 comparators")
    error, inside = found.value - volts, (found.low <= volts) & (volts <= found.high)
    print(f"RMS error: {1e3 * np.sqrt(np.mean(error[found.ok] ** 2)):.2f} mV from 1,000 bits each")
    print(f"intervals that hold the true value: {inside[found.ok].mean():.1%}")
    for channel in np.flatnonzero(~found.ok):
        print(f"channel {channel}: {found.reason[channel]}")


def level_of_recording(samples: np.ndarray) -> None:
    sensor = binid.RecordedSensor(samples)
    low, high = float(samples.min()), float(samples.max())
    print(f"90% level, from the samples: {np.quantile(samples, 0.9, axis=0)}")

    # Neighbouring audio samples are alike. The plain rule converges regardless, given a gain.
    rule = binid.RobbinsMonro(0, gain=high - low or 1, quantile=0.9, channels=sensor.channels)
    print(f"from bits, by the plain rule: {rule.run(sensor, len(samples)).value}")

    # `estimate` promises an interval, so it must notice the same thing and say so.
    for order, signal in (
        ("in order", samples),
        ("shuffled", np.random.default_rng(0).permutation(samples)),
    ):
        sensor = binid.RecordedSensor(signal)
        found = binid.estimate(sensor, (low - 1, high + 1), quantile=0.9, n=len(signal), rng=0)
        print(f"from bits, {order}: {found}")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="a WAV file")
if (file := parser.parse_args().file) is None:
    calibrate_simulated()
else:
    try:
        level_of_recording(wavfile.read(file)[1])
    except (OSError, ValueError) as error:
        parser.error(str(error))
