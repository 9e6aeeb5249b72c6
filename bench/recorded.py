"""Systems from records."""

import csv
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.optimize
import scipy.signal
import scipy.special
import scipy.stats
import statsmodels.api
from sklearn.linear_model import LogisticRegression

import binid
from bench.harness import Job
from tests.systems.random_systems import impulse_response, random_system

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "systems"
SYSTEM, START = np.array([0.3, 0.2, 1.2, -0.5]), np.array([0.1, 0.1, 0.5, 0.0, 0.0])
REGRESSIONS = {"1e6 × 16": (10**6, 16), "1e5 × 64": (10**5, 64), "1,000 × 8": (1000, 8)}


@functools.cache
def coloured_rows(n: int, dim: int) -> np.ndarray:
    u = scipy.signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=n + dim - 1))
    return np.lib.stride_tricks.sliding_window_view(u / u.std(), dim)[:, ::-1].copy()


def regression_job(model: str, size: str) -> Job:
    rng = np.random.default_rng(1)
    n, dim = REGRESSIONS[size]
    X = coloured_rows(n, dim)
    signal = X @ rng.normal(size=dim)
    bits = 2 * signal / signal.std() + getattr(rng, model)(size=n) <= 0
    above = (~bits).astype(float)

    def scikit(solver, tol):
        fit = LogisticRegression(
            C=np.inf, fit_intercept=False, solver=solver, tol=tol, max_iter=999
        )
        return fit.fit(X, above).coef_[0]

    # Each solver has the loosest tolerance, in decades, that passes the check on all sizes.
    peers = {
        "normal": {
            "statsmodels Probit": lambda: statsmodels.api.Probit(above, X).fit(disp=0).params
        },
        "logistic": {
            "scikit-learn newton-cholesky": lambda: scikit("newton-cholesky", 1e-5),
            "scikit-learn lbfgs": lambda: scikit("lbfgs", 1e-6),
        },
    }
    return Job(
        f"fit_binary, {model}, {size}",
        lambda: binid.fit_binary(X, 0, bits, model=model, scale=1),
        peers[model],
        target=1 if n < 10**5 else {"normal": 15, "logistic": 3}[model],
        check=lambda ours, theirs: np.all(np.abs(ours.coef - theirs) < 0.01 * ours.stderr),
    )


