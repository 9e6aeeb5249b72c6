"""Adaptive search for a response curve."""

import functools

import numpy as np
import questplus
from scipy import optimize, special, stats

import binid
from bench.harness import Job, peak_memory

LEVELS, LOCATIONS = np.linspace(0, 1, 101), np.linspace(0, 1, 251)
# Ranges of the noise scale: all that the search must cope with, and one that suits psi's grid.
ANY, SUITABLE = (1e-4, 0.2), (0.02, 0.2)
# The scales and locations of a trim, in codes.
TRIM = (2.5, 2.5), (2, 29)
LAPSE, CODES, NORMAL = 0.02, np.arange(32), stats.norm()


@functools.cache
def psi_tables(scales, floor):
    """For 251 × 21 curves at 101 levels: P(1) beside its entropy, and each answer's likelihood."""
    z = (LEVELS - LOCATIONS[:, None, None]) / np.geomspace(*scales, 21)[:, None]
    ones = (floor + (1 - floor - LAPSE) * special.ndtr(z)).reshape(-1, len(LEVELS))
    moments = np.hstack([ones, special.entr(ones) + special.entr(1 - ones)])
    return moments.astype(np.float32), np.array([1 - ones.T, ones.T], np.float32, order="C")


def psi(sensor, n, channels, scales=SUITABLE, floor=LAPSE):
    """Kontsevich and Tyler's method, with one float32 matrix product a trial. The locations."""
    moments, likelihoods = psi_tables(scales, floor)
    posterior = np.ones((channels, len(moments)), np.float32)
    for trial in range(n):
        if trial % 8 == 0:  # often enough to keep clear of slow subnormals
            np.maximum(posterior, 1e-18 * posterior.max(axis=1, keepdims=True), out=posterior)
            posterior /= posterior.max(axis=1, keepdims=True)
        sums = posterior @ moments / posterior.sum(axis=1, keepdims=True)
        ones, entropy = np.split(sums, 2, axis=1)
        chosen = np.argmax(special.entr(ones) + special.entr(1 - ones) - entropy, axis=1)
        posterior *= likelihoods[np.asarray(sensor(LEVELS[chosen]), int), chosen]
    masses = posterior.reshape(channels, len(LOCATIONS), -1).sum(axis=2)
    return masses @ LOCATIONS / masses.sum(axis=1)


def neyer(sensor, n, guess, rates=0.0):
    """Neyer's D-optimal test on (0, 1), from a `guess` of each channel's scale. The final fit."""
    channels, aims = len(guess), np.linspace(-2.5, 2.5, 41)[:, None]
    levels, bits, guess = np.full((1, channels), 0.5), np.empty((0, channels), bool), guess.copy()

    def information(z):
        return NORMAL.pdf(z) ** 2 / np.maximum(special.ndtr(z) * special.ndtr(-z), 1e-300)

    while len(bits := np.vstack([bits, sensor(levels[-1])])) < n:
        least, most = levels.min(axis=0), levels.max(axis=0)
        one, zero = (
            levels.min(0, where=bits, initial=np.inf),
            levels.max(0, where=~bits, initial=-np.inf),
        )
        fit = binid.fit_curve(levels, bits, floor=0, lapse=0)
        middle, overlap = np.clip(one, least, most) / 2 + np.clip(zero, least, most) / 2, one < zero
        location = np.where(overlap & np.isfinite(fit.location), fit.location, middle).clip(
            least, most
        )
        scale = np.where(overlap, np.fmin(fit.scale, most - least), guess)
        z = (levels - location) / scale
        sums = [
            np.sum(information(z) * z**k, axis=0) + information(aims) * aims**k for k in range(3)
        ]
        optimal = location + scale * aims[np.argmax(sums[0] * sums[2] - sums[1] ** 2, axis=0), 0]
        stride = np.maximum(2 * guess, most - least)
        stages = {
            "only ones": (zero == -np.inf, np.minimum(least / 2, least - stride)),
            "only zeros": (one == np.inf, np.maximum((1 + most) / 2, most + stride)),
            "a wide gap": (one - zero > guess, middle),
        }
        levels = np.vstack([levels, np.select(*zip(*stages.values(), strict=True), optimal)])
        guess[~overlap & (one - zero <= guess)] *= 0.8
    return binid.fit_curve(levels, bits, floor=rates, lapse=rates)


