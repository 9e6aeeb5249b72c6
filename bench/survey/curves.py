"""Curves and regressions fitted to recorded bits."""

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
    "isotonic": {"model": "isotonic"},
    "lapse 0.02": {"lapse": 0.02},
    "floor 0.5": {"floor": 0.5},
    "logistic, floor 0.5, lapse 0.02": {"model": "logistic", "floor": 0.5, "lapse": 0.02},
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


def question(fit, method, argument):
    return functools.partial(getattr(fit(), method), argument)


def regression(n, dim=11, form=np.asarray, bit_form=np.asarray, dither=1.0, **options):
    rng = np.random.default_rng(0)
    X = np.round(300 * rng.normal(size=n if form is binid.Lagged else (n, dim)))
    X = binid.Lagged(X, dim) if form is binid.Lagged else X
    threshold = rng.uniform(-2, 2, n) if dither else 0.0
    bits = X @ rng.normal(0, 0.003 / dim**0.5, dim) + rng.normal(0, 0.5, n) <= threshold
    X = X if form is binid.Lagged else form(X)
    return functools.partial(binid.fit_binary, X, threshold, bit_form(bits), **options)


def curve_cases() -> Iterator[Case]:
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


def cases() -> Iterator[Case]:
    yield from curve_cases()
    regressions = {
        "logistic": {"model": "logistic"},
        "threshold 0, scale given": {"dither": 0, "scale": 0.5},
        "scale given": {"scale": 0.5},
        "intercept": {"intercept": True},
        "Lagged": {"form": binid.Lagged},
        "masked bits": {"bit_form": masked},
        "float bits": {"bit_form": np.float64},
        "2 columns": {"dim": 2},
        "45 columns": {"dim": 45},
    } | {name: {"form": form} for name, form in FORMS.items()}
    for name, options in regressions.items():
        fit = functools.partial(regression, **options)
        yield Case(f"fit_binary, {name}", fit, "row", 530, 17_000)