def fed_back(coef: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The response of two taps and two poles, and the input and the response over A."""
    a = [1, -coef[2], -coef[3]]
    response = scipy.signal.lfilter(coef[:2], a, u)
    return response, scipy.signal.lfilter([1], a, u), scipy.signal.lfilter([1], a, response)


def system_record(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(2)
    u = rng.normal(size=n)
    return u, fed_back(SYSTEM, u)[0] + rng.normal(0, 0.3, n), rng.uniform(-2.5, 2.5, n)


def agrees(ours: binid.SystemEstimate, theirs: np.ndarray) -> bool:
    # The peers start from rest, where binid fits the initial state.
    return ours.ok and np.all(np.abs(ours.coef - theirs[:4]) < 0.5 * ours.stderr)


def bits_job(n: int) -> Job:
    u, y, dither = system_record(n)
    bits = y <= dither
    signs = 2.0 * bits - 1

    def loss(point):
        response, w, v = fed_back(point, u)
        precision = np.exp(-point[4])
        z = signs * (dither - response) * precision
        logs = scipy.special.log_ndtr(z)
        ratios = np.exp(-z * z / 2 - logs) / np.sqrt(2 * np.pi)
        e = ratios * signs * precision
        slopes = e @ w, e[1:] @ w[:-1], e[1:] @ v[:-1], e[2:] @ v[:-2], ratios @ z
        return -logs.mean(), np.array(slopes) / n

    def lbfgs():
        with np.errstate(all="ignore"):
            return scipy.optimize.minimize(loss, START, jac=True, method="L-BFGS-B").x

    return Job(
        f"fit_system, 2 taps and 2 poles, {n:,} bits",
        lambda: binid.fit_system(u, binid.Between.from_bits(dither, bits), 2, poles=2),
        {"SciPy L-BFGS, exact gradient": lbfgs},
        target=10 if n >= 10**6 else 1,
        check=agrees,
    )


def analog_job(n: int) -> Job:
    u, y, _ = system_record(n)

    def jacobian(coef):
        _, w, v = fed_back(coef, u)
        columns = np.zeros((4, n))
        columns[0], columns[1, 1:], columns[2, 1:], columns[3, 2:] = w, w[:-1], v[:-1], v[:-2]
        return columns.T

    def residual(coef):
        return scipy.signal.lfilter(coef[:2], [1, -coef[2], -coef[3]], u) - y

    def least_squares(method):
        rows = np.array([u[2:], u[1:-1], y[1:-1], y[:-2]])
        arx = np.linalg.solve(rows @ rows.T, rows @ y[2:])
        return scipy.optimize.least_squares(residual, arx, jacobian, method=method).x

    return Job(
        f"fit_system, 2 taps and 2 poles, {n:,} analog samples",
        lambda: binid.fit_system(u, y, 2, poles=2),
        {
            f"least_squares, {name}": functools.partial(least_squares, name)
            for name in ("trf", "lm")
        },
        target=4 if n >= 10**6 else 1,
        check=agrees,
    )


def workers_job(name: str, fit: functools.partial) -> Job:
    return Job(
        f"{name}, workers=2",
        functools.partial(fit, workers=2),
        {"workers=1": fit},
        target=1.7,
        check=lambda two, one: np.array_equal(
            [two.coef, two.stderr], [one.coef, one.stderr], equal_nan=True
        ),
    )


def workers_jobs() -> Iterator[Job]:
    """Each takes about a second on one thread."""
    u, y, dither = system_record(2 * 10**7)
    bits, taps = y <= dither, 3000
    period, half = binid.periodic_input(taps), slice(10**7)

    def system(n, *orders, **options):
        seen = binid.Between.from_bits(dither[:n], bits[:n])
        return functools.partial(binid.fit_system, u[:n], seen, *orders, **options)

    for name, fit in {
        "fit_binary, 1e7 × 48 taps": functools.partial(
            binid.fit_binary, binid.Lagged(u[half], 48), dither[half], bits[half]
        ),
        "fit_system, 2 taps and 2 poles, 2e7 bits": system(len(u), 2, poles=2),
        "fit_system, 2e7 analog samples": functools.partial(binid.fit_system, u, y, 2, poles=2),
        "fit_system, 216 choices, 10,000 bits": system(
            10_000, range(1, 7), poles=range(6), delay=range(6)
        ),
        "fit_system, 300 smooth taps, 3,000 bits": system(3000, 300, smooth=True),
        "fit_periodic, 3,000 taps": functools.partial(
            binid.fit_periodic, period, y[: len(period)], taps
        ),
    }.items():
        yield workers_job(name, fit)


def jobs() -> Iterator[Job]:
    for model in ("normal", "logistic"):
        for size in REGRESSIONS:
            yield regression_job(model, size)
    for n in (10**6, 1000):
        yield bits_job(n)
        yield analog_job(n)
    yield from workers_jobs()


def dithered(y, rng, reach=2.0):
    threshold = y.mean() + y.std() * rng.uniform(-reach, reach, len(y))
    return binid.Between.from_bits(threshold, y <= threshold)


def miss(y, predicted):
    return np.linalg.norm(y - predicted) / np.linalg.norm(y - y.mean())


def rig_rows(name, samples, **orders):
    u, y = np.loadtxt(DATA / f"{name}.csv", delimiter=",", skiprows=1).T
    head, rng = y[:samples], np.random.default_rng(0)

    def fit(seen, **model):
        found = binid.fit_system(u[:samples], seen, intercept=True, **(model or orders))
        return 100 * (1 - miss(y[samples:], found.predict(u)[samples:]))

    edges, top = head.mean() + head.std() * np.array([-1, 0, 1]), np.quantile(head, 0.6)
    ranges = {"taps": range(1, 5), "poles": range(4), "delay": range(6)}
    cells = (
        fit(head),
        np.median([fit(dithered(head, rng)) for _ in range(100)]),
        np.median([fit(dithered(head, rng), **ranges) for _ in range(30)]),
        fit(binid.Between.from_codes(np.searchsorted(edges, head), edges)),
        fit(binid.Between(np.minimum(head, top), np.where(head < top, head, np.inf))),
    )
    print(f"| {name.replace('_', ' ')}, {samples} samples |", *(f"{cell:.1f} |" for cell in cells))


def report_real_data():
    print(
        "| record | analog | 1 bit | 1 bit, orders chosen | 2 bits | clipped |\n" + "|---" * 6 + "|"
    )
    rig_rows("hair_dryer", 500, taps=2, poles=2, delay=3)
    rig_rows("gas_furnace", 200, taps=3, poles=2, delay=3)
    with open(DATA / "g168_echo_paths.csv") as table:
        rows = [row for row in csv.DictReader(table) if row["model"] == "D2"]
    taps = np.array([float(row["coefficient"]) * float(row["gain"]) for row in rows])
    rng, size = np.random.default_rng(0), np.linalg.norm(taps)
    for n in (300, 1000):
        errors = []
        for u, noise in rng.normal(size=(30, 2, n)):
            seen = dithered(scipy.signal.lfilter(taps, 1, u) + 0.3 * size * noise, rng)
            errors.append(np.linalg.norm(binid.fit_system(u, seen, 64, smooth=True).coef - taps))
        print(f"\nG.168 D.2, smooth, {n:,} bits: {20 * np.log10(np.median(errors) / size):.1f} dB")


def report_random_systems():
    """The error of the impulse response from 5,000 bits, with noise of 0.2 of the output."""
    rng = np.random.default_rng(0)
    for title, orders, sharp in ("order 1–6", range(1, 7), False), ("sharp", range(4, 7), True):
        ratios, losses = [], []
        for run in range(120):
            order, u = orders[run % len(orders)], rng.normal(size=5000)
            b, a = random_system(rng, order, sharp)
            v, threshold = scipy.signal.lfilter(b, a, u), rng.uniform(-2, 2, 5000)
            seen = binid.Between.from_bits(threshold, v + rng.normal(0, 0.2, 5000) <= threshold)
            w, q = scipy.signal.lfilter([1], a, [u, v])
            rows, z = (
                np.asarray(binid.Lagged(w, order, output=q, poles=order)),
                (threshold - v) / 0.2,
            )
            normal = scipy.stats.norm
            weights = np.exp(2 * normal.logpdf(z) - normal.logcdf(z) - normal.logsf(z))
            spread = np.trace(np.linalg.solve(rows.T * weights @ rows, rows.T @ rows / 5000))
            fits = [binid.fit_system(u, seen, order, poles=order)]
            if run < 60 and order < 5 and not sharp:
                fits.append(binid.fit_system(u, seen, range(1, 6), poles=range(6), delay=range(3)))
            misses = (impulse_response(*fit.to_ba()) - impulse_response(b, a) for fit in fits)
            known, *chosen = map(np.linalg.norm, misses)
            ratios.append(known / (0.2 * spread**0.5))
            losses += [(error, known) for error in chosen]
        beyond = np.mean(np.array(ratios) > 2)
        print(f"\n{title}: median {np.median(ratios):.2f}× Cramér–Rao, {beyond:.0%} beyond 2×")
        if losses:
            print(
                f"orders chosen: RMS {np.divide(*np.linalg.norm(losses, axis=0)):.2f}× known ones"
            )


def report_curves():
    """The error of a fresh prediction, from 5,000 bits with noise of 0.1 of the output."""
    print("\n| system | linear | 4 parameters | 6 parameters |\n" + "|---" * 4 + "|")
    curves = {
        "": lambda x: x,
        "tanh 1.5x": lambda x: np.tanh(1.5 * x),
        "x + 0.3x²": lambda x: x + 0.3 * x * x,
        "clip at 0.8": lambda x: np.clip(x, -0.8, 0.8),
    }
    names, rng = list(curves)[1:], np.random.default_rng(0)
    for first, last in (
        [(name, "") for name in names] + [("", name) for name in names] + [names[:2]]
    ):
        errors = []
        for _ in range(9):
            b, a = random_system(rng, 2)
            u = rng.normal(size=(2, 5000))
            y = curves[last](scipy.signal.lfilter(b, a, curves[first](u)))
            seen = dithered(y[0] + 0.1 * y.std() * rng.normal(size=5000), rng, 3)
            bends = (
                {"input_curve": k * bool(first), "output_curve": k * bool(last)} for k in (0, 4, 6)
            )
            fits = (
                binid.fit_system(u[0], seen, 2, poles=2, intercept=True, **each) for each in bends
            )
            errors.append([miss(y[1], fit.predict(u[1])) for fit in fits])
        title = ", ".join(f"{side} = {name}" for side, name in (("f", first), ("g", last)) if name)
        print(f"| {title} |", *(f"{error:.1%} |" for error in np.median(errors, axis=0)))


def report_verdicts(n=5000, runs=200):
    """Errors over standard errors, and the share that is not OK, from dithered bits."""
    rng = np.random.default_rng(0)

    def slow():
        return scipy.signal.lfilter([0.19**0.5], [1, -0.9], rng.normal(size=n))

    def white():
        return rng.normal(size=n)

    tenth = np.arange(n) > 0.9 * n
    # The output, the kind of input, and the options; a given scale goes with a threshold of 0.
    cases = {
        "white noise": (lambda u, v: v + 0.3 * white(), white, {}),
        "AR(0.9) noise and input": (lambda u, v: v + 0.3 * slow(), slow, {}),
        "noise that follows the input": (
            lambda u, v: v + 0.3 * (0.3 + abs(u)) * white(),
            white,
            {},
        ),
        "the same, at threshold 0": (
            lambda u, v: v + 0.3 * (0.3 + abs(u)) * white(),
            white,
            {"scale": 0.3},
        ),
        "a sample late": (lambda u, v: np.roll(v, 1) + 0.3 * white(), white, {}),
        "an echo of 0.1": (lambda u, v: v + 0.1 * np.roll(u, 3) + 0.3 * white(), white, {}),
        "an offset of half the noise": (lambda u, v: v + 0.15 + 0.3 * white(), white, {}),
        "dead for the last tenth": (lambda u, v: v + 99 * tenth + 0.3 * white(), white, {}),
    }
    print("\n| record | fit_binary, 3 taps | fit_system, 2 taps and 2 poles |\n" + "|---" * 3 + "|")
    for title, (output, draw, options) in cases.items():
        cells = []
        for coef in np.array([0.8, -0.4, 0.3]), SYSTEM:
            scores = []
            for _ in range(runs):
                u, rational = draw(), len(coef) == 4
                v = fed_back(coef, u)[0] if rational else scipy.signal.lfilter(coef, 1, u)
                threshold = v.std() * rng.uniform(-3, 3, n) * (not options)
                bits = output(u, v) <= threshold
                if rational:
                    seen = binid.Between.from_bits(threshold, bits)
                    fit = binid.fit_system(u, seen, 2, poles=2, **options)
                else:
                    fit = binid.fit_binary(binid.Lagged(u, 3), threshold, bits, **options)
                scores += [(fit.coef - coef) / fit.stderr] * fit.ok
            flagged = 1 - len(scores) / runs
            ratio = f"; {np.sqrt(np.mean(np.square(scores))):.2f}" if flagged < 0.5 else ""
            cells.append(f"{flagged:.1%}{ratio} |")
        print(f"| {title} |", *cells)


def report() -> None:
    if DATA.is_dir():
        report_real_data()
    report_random_systems()
    report_curves()
    report_verdicts()
