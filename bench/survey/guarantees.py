"""Confidence regions, sample sizes and their inputs."""

import functools

import numpy as np

import binid
from bench.harness import Case
from bench.inputs import FORMS, normal
from binid import guarantees

# Each takes numbers between 0.01 and 0.2.
BOUNDS = {
    "sample_complexity": lambda x, **how: guarantees.sample_complexity(x, 0.03, 2.5, 7, **how),
    "accuracy": lambda x, **how: guarantees.accuracy(3e7, x, 2.5, 7, **how),
    "failure_probability": lambda x, **how: guarantees.failure_probability(3e7, x, 2.5, 7, **how),
}
FORMULAS = {
    "xi": lambda x: guarantees.xi(x, 2.5),
    "convergence_rate": lambda x: guarantees.convergence_rate(x, 2.5),
    "growth_bound": lambda x: guarantees.growth_bound(1e4 // x, 7),
    "gaussian_sample_size": lambda x: guarantees.gaussian_sample_size(x, 0.03, 2.5, 7),
    "gaussian_sample_size, two threads": lambda x: guarantees.gaussian_sample_size(
        x, 0.03, 2.5, 7, workers=2
    ),
    "least_squares_sample_size": lambda x: guarantees.least_squares_sample_size(x, 0.03, 2.5, 7),
}
CONSTRAINTS = {"ball": binid.Ball(2), "box": binid.Box(-1, 2)}


def per_problem(name, function, form="float64"):
    def prepare(count):
        numbers = 0.07 if count == 1 else FORMS[form](np.linspace(0.01, 0.2, count))
        return lambda: function(numbers)

    return Case(name, prepare, "problem", 1, 2300)


def per_row(name, function, form="float64", taps=None):
    def prepare(n):
        X = binid.Lagged(normal(n), taps) if taps else FORMS[form](3 * normal(n, 11))
        return functools.partial(function, X, FORMS[form](normal(n)))

    return Case(name, prepare, "row", 130, 17_000)


def truncated_losses(count):
    return [guarantees.truncated_loss(0.07, 2.5) for _ in range(count)]


def generate(n, rng):
    X = rng.normal(size=(n, 5))
    return X, X.sum(axis=1) + rng.normal(size=n)


def risk(coef):
    return 1 + np.sum((coef - 1) ** 2)


def simulation(trials, **options):
    return lambda: guarantees.simulate_failure(
        generate, risk, 90, 0.1, best_risk=1, trials=trials, rng=0, **options
    )


def membership(count):
    region = guarantees.confidence_region(normal(500, 11), normal(500) ** 3, rng=0)
    return functools.partial(region.contains, region.coef + 0.1 * normal(count, 11))


def cases():
    yield Case("ConfidenceRegion.contains", membership, "candidate", 1, 230)
    region = functools.partial(guarantees.confidence_region, rng=0)
    for form in ("float64", "float32", "int16", "Fortran"):
        yield per_row(f"confidence_region, {form}", region, form)
    yield per_row("confidence_region, 90 taps", region, taps=90)
    yield per_row(
        "confidence_region, skewed noise", lambda X, y: region(X, np.exp(3 * y), intercept=True)
    )
    for option in ({"intercept": True}, {"block": 1}, {"confidence": 0.999}, {"workers": 2}):
        yield per_row(
            f"confidence_region, {next(iter(option))}", functools.partial(region, **option)
        )
    for name, bound in BOUNDS.items():
        for method in ("erm", "truncated", "published"):
            yield per_problem(f"{name}, {method}", functools.partial(bound, method=method))
        for form in ("float32", "strided", "list"):
            yield per_problem(f"{name}, {form}", bound, form)
    for name, formula in FORMULAS.items():
        yield per_problem(name, formula)
    yield Case("truncated_loss", lambda n: lambda: truncated_losses(n), "call", 1, 230)
    for place, constraint in CONSTRAINTS.items():
        for function in (guarantees.dominating_function, guarantees.moment):
            name = f"{function.__name__}, {place}"
            call = functools.partial(function, constraint=constraint)
            for form in ("float64", "float32", "int16", "Fortran"):
                yield per_row(f"{name}, {form}", call, form)
            yield per_row(f"{name}, 90 taps", call, taps=90)
            yield per_row(f"{name}, two threads", functools.partial(call, workers=2), taps=90)
        yield per_row(f"moment, {place}, margin", functools.partial(call, confidence=0.95))
    for name, options in {
        "least squares": {},
        "two threads": {"workers": 2},
        "deficiency": {"deficiency": 0.01},
        "ball": {"constraint": binid.Ball(2)},
    }.items():
        call = functools.partial(simulation, **options)
        yield Case(f"simulate_failure, {name}", call, "trial", 3, 170)