def bisect(count, trips, low, high, goal):
    """The middle of what is left after halving by whether each count exceeds `goal`."""
    for _ in range(trips):
        middle = (low + high) / 2
        above = count(middle) > goal
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return (low + high) / 2


def binary_trim(count, channels, trials):
    """Five trips halve the codes, and two more choose between the last and its neighbour."""
    code = np.zeros(channels, int)
    for bit in 16, 8, 4, 2, 1:
        code += bit * (count(code + bit) <= trials / 2)
    return code + (abs(count(code + 1) - trials / 2) < abs(count(code) - trials / 2))


class Curves:
    """Channels with curves in (0, 1) and log-uniform scales. `rate(z, trip)` is their P(1)."""

    def __init__(self, count, scales=ANY, rate=lambda z, _: special.ndtr(z), locations=(0.1, 0.9)):
        self.rng, self.rate, self.trip = np.random.default_rng(0), rate, 0
        self.location = self.rng.uniform(*locations, count)
        self.scale = np.exp(self.rng.uniform(*np.log(scales), count))

    def __call__(self, threshold, trials=None):
        rate = self.rate((threshold - self.location) / self.scale, self.trip)
        self.trip += 1
        ones = self.rng.binomial(trials or 1, rate, len(self.scale))
        return ones if trials else ones > 0

    def search(self, n, trials=1, **options):
        options = {"bounds": None if "levels" in options else (0, 1)} | options
        search = binid.CurveSearch(channels=len(self.scale), **options)
        for _ in range(n):
            search.tell(self(search.ask(trials), trials), trials)
        return search.result()

    def errors(self, found, z=0):
        """In scales. No answer counts as the worst."""
        return np.nan_to_num(abs((found - self.location) / self.scale - z), nan=1e9)

    def covered(self, estimate, z=0):
        truth = self.location + z * self.scale
        return (estimate.low <= truth) & (truth <= estimate.high)


def observers(count, scales, choices):
    """With true lapses of 0 to 4%: on both sides, or above chance in a task of two choices."""
    lapse = np.random.default_rng(1).uniform(0, 0.04, count)
    floor = 0.5 if choices else lapse
    return Curves(count, scales, lambda z, _: floor + (1 - floor - lapse) * special.ndtr(z))


def simulated(channels):
    values = np.linspace(0.3, 0.7, channels) if channels else 0.3
    return binid.SimulatedSensor(values, stats.norm(0, 0.05), rng=0)


def asking(n):
    """One channel, by `ask` and `tell`, with one result at the end."""
    search, noise = binid.CurveSearch((0, 1), floor=LAPSE, lapse=LAPSE), iter(NOISE)
    for _ in range(n):
        search.tell(next(noise) <= search.ask())
    return search.result().location


NOISE = np.random.default_rng(0).normal(0.3, 0.05, 100).tolist()


def quest_plus(n):
    """Its set-up is not timed: the posterior is put back to the prior."""
    search = questplus.QuestPlus(
        stim_domain={"intensity": LEVELS},
        param_domain={
            "mean": LOCATIONS,
            "sd": np.geomspace(*SUITABLE, 21),
            "lower_asymptote": [LAPSE],
            "lapse_rate": [LAPSE],
        },
        outcome_domain={"response": ["Yes", "No"]},
        func="norm_cdf",
        stim_scale="linear",
    )
    prior = search.posterior.copy()

    def trials():
        search.posterior = prior.copy()
        for signal in NOISE[:n]:
            asked = search.next_stim
            answer = "Yes" if signal <= asked["intensity"] else "No"
            search.update(stim=asked, outcome={"response": answer})
        return search.param_estimate["mean"]

    return trials


