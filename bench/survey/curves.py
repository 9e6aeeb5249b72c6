"""Curves fitted to recorded bits."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
import scipy.special

import binid
from bench.harness import Case
from bench.inputs import FORMS, masked

MODELS = {
    "normal": {},
    "logistic": {"model": "logistic"},
    "gumbel": {"model": "gumbel"},
    "isotonic": {"model": "isotonic"},
    "lapse 0.02": {"lapse": 0.02},
    "floor 0.5": {"floor": 0.5},
    "logistic, floor 0.5, lapse 0.02": {"model": "logistic", "floor": 0.5, "lapse": 0.02},
}


FAULTS = {
    "stray hits": lambda ones, level: ones + (level < 9),
    "a fading plateau": lambda ones, level: ones * np.minimum(60 - level, 30) // 30,
    "double hits": lambda ones, level: ones + (level == 36),
    "a step with strays": lambda ones, level: (ones > 22) * 44 + (level % 5 == 0),
}


def counts(levels, channels, trials, floor=0.0, lapse=0.0, model=None):
    rng = np.random.default_rng(0)
    z = (levels - rng.normal(0, 0.6, channels)) / rng.uniform(0.4, 1.1, channels)
    return rng.binomial(trials, floor + (1 - floor - lapse) * scipy.special.ndtr(z))


def scan(channels, options, form=np.asarray, points=37, trials=45):
    levels = np.linspace(-4, 4, points)
    ones = counts(levels[:, None], channels, trials, **options)
    ones = form(ones[:, 0] if channels == 1 else ones)
    return functools.partial(binid.fit_curve, levels, ones, trials, **options)


def own_thresholds(channels, arrange):
    levels = arrange(np.random.default_rng(2).uniform(-4, 4, (37, channels)))
    return functools.partial(binid.fit_curve, levels, counts(levels, channels, 45), 45)


def log(trials, options, arrange):
    levels = arrange(np.random.default_rng(2).uniform(-4, 4, trials))
    bits = counts(levels, 1, 1, **options).astype(bool)
    return functools.partial(binid.fit_curve, levels, bits, **options)


def dirty(channels, spoil):
    levels = np.linspace(-5, 5, 37)
    ones = spoil(counts(levels[:, None], channels, 45), np.arange(37)[:, None])
    return functools.partial(binid.fit_curve, levels, ones, 45)


def labelled(channels):
    doses = np.tile(np.exp(np.linspace(-3, 3, 9)), channels)
    labels = np.repeat(np.arange(channels), 9)
    ones = counts(np.log(doses), 1, 20)
    return functools.partial(binid.fit_curve, doses, ones, 20, by=labels, log=True)


def tabulated(channels):
    """A copy, since a fit keeps its reasons once they are in words."""
    fit = dirty(channels, FAULTS["a fading plateau"])()
    return lambda: dataclasses.replace(fit).to_dict()


def question(fit, method, argument, **options):
    return functools.partial(getattr(fit(), method), argument, **options)


def cases() -> Iterator[Case]:
    def per_curve(name, prepare, usual=1300):
        return Case(name, prepare, "curve", 1, usual)

    for name, options in MODELS.items():
        fit = functools.partial(scan, options=options)
        yield per_curve(f"fit_curve, {name}", fit)
        yield per_curve(
            f"fit_curve, {name}, 9 × 6 trials", functools.partial(fit, points=9, trials=6)
        )
        yield per_curve(f"quantile, {name}", lambda n, f=fit: question(f(n), "quantile", 0.8), 430)
        yield per_curve(
            f"probability, {name}, 21 points",
            lambda n, f=fit: question(f(n), "probability", np.linspace(-3, 3, 21)),
        )
    for name, spoil in FAULTS.items():
        fit = functools.partial(dirty, spoil=spoil)
        yield per_curve(f"fit_curve, {name}", fit, 430)
        yield per_curve(
            f"scale_interval, {name}", lambda n, f=fit: question(f(n), "scale_interval", 0.9), 130
        )
    yield per_curve("fit_curve, by label, log", labelled)
    yield per_curve("fit_curve, 2 workers", lambda n: functools.partial(scan(n, {}), workers=2))
    for method in "quantile", "scale_interval":
        ask = functools.partial(question, method=method, argument=0.8, workers=2)
        yield per_curve(f"{method}, 2 workers", lambda n, ask=ask: ask(scan(n, {})), 430)
    yield per_curve("to_dict, with the reasons for a fading plateau", tabulated)
    yield per_curve(
        "fit_curve, points along the last of three axes",
        lambda n: functools.partial(
            binid.fit_curve,
            np.linspace(-4, 4, 37),
            counts(np.linspace(-4, 4, 37), (1, n, 1), 45),
            45,
            axis=-1,
        ),
    )
    yield Case("channel", lambda n: question(scan(n, {}), "channel", 1), "curve", 3, 1300)
    for name in ("normal", "isotonic"):
        for method in ("quantile", "probability"):
            yield Case(
                f"{method}, {name}, many of one curve",
                lambda n, o=MODELS[name], m=method: question(
                    scan(1, o), m, np.linspace(0.1, 0.9, n)
                ),
                "point",
                3,
                170,
            )
    for name, form in (FORMS | {"masked": masked}).items():
        yield per_curve(f"fit_curve, {name}", functools.partial(scan, options={}, form=form))
    for name, arrange in (("rising", lambda x: np.sort(x, axis=0)), ("shuffled", np.asarray)):
        fit = functools.partial(own_thresholds, arrange=arrange)
        yield per_curve(f"fit_curve, {name} thresholds per channel", fit)
    for kind, arrange in (("17 levels", lambda x: np.round(2 * x)), ("distinct", np.asarray)):
        for name in ("normal", "isotonic", "floor 0.5"):
            fit = functools.partial(log, options=MODELS[name], arrange=arrange)
            yield Case(f"fit_curve, a log, {kind}, {name}", fit, "trial", 61, 33_000)
            if kind == "distinct":
                ask = lambda n, fit=fit: question(fit(n), "quantile", 0.8)  # noqa: E731
                yield Case(f"quantile, a log, {kind}, {name}", ask, "trial", 61, 33_000)
