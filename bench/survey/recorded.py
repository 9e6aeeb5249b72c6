"""Regressions and systems fitted to records."""

import functools
from collections.abc import Iterator

import numpy as np
import scipy.signal

import binid
from bench.harness import Case
from bench.inputs import FORMS, masked, normal


def regression(n, dim=11, form=np.asarray, bit_form=np.asarray, dither=1.0, **options):
    rng = np.random.default_rng(0)
    X = np.round(300 * rng.normal(size=n if form is binid.Lagged else (n, dim)))
    X = binid.Lagged(X, dim) if form is binid.Lagged else X
    threshold = rng.uniform(-2, 2, n) if dither else 0.0
    bits = X @ rng.normal(0, 0.003 / dim**0.5, dim) + rng.normal(0, 0.5, n) <= threshold
    X = X if form is binid.Lagged else form(X)
    return functools.partial(binid.fit_binary, X, threshold, bit_form(bits), **options)


def periodic(taps, estimate=True, failed=0, phases=None, poles=0, **options):
    rng = np.random.default_rng(0)
    u = binid.periodic_input(taps) if phases is None else rng.normal(size=phases * taps)
    b, a = scipy.signal.butter(poles, 0.2) if poles else (rng.normal(size=taps), 1)
    value = scipy.signal.lfilter(b, a, np.tile(u, 9))[-len(u) :] + rng.normal(0, 0.01, len(u))
    value[rng.choice(len(u), failed)] = np.nan
    stderr = rng.uniform(0.009, 0.012, len(u))
    fields = {"low": value - 5 * stderr, "high": value + 5 * stderr, "stderr": stderr}
    levels = binid.Estimate(value=value, n=100, confidence=1 - 1e-6, status=0, **fields)
    return functools.partial(
        binid.fit_periodic, u, levels if estimate else value, len(b), poles=poles, **options
    )


def system(n, sensor="bits", inputs=1, order=3, **options):
    rng = np.random.default_rng(0)
    u, dither = rng.normal(size=(n, inputs)), rng.uniform(-1, 1, n)
    y = scipy.signal.lfilter(*scipy.signal.butter(order, 0.3), u.sum(axis=1)) + rng.normal(
        0, 0.2, n
    )
    edges = np.linspace(-1, 1, 7)
    seen = {
        "bits": lambda: binid.Between.from_bits(dither, y <= dither),
        "codes": lambda: binid.Between.from_codes(np.searchsorted(edges, y), edges),
        "clipped": lambda: binid.Between(np.minimum(y, 0.2), np.where(y < 0.2, y, np.inf)),
        "analog": lambda: y,
    }[sensor]()
    model = {"taps": order + 1, "poles": order} | options
    return functools.partial(binid.fit_system, u, seen, **model)


def per_sample(name, call, arguments):
    def prepare(n):
        return functools.partial(call, *arguments(normal(n)))

    return Case(name, prepare, "sample", 130, 170_000)


def sample_cases() -> Iterator[Case]:
    edges, curved = np.linspace(-2, 2, 255), system(3000, input_curve=3, output_curve=3)()
    for name, call, arguments in (
        ("Between", binid.Between, lambda y: (y, y + 1)),
        ("Between.from_bits", binid.Between.from_bits, lambda y: (y, y > 0)),
        ("Between.from_bits, masked", binid.Between.from_bits, lambda y: (y, masked(y > 0))),
        ("Between.from_codes", binid.Between.from_codes, lambda y: (edges.searchsorted(y), edges)),
        ("SystemEstimate.predict", system(3000)().predict, lambda u: (u,)),
        ("SystemEstimate.predict, both curves", curved.predict, lambda u: (u,)),
        ("SystemEstimate.input_curve", curved.input_curve, lambda u: (u,)),
        ("SystemEstimate.output_curve", curved.output_curve, lambda v: (v,)),
        ("BinaryFit.predict", regression(530)().predict, lambda u: (binid.Lagged(u, 11),)),
    ):
        yield per_sample(name, call, arguments)


def cases() -> Iterator[Case]:
    yield from sample_cases()
    regressions = {
        "logistic": {"model": "logistic"},
        "gumbel": {"model": "gumbel"},
        "inverted": {"inverted": True, "bit_form": np.logical_not},
        "threshold 0, scale given": {"dither": 0, "scale": 0.5},
        "scale given": {"scale": 0.5},
        "intercept": {"intercept": True},
        "Lagged": {"form": binid.Lagged},
        "masked bits": {"bit_form": masked},
        "float bits": {"bit_form": np.float64},
        "k of 2": {"trials": 2, "bit_form": lambda bits: 2 * bits},
        "2 workers": {"workers": 2},
        "2 columns": {"dim": 2},
        "45 columns": {"dim": 45},
    } | {name: {"form": form} for name, form in FORMS.items()}
    for name, options in regressions.items():
        fit = functools.partial(regression, **options)
        yield Case(f"fit_binary, {name}", fit, "row", 530, 17_000)
    systems = {sensor: {"sensor": sensor} for sensor in ("bits", "codes", "clipped", "analog")} | {
        "logistic": {"model": "logistic"},
        "scale given": {"scale": 0.2},
        "gumbel": {"model": "gumbel"},
        "intercept": {"intercept": True},
        "2 workers": {"workers": 2},
        "3 inputs": {"inputs": 3},
        "order 6": {"order": 6},
        "100 taps": {"taps": 100, "poles": 0},
        "40 taps, smooth": {"taps": 40, "poles": 0, "smooth": True},
        "both curves": {"input_curve": 3, "output_curve": 3},
        "48 choices": {"taps": range(1, 5), "poles": range(4), "delay": range(3)},
    }
    for name, options in systems.items():
        yield Case(f"fit_system, {name}", functools.partial(system, **options), "row", 1300, 17_000)
    for name, options in {
        "plain levels": {"estimate": False},
        "an Estimate": {},
        "intercept": {"intercept": True},
        "2 workers": {"workers": 2},
        "a delay": {"delay": 2},
        "3 failed phases": {"failed": 3},
        "random input": {"phases": 3},
        "as many taps as phases": {"phases": 1},
    }.items():
        yield Case(f"fit_periodic, {name}", functools.partial(periodic, **options), "tap", 5, 190)
    yield Case("periodic_input", lambda taps: lambda: binid.periodic_input(taps), "tap", 5, 1900)
    yield Case("fit_periodic, 3 poles", lambda n: periodic(n // 2, poles=3), "phase", 32, 1024)