def trimming(pixels):
    """Four trips of 100 trials whose counts are known beforehand, and a whole scan to fit."""
    curves = Curves(pixels, TRIM[0], locations=TRIM[1])
    scan = np.array([curves(code, 100) for code in CODES], np.uint8)

    def trim():
        search, columns = binid.CurveSearch(levels=CODES, channels=pixels), np.arange(pixels)
        for _ in range(4):
            search.tell(scan[search.ask(100).astype(int), columns], 100)
        return search.result().location

    return trim, lambda: binid.fit_curve(CODES, scan, 100).location


def near(distance):
    return lambda ours, theirs: np.nanmedian(abs(ours - theirs)) < distance


def jobs():
    def psi_of_one():
        noise = iter(NOISE)
        return psi(lambda threshold: next(noise) <= threshold, 100, 1)

    def running():
        search = binid.CurveSearch((0, 1), floor=LAPSE, lapse=LAPSE, channels=300)
        return search.run(simulated(300), 100).location

    name, ours = "one channel, 100 trials and the result", lambda: asking(100)
    yield Job(name, ours, {"questplus": quest_plus(10)}, 100, near(0.1), 100, "trial", 0.1)
    yield Job(name, ours, {"psi in NumPy": psi_of_one}, 5, near(0.02), 100, "trial")
    peers = {"psi in NumPy": lambda: psi(simulated(300), 100, 300)}
    yield Job("300 channels, likewise", running, peers, 3, near(0.02), 30_000, "trial")
    trim, fit = trimming(7680)
    peers = {"fit_curve of a 32-level scan": fit}
    yield Job("trim in four trips, and the result", trim, peers, 0.01, near(0.5), 7680, "pixel")
    yield from workers_jobs(6000)


def workers_jobs(pixels):
    """A chip's search of four trips of 100 trials."""

    def running(workers):
        search = binid.CurveSearch((0, 1), channels=pixels)
        return search.run(simulated(pixels), 4, trials=100, workers=workers).location

    done = binid.CurveSearch((0, 1), channels=pixels)
    done.run(simulated(pixels), 4, trials=100)

    def asking(workers):
        done.ask(1, workers=workers)  # or the next call would have nothing to choose
        return done.ask(100, workers=workers)

    def reading(workers):
        return done.result(workers=workers).location

    for name, call in {"run and its result": running, "result": reading, "ask": asking}.items():
        ours, peers = functools.partial(call, 2), {"1 worker": functools.partial(call, 1)}
        name = f"{name}, {pixels:,} pixels, 2 workers"
        yield Job(name, ours, peers, 1.7, np.array_equal, pixels, "pixel")


def ninety(errors):
    return f"{np.quantile(errors, 0.9):.2f}"


def rms(errors):
    return f"{np.sqrt(np.mean(errors**2)):.3g}"


def threshold_rows(count):
    for task, n, floor in (
        ("yes/no", 60, LAPSE),
        ("two choices", 100, 0.5),
        ("two choices", 140, 0.5),
    ):
        for scales in (ANY, SUITABLE) if n < 140 else (ANY,):
            curves, told = observers(count, scales, floor == 0.5), None if scales == ANY else scales
            fit = curves.search(n, floor=floor, lapse=LAPSE, scale=told)
            found, scale = fit.quantile(0.5), fit.scale_interval()
            valid = np.isfinite(found.high)
            holds = (scale.low <= curves.scale) & (curves.scale <= scale.high)
            ours = (
                f"90% within {ninety(curves.errors(fit.location))};"
                f" covers {curves.covered(found)[valid].mean():.1%}"
                f" at a width of {np.median((found.high - found.low) / curves.scale):.2f};"
                f" RMS of ln σ {rms(np.log(fit.scale / curves.scale)[valid])},"
                f" covered {holds[valid].mean():.1%};"
                f" OK {fit.ok.mean():.1%}"
            )
            peers = {"psi": psi(curves, n, count, scales, floor)}
            if scales == ANY and floor == LAPSE:
                for words, factor in ("true", 1), ("5× off", 5.0 ** np.resize([-1, 1], count)):
                    fit = neyer(curves, n, curves.scale * factor, LAPSE)
                    peers[f"Neyer, σ {words}"] = fit.location
            elif scales == ANY:
                tuner = binid.SelfTuning((0, 1), floor=floor, lapse=LAPSE, channels=count, rng=0)
                peers["SelfTuning"] = tuner.run(curves, n).value
            theirs = "; ".join(f"{name} {ninety(curves.errors(x))}" for name, x in peers.items())
            yield f"{task}, {n} trials{f', told σ in {told}' if told else ''}", ours, theirs


