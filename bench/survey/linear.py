"""Risk and its minimisation."""

import functools

import numpy as np
import scipy

import binid
from bench.harness import Case
from bench.inputs import FORMS

SIGNAL_FORMS = "float64", "float32", "int16", "strided"
LOSSES = {
    "squared": "squared",
    "absolute": "absolute",
    "pinball": binid.Pinball(0.8),
    "Huber": binid.Huber(1.3),
    "truncated squared": binid.Truncated("squared", 0.05),
    "truncated absolute": binid.Truncated("absolute", 0.05),
    "own loss": lambda r: np.sqrt(1 + r * r),
}
CONSTRAINTS = {"free": None, "ball": binid.Ball(1), "box": binid.Box(-0.5, 0.5)}
INPUTS = {
    "white": lambda noise: noise,
    "low-pass": lambda noise: scipy.signal.sosfilt(
        scipy.signal.butter(8, 0.4, output="sos"), noise
    ),
    "sine": lambda noise: np.sin(0.3 * np.arange(len(noise))),
}


@functools.lru_cache(3)
def table(n, dim):
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(n, dim)), np.linspace(-1, 1, dim)
    return X, X @ coef + rng.standard_t(3, n), coef


@functools.lru_cache(3)
def echo(n, taps, kind="white"):
    """`n` complete rows."""
    rng = np.random.default_rng(0)
    u, path = INPUTS[kind](rng.normal(size=n + taps - 1)), rng.normal(size=taps) / taps**0.5
    return u, scipy.signal.oaconvolve(u, path)[: len(u)] + 0.01 * rng.normal(size=len(u)), path


def array_data(n, dim, form="float64"):
    X, y, coef = table(n, dim)
    return FORMS[form](X), FORMS[form](y), coef


def lagged_data(n, taps, form="float64", kind="white", poles=0):
    u, y, path = echo(n, taps, kind)
    u, y = FORMS[form](u), FORMS[form](y)
    return binid.Lagged(u, taps, output=y, poles=poles), y, np.r_[path, np.zeros(poles)]


def several_inputs(n, taps):
    u, y, _ = table(n + taps - 1, 3)
    return binid.Lagged(u, taps), y, np.ones(3 * taps)


def with_gaps(data, n, period):
    X, y, coef = data(n)
    return X, np.ma.MaskedArray(y, np.arange(len(y)) % period == 0), coef


def predict(data, n):
    X, _, coef = data(n)
    return lambda: X @ coef


def build(data, n):
    return functools.partial(np.asarray, data(n)[0])


def to_ba(taps):
    X, _, coef = lagged_data(10, taps)
    return lambda: X.to_ba(coef)


def risk(data, n, candidates=None, **options):
    X, y, coef = data(n)
    if candidates:
        coef = coef + 0.1 * np.random.default_rng(0).normal(size=(candidates, len(coef)))
    return lambda: binid.empirical_risk(X, y, coef, **options)


def fit(data, n, **options):
    X, y, _ = data(n)
    return lambda: binid.minimize_risk(X, y, **options)


def contains(data, n, workers=1, **options):
    X, y, coef = data(n)
    found = binid.minimize_risk(X, y, **options)
    return lambda: found.contains(X, y, coef, workers=workers)


def fit_predict(data, n):
    X, y, _ = data(n)
    return functools.partial(binid.minimize_risk(X, y, intercept=True).predict, X)


def case(name, call, data, usual, small=50, **options):
    return Case(name, functools.partial(call, data, **options), "row", small, usual)


def array(dim, form="float64"):
    return functools.partial(array_data, dim=dim, form=form)


def lagged(taps, **options):
    return functools.partial(lagged_data, taps=taps, **options)


def predictions():
    yield Case("Lagged", lambda n: functools.partial(binid.Lagged, np.zeros(n), 7), "row", 50, 999)
    yield Case("to_ba", to_ba, "tap", 3, 999)
    yield case("numpy.asarray of Lagged, 90 taps", build, lagged(90), 7001)
    for taps in (7, 90, 210, 700, 3000):
        yield case(f"Lagged @ coef, {taps} taps", predict, lagged(taps), 70_001)
    for form in SIGNAL_FORMS[1:]:
        yield case(f"Lagged @ coef, 90 taps, {form}", predict, lagged(90, form=form), 70_001)
    yield case("predict, 11 columns", fit_predict, array(11), 30_001)
    yield case("Lagged @ coef, 3000 taps, 3 poles", predict, lagged(3000, poles=3), 70_001)