def tail_rows(count):
    curves, z = Curves(count, (1e-4, 0.1), locations=(0.1, 0.65)), special.ndtri(0.999)
    cells = []
    for fit in curves.search(60, quantile=0.999), neyer(curves, 60, curves.scale):
        found = fit.quantile(0.999, confidence=0.9)
        margin, errors = (
            (found.high - curves.location) / curves.scale - z,
            curves.errors(found.value, z),
        )
        cells.append(
            f"RMS {rms(errors[np.isfinite(found.value)])}; the 95% bound misses"
            f" {np.mean(margin < 0):.1%} and typically lies {np.median(margin):.2f} above"
        )
    yield "the 99.9% point, 60 trials", cells[0], f"Neyer, σ true, read by fit_curve: {cells[1]}"

    curves, z = Curves(count, (1e-4, 0.1), locations=(0.5, 0.9)), special.ndtri(1e-6)
    fit = curves.search(12, 10**7, quantile=1e-6)
    found, halved = fit.quantile(1e-6), bisect(lambda x: curves(x, 10**7), 12, 0, 1, 10)
    ours = (
        f"RMS {rms(curves.errors(found.value, z))}; covers {curves.covered(found, z).mean():.1%};"
        f" OK {fit.ok.mean():.1%}"
    )
    yield "the 1e-6 point, 12 trips of 1e7", ours, f"bisection {rms(curves.errors(halved, z))}"


def tester_rows(count):
    curves = Curves(count, TRIM[0], locations=TRIM[1])
    codes = np.rint(curves.search(4, 100, levels=CODES).location)
    halved = binary_trim(lambda code: curves(code, 100), count, 100)
    ours, theirs = (f"{np.std(x - curves.location) * 12**0.5:.2f}×" for x in (codes, halved))
    memory = peak_memory(trimming(10 * count)[0]) / (10 * count)
    yield (
        "trim: 32 codes, σ of 2.5, 100 trials a trip",
        f"{ours} the ideal spread in 4 trips, in {memory:.0f} bytes a channel",
        f"binary search {theirs} in 7 trips",
    )

    curves = Curves(count, (0.003, 0.003), locations=(0.7, 0.9))
    fit = curves.search(20, bounds=(0.5, 1.0), start=1.0, max_step=0.03)
    tuned = binid.SelfTuning((0.5, 1.0), channels=count, record=True, rng=0).run(curves, 20)
    ours, theirs = (
        1e3 * (curves.location - x.min(axis=0)) for x in (fit.thresholds, tuned.history.thresholds)
    )
    yield (
        "minimum voltage: σ of 3 mV, steps of 30 mV, 20 trials",
        f"at most {ours.max():.0f} mV past the edge",
        f"SelfTuning: at most {theirs.max():.0f} mV, typically {np.median(theirs):.0f}",
    )


def correlated(memory):
    """Bits of AR(1) noise."""
    rng, noise = np.random.default_rng(2), None

    def rate(z, _):
        nonlocal noise
        fresh = rng.standard_normal(len(z))
        noise = fresh if noise is None else memory * noise + (1 - memory**2) ** 0.5 * fresh
        return 1.0 * (noise <= z)

    return rate


def skewed(z, _):
    """Exponential noise with its median at 0."""
    return stats.expon.cdf(z + np.log(2))