def risks():
    for form in FORMS:
        usual = 3001 if form == "list" else 30_001
        yield case(f"risk, 11 columns, {form}", risk, array(11, form), usual)
    for dim in (1, 3, 5, 70):
        yield case(f"risk, {dim} columns", risk, array(dim), 30_001)
    yield case("risk, 11 columns, intercept", risk, array(11), 30_001, intercept=0.5)
    for name, loss in LOSSES.items():
        for k in (None, 5, 130):
            title = f"risk, 11 columns, {name}, {k or 1} candidates"
            yield case(title, risk, array(11), 5001, candidates=k, loss=loss)
    for taps in (7, 90, 210, 3000):
        for k in (None, 60):
            title = f"risk, {taps} taps, {k or 1} candidates"
            yield case(title, risk, lagged(taps), 20_001, candidates=k, loss="absolute")
    for taps in (90, 210):
        title = f"risk, {taps} taps, squared, 1000 candidates"
        yield case(title, risk, lagged(taps), 3001, candidates=1000)
    yield case(
        "risk, 11 columns, 130 candidates, 2 workers",
        risk,
        array(11),
        70_001,
        candidates=130,
        loss="absolute",
        workers=2,
    )
    truncated = LOSSES["truncated squared"]
    yield case("risk, 210 taps, truncated squared", risk, lagged(210), 20_001, loss=truncated)
    yield case("risk, 210 taps, int16", risk, lagged(210, form="int16"), 20_001)


def fits():
    for form in FORMS:
        usual = 3001 if form == "list" else 30_001
        yield case(f"fit, 11 columns, {form}", fit, array(11, form), usual)
    for dim in (1, 3, 70):
        yield case(f"fit, {dim} columns", fit, array(dim), 30_001, small=90)
    yield case("fit, 11 columns, intercept", fit, array(11), 30_001, intercept=True)
    for name, loss in LOSSES.items():
        for place, constraint in CONSTRAINTS.items():
            title = f"fit, 5 columns, {name}, {place}"
            yield case(title, fit, array(5), 5001, loss=loss, constraint=constraint)
    for name in ("squared", "absolute", "Huber"):
        for option in ({"workers": 2}, {"deficiency": 1e-3}):
            title = f"fit, 11 columns, {name}, {next(iter(option))}"
            yield case(title, fit, array(11), 30_001, loss=LOSSES[name], **option)
    for kind in INPUTS:
        for taps in (7, 90, 210):
            yield case(f"fit, {taps} taps, {kind}", fit, lagged(taps, kind=kind), 20_001, 500)
    yield case("fit, 90 taps, int16", fit, lagged(90, form="int16"), 20_001, 500)
    yield case("fit, 90 taps, 3 poles", fit, lagged(90, poles=3), 20_001, 500, intercept=True)
    for name in ("absolute", "Huber", "truncated squared"):
        yield case(f"fit, 40 taps, {name}", fit, lagged(40), 5001, 500, loss=LOSSES[name])
    for place, constraint in CONSTRAINTS.items():
        yield case(f"contains, {place}", contains, array(11), 30_001, constraint=constraint)
    yield case("contains, 210 taps, 2 workers", contains, lagged(210), 200_001, 500, workers=2)


def inputs_and_gaps():
    for taps in (7, 90, 300):
        data = functools.partial(several_inputs, taps=taps)
        yield case(f"Lagged @ coef, 3 inputs of {taps} taps", predict, data, 70_001, 1500)
        yield case(f"risk, 3 inputs of {taps} taps", risk, data, 70_001, 1500)
        yield case(f"fit, 3 inputs of {taps} taps", fit, data, 70_001, 1500)
    for title, data in {"11 columns": array(11), "90 taps": lagged(90)}.items():
        for period in (10, 300, 9000):
            gapped = functools.partial(with_gaps, data, period=period)
            yield case(f"risk, {title}, a gap every {period}", risk, gapped, 70_001, 500)
            yield case(f"fit, {title}, a gap every {period}", fit, gapped, 70_001, 500)


def cases():
    for group in (predictions, risks, fits, inputs_and_gaps):
        yield from group()