def broken_rows(count):
    """What the data are, their rate, the search's options, and the z of the point that it seeks."""
    cdf, lapses = special.ndtr, {"floor": LAPSE, "lapse": LAPSE}
    cases = [
        ("as assumed", lambda z, _: cdf(z), {}, 0),
        ("dead", lambda z, _: 0.0, {}, np.nan),
        ("dead, with 2% strays", lambda z, _: 0.02, lapses, np.nan),
        ("reversed", lambda z, _: cdf(-z), {}, np.nan),
        ("coin flips", lambda z, _: 0.5, {}, np.nan),
        ("75% ones, told two choices", lambda z, _: 0.75, lapses | {"floor": 0.5}, np.nan),
        ("3% lapses, told none", lambda z, _: 0.03 + 0.94 * cdf(z), {}, 0),
        ("15% lapses, told 2%", lambda z, _: 0.02 + 0.83 * cdf(z), lapses, 0),
        ("30% lapses, told 2%", lambda z, _: 0.02 + 0.68 * cdf(z), lapses, 0),
        ("two choices, told no floor", lambda z, _: 0.5 + 0.5 * cdf(z), {}, 0),
        ("logistic noise", lambda z, _: special.expit(1.7 * z), {}, 0),
        ("exponential noise", skewed, {}, 0),
        ("a drift of 2σ", lambda z, trip: cdf(z - 2 * (trip / 99 - 1)), {}, 0),
        ("a drift of 5σ", lambda z, trip: cdf(z - 5 * (trip / 99 - 1)), {}, 0),
        ("a jump of 10σ", lambda z, trip: cdf(z - 10 * (trip < 50)), {}, 0),
        ("AR(1) noise, 0.5", correlated(0.5), {}, 0),
        ("AR(1) noise, 0.9", correlated(0.9), {}, 0),
        ("thresholds rounded to whole σ", lambda z, _: cdf(np.rint(z + 0.2) - 0.2), {}, 0),
    ]
    cases += [(f"coin flips, {n} trials", lambda z, _: 0.5, {"n": n}, np.nan) for n in (10, 30)]
    for gap in 1, 2, 6:

        def peaks(z, _=None, gap=gap):
            return (cdf(z - gap / 2) + cdf(z + gap / 2)) / 2

        point = optimize.brentq(lambda z, peaks=peaks: peaks(z) - 1e-6, -20, 0)
        options = {"n": 12, "trials": 10**7, "quantile": 1e-6}
        cases.append((f"two peaks {gap}σ apart: the 1e-6 point", peaks, options, point))
    cases.append(("beyond a bound, by up to 0.3", lambda z, _: cdf(z), {}, 0))
    for n in 4, 6:
        options = {"n": n, "trials": 100, "levels": CODES}
        cases.append((f"a trim of {n} trips, 15% lapses", lambda z, _: 0.85 * cdf(z), options, 0))
    for name, rate, options, z in cases:
        scales, places = ANY, (1, 1.3) if "bound" in name else (0.1, 0.9)
        if "trials" in options:
            scales, places = TRIM if "levels" in options else ((1e-4, 0.05), (0.5, 0.9))
        curves = Curves(count, scales, rate, places)
        fit = curves.search(**{"n": 100} | options)
        wrong = ~curves.covered(fit.quantile(options.get("quantile", 0.5)), z)
        flags, counts = np.unique(fit.status[~fit.ok], return_counts=True)
        usual = str(binid.Status(flags[counts.argmax()])).replace("|", ", ") if len(flags) else ""
        yield name, f"{fit.ok.mean():.1%}", f"{np.mean(fit.ok & wrong):.1%}", usual


def report():
    """Errors in units of the scale σ, which is log-uniform from 1e-4 to 0.2 of the range."""
    print("| job | CurveSearch | peers |\n" + "|---" * 3 + "|")
    for rows in threshold_rows, tail_rows, tester_rows:
        for row in rows(2000):
            print(f"| {' | '.join(row)} |", flush=True)
    print(
        "\n| data, 100 trials | OK | OK, but the interval misses | else mostly |\n"
        + "|---" * 4
        + "|"
    )
    for row in broken_rows(1000):
        print(f"| {' | '.join(row)} |", flush=True)
