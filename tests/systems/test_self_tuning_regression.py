import pickle
import signal as signals

import numpy as np
import pytest
from scipy import signal, stats
from scipy.io import wavfile

import binid
from binid import Lagged, RecordedSensor, SelfTuningRegression, Status
from binid._core.state import pack_state

BOUNDS = (-5, 5)


def problem(n=20_000, dim=6, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    X, coef = rng.normal(size=(n, dim)), rng.normal(size=dim) / dim**0.5
    return X, coef, X @ coef + noise * rng.normal(size=n)


def fit(X, y, bounds=BOUNDS, **options):
    dim = X.shape[1]
    return SelfTuningRegression(dim, bounds, rng=0, **options).run(X, RecordedSensor(y))


def assert_honest(result, coef, largest_stderr):
    assert result.ok
    assert np.all(np.abs(result.coef - coef) < 4 * result.stderr)
    assert result.stderr.max() < largest_stderr


def assert_same(first, second):
    np.testing.assert_array_equal(first.coef, second.coef)
    np.testing.assert_array_equal(first.stderr, second.stderr)
    assert first.n == second.n
    assert first.ok


def built(u, taps):
    return np.lib.stride_tricks.sliding_window_view(u, taps)[:, ::-1]


class Comparator:
    """A sensor in Python that keeps the thresholds it was given."""

    def __init__(self, y):
        self.samples, self.thresholds = iter(y), []

    def __call__(self, threshold):
        bit = next(self.samples) <= threshold
        self.thresholds.append(threshold)
        return bit


@pytest.mark.parametrize(
    "noise", [stats.norm(), stats.laplace(), stats.uniform(-1, 2), stats.cauchy()]
)
@pytest.mark.parametrize(("pole", "decibels"), [(0, 0), (0.9, 60)])
def test_error_is_near_the_cramer_rao_bound(noise, pole, decibels):
    rng, n = np.random.default_rng(1), 100_000
    X = Lagged(signal.lfilter([1], [1, -pole], rng.normal(size=n)), 16)
    rows = built(X.u, 16)
    bound = np.trace(np.linalg.inv(rows.T @ rows)) / (2 * noise.pdf(0)) ** 2
    ratios, scores = [], []
    for _ in range(24):
        taps = rng.normal(size=16)
        y = X @ taps
        scale, reach = y.std() * 10 ** (-decibels / 20), 6 * y.std()
        result = fit(X, y + scale * noise.rvs(n, random_state=rng), (-reach, reach))
        ratios.append(np.sum((result.coef - taps) ** 2) / (bound * scale**2))
        scores.append((result.coef - taps) / result.stderr)
    assert np.mean(ratios) ** 0.5 < 1.25
    assert 0.85 < np.std(scores) < 1.2


def scores(runs, dim, n, reach, noise, loudness=lambda rng, n: 1.0):
    """Errors over standard errors, for an output whose standard deviation is `loudness`."""
    rng, found = np.random.default_rng(5), []
    for _ in range(runs):
        level, taps = loudness(rng, n), rng.normal(size=dim)
        X, taps = Lagged(level * rng.normal(size=n), dim), taps / np.linalg.norm(taps)
        y = X @ taps + noise * level * rng.normal(size=n)
        result = SelfTuningRegression(dim, (-reach, reach), rng=rng).run(X, RecordedSensor(y))
        found.append((result.coef - taps) / result.stderr)
    assert np.isnan(found).mean() < 0.1
    return np.nanmean(np.square(found)) ** 0.5


@pytest.mark.parametrize("block", [20, 500])
def test_standard_errors_hold_when_the_noise_follows_the_loudness(block):
    def loudness(rng, n):
        return np.repeat(1e-3 ** rng.random(n // block), block)

    assert 0.7 < scores(30, 16, 30_000, 5, 0.03, loudness) < 1.35


@pytest.mark.parametrize("dim", [4, 16])
def test_standard_errors_hold_within_narrow_bounds(dim):
    assert 0.7 < scores(50, dim, 30_000, 0.1, 0.1) < 1.3


@pytest.mark.parametrize("n", [200, 500, 1000])
def test_standard_errors_hold_while_the_scale_is_still_falling(n):
    assert 0.4 < scores(150, 1, n, 4, 1e-6) < 1.3


def test_the_standard_error_of_a_weight_with_noisier_rows():
    found = []
    for seed in range(40):
        X, coef, _ = problem(40_000, 4, seed=seed)
        noise = 0.05 * X[:, 0] * np.random.default_rng(seed + 100).normal(size=len(X))
        result = fit(X, X @ coef + noise)
        found.append((result.coef[0] - coef[0]) / result.stderr[0])
    assert 0.4 < np.nanmean(np.square(found)) ** 0.5 < 1.4


def autoregression(rng, pole, *shape):
    return signal.lfilter([(1 - pole**2) ** 0.5], [1, -pole], rng.normal(size=shape), axis=0)


CORRELATED = {
    "one column": lambda rng, n: autoregression(rng, 0.9, n, 1),
    "two taps": lambda rng, n: built(autoregression(rng, 0.9, n + 1), 2),
    "four columns": lambda rng, n: autoregression(rng, 0.9, n, 4),
    "a constant": lambda rng, n: np.ones((n, 1)),
    "a constant among white columns": lambda rng, n: np.c_[np.ones(n), rng.normal(size=(n, 5))],
}


@pytest.mark.parametrize("n", [3000, 20_000])
@pytest.mark.parametrize("rows", CORRELATED)
def test_standard_errors_hold_under_correlated_noise(rows, n):
    rng, found = np.random.default_rng(7), []
    for _ in range(200):
        X = CORRELATED[rows](rng, n)
        result = fit(X, 0.3 * X.sum(axis=1) + 0.1 * autoregression(rng, 0.9, n))
        found.append((result.coef - 0.3) / result.stderr)
    assert np.isnan(found).mean() < 0.2
    np.testing.assert_allclose(np.nanmean(np.square(found), axis=0) ** 0.5, 1, atol=0.25)


def test_noise_as_slow_as_drift_seldom_misleads():
    rng, misled = np.random.default_rng(9), 0
    for _ in range(200):
        u, noise = autoregression(rng, 0.999, 20_000, 2).T
        found = fit(u[:, np.newaxis], u + 0.1 * noise)
        misled += abs(found.coef[0] - 1) > 3 * found.stderr[0]
    assert misled < 5


def test_correlated_noise_is_averaged_and_not_followed():
    rng, X = np.random.default_rng(8), np.ones((20_000, 1))
    errors = [fit(X, autoregression(rng, 0.9, len(X)) / 10).coef for _ in range(60)]
    # Sheppard's formula gives the correlation of the noise's signs, and so the median's variance.
    variance = np.pi / 2 + 2 * np.arcsin(0.9 ** np.arange(1, 200)).sum()
    assert np.mean(np.square(errors)) ** 0.5 < 1.4 * (variance / len(X)) ** 0.5 / 10


def test_correlated_noise_is_allowed_for_while_columns_are_collinear():
    rng, found = np.random.default_rng(9), []
    for _ in range(40):
        X = autoregression(rng, 0.9, 6000, 3)
        X[:, 2] = X[:, 1] + 1e-7 * X[:, 2]
        result = fit(X, 0.3 * X.sum(axis=1) + 0.1 * autoregression(rng, 0.9, len(X)))
        found.append((result.coef[0] - 0.3) / result.stderr[0])
    assert np.isnan(found).mean() < 0.2
    assert 0.6 < np.nanmean(np.square(found)) ** 0.5 < 1.4


def test_a_drifting_weight_is_flagged_or_followed():
    flagged = misled = 0
    for seed in range(60):
        X, coef, y = problem(seed=seed)
        found = fit(X, y + X[:, 0] * np.linspace(0, 0.2, len(X)))
        flagged += found.status == Status.UNSTEADY
        misled += abs(found.coef[0] - coef[0] - 0.2) > 4 * found.stderr[0]
    assert flagged > 30
    assert misled <= 4


@pytest.mark.parametrize("seed", range(4))
def test_a_change_of_gain_is_flagged(seed):
    X, coef, y = problem(22_000, seed=seed)
    y[20_000:] += 0.1 * X[20_000:] @ coef / np.linalg.norm(coef)
    assert fit(X, y).status == Status.UNSTEADY


def test_a_sinusoid_gives_the_smallest_taps_that_fit():
    X = Lagged(np.sin(0.7 * np.arange(20_000)), 8)
    y = X @ np.linspace(1, -0.5, 8) + 0.05 * np.random.default_rng(6).normal(size=20_000)
    result = fit(X, y)
    assert result.status == Status.NOT_UNIQUE
    smallest = np.linalg.lstsq(built(X.u, 8), y[7:], rcond=1e-8)[0]
    np.testing.assert_allclose(result.coef, smallest, atol=5e-3)


def test_speech_through_an_echo_path(data):
    u = wavfile.read(data / "systems/speech_8k.wav")[1] / 32768
    table = np.genfromtxt(
        data / "systems/g168_echo_paths.csv", delimiter=",", names=True, dtype=None
    )
    path = (table["coefficient"] * table["gain"])[table["model"] == "D2"]
    X, rng = Lagged(u, len(path)), np.random.default_rng(0)
    rows, errors = built(u, len(path)), np.zeros(2)
    for _ in range(5):
        y = X @ path + 1e-3 * rng.normal(size=len(u))
        exact = np.linalg.solve(rows.T @ rows, rows.T @ y[X.first :])
        errors += np.sum((fit(X, y, (-1, 1)).coef - path) ** 2), np.sum((exact - path) ** 2)
    assert 10 * np.log10(errors[0] / errors[1]) < 4.5


@pytest.mark.parametrize("dim", [1, 5, 19, 40])
def test_every_route_sets_the_same_thresholds(dim, instruction_set):
    X, _, y = problem(3000, dim)
    y, bounds = np.ma.masked_array(y, np.arange(3000) % 97 == 0), (-1.5, 2)
    estimator, thresholds = SelfTuningRegression(dim, bounds, rng=0), []
    for x, sample in zip(X, y, strict=True):
        thresholds.append(estimator.ask(x))
        estimator.tell(sample <= thresholds[-1])
    assert bounds[0] <= min(thresholds) < max(thresholds) <= bounds[1]
    assert_same(estimator.result(), fit(X, y, bounds))
    answered = ~y.mask
    assert_same(estimator.result(), fit(X[answered], y.data[answered], bounds))
    binid.use_instruction_set(binid.instruction_sets()[-1])
    comparator = Comparator(y)
    SelfTuningRegression(dim, bounds, rng=0).run(X, comparator)
    assert comparator.thresholds == thresholds


def test_a_simulated_sensor_gives_the_same_compiled_or_called():
    X, coef, _ = problem(3000)
    results = []
    for wrap in (lambda sensor: sensor, lambda sensor: lambda threshold: sensor(threshold)):
        sensor = binid.SimulatedSensor((X @ coef)[:, None], stats.t(3), scale=0.1, rng=0)
        results.append(SelfTuningRegression(6, BOUNDS, rng=0).run(X, wrap(sensor)))
        assert sensor.cursor == 3000
    assert_same(*results)


@pytest.mark.parametrize("called", [False, True])
def test_cuts_of_a_lagged_run_equal_the_whole(called, tmp_path):
    rng = np.random.default_rng(2)
    u = rng.normal(size=6000)
    output = signal.lfilter([0, 0, 0.5, 0.2], [1, -0.6], u)
    y = output + 0.01 * rng.normal(size=6000)

    def lagged(part):
        return Lagged(u[part], 2, delay=2, output=output[part], poles=1)

    estimator = SelfTuningRegression(3, BOUNDS, rng=0)
    sensor, follows = (Comparator(y), True) if called else (RecordedSensor(y), None)
    for part in np.split(np.arange(6000), [1, 2, 5, 6, 300, 300, 301, 4000]):
        estimator.run(lagged(part), sensor, follows=follows)
        np.savez(tmp_path / "state.npz", **estimator.state())
        with np.load(tmp_path / "state.npz") as saved:
            estimator = SelfTuningRegression.from_state(saved)
    assert_same(estimator.result(), fit(lagged(slice(None)), y))
    b, a = estimator.result().to_ba()
    np.testing.assert_allclose([b, a], [[0, 0, 0.5, 0.2], [1, -0.6, 0, 0]], atol=2e-3)


@pytest.mark.skipif(not hasattr(signals, "setitimer"), reason="needs POSIX timers")
@pytest.mark.usefixtures("no_collection")
@np.errstate()  # an interrupt can leave NumPy's own settings behind
def test_a_run_goes_on_after_an_interrupt_at_any_moment():
    rng = np.random.default_rng(0)
    u = rng.normal(size=40_000)
    y = Lagged(u, 9) @ rng.normal(0, 0.3, 9) + 0.1 * rng.normal(size=len(u))
    whole, interrupts = fit(Lagged(u, 9), y), 0
    previous = signals.signal(signals.SIGALRM, signals.default_int_handler)
    for _ in range(4):
        estimator, sensor = SelfTuningRegression(9, BOUNDS, rng=0), RecordedSensor(y)
        while sensor.remaining:
            try:
                signals.setitimer(signals.ITIMER_REAL, rng.uniform(1e-6, 3e-4))
                estimator.run(Lagged(u[sensor.cursor :][:300], 9), sensor)
                signals.setitimer(signals.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                interrupts += 1
        assert_same(estimator.result(), whole)
    signals.signal(signals.SIGALRM, previous)
    assert interrupts > 20


def test_the_covariance_is_the_inverse_information():
    X, _, y = problem(50_000, 3)
    mixed = X @ [[1, 0.8, 0], [0, 0.6, 30], [0, 0, 10]]
    result, bound = fit(mixed, y), np.linalg.inv(mixed.T @ mixed) * 0.05**2 * np.pi / 2
    # The size follows the noise's density, which the probes give to about 8%.
    size = result.cov[0, 0] / bound[0, 0]
    assert 0.76 < size**0.5 < 1.24
    np.testing.assert_allclose(result.cov, size * bound, rtol=0.05)
    np.testing.assert_allclose(result.cov.diagonal(), result.stderr**2)


def test_a_new_record_starts_with_an_empty_delay_line():
    X, _, _ = problem(4000, 1)
    u, y = X[:, 0], Lagged(X, 3) @ [1, 0.5, 0.2] + 0.05 * np.cos(np.arange(4000.0) ** 2)
    estimator = SelfTuningRegression(3, BOUNDS, rng=0)
    estimator.run(Lagged(u[:1000], 3), RecordedSensor(y[:1000]))
    assert_same(estimator.run(Lagged(u[998:], 3), RecordedSensor(y[998:])), fit(built(u, 3), y[2:]))


def test_pickling_between_ask_and_tell():
    X, _, y = problem(600)
    estimator = SelfTuningRegression(6, BOUNDS, rng=0)
    for x, sample in zip(X, y, strict=True):
        estimator.ask(-x)
        threshold = estimator.ask(x)
        estimator = pickle.loads(pickle.dumps(estimator))
        estimator.tell(sample <= threshold)
    assert_same(estimator.result(), fit(X, y))


def test_units_do_not_matter():
    X, _, y = problem()
    units = 2.0 ** np.array([-500, -30, 0, 7, 40, 500])
    plain, scaled = fit(X, y), fit(X * units, y / 1024, np.divide(BOUNDS, 1024))
    np.testing.assert_allclose(scaled.coef * units * 1024, plain.coef, rtol=1e-12)
    np.testing.assert_allclose(scaled.stderr * units * 1024, plain.stderr, rtol=1e-12)


@pytest.mark.parametrize("form", [np.int16, np.float32, ">f8", "F"])
def test_array_forms(form):
    X, _, y = problem(3000)
    X = np.round(1000 * X)
    assert_same(fit(np.asfortranarray(X) if form == "F" else X.astype(form), y), fit(X, y))


def test_rows_of_zeros_change_nothing():
    X, _, y = problem(5000)
    places = np.repeat([0, 10, 2000, 5000], 3000)
    quiet = fit(np.insert(X, places, 0, axis=0), np.insert(y, places, 0))
    np.testing.assert_array_equal(quiet.coef, fit(X, y).coef)


@pytest.mark.parametrize(
    "start",
    [
        np.full(10_000, 1e-7),
        np.full(10_000, 1e-200),
        np.logspace(-300, 0, 10_000),
        np.r_[np.ones(5000), np.full(5000, 1e-5)],
    ],
)
def test_near_silence_does_no_harm(start):
    rng = np.random.default_rng(3)
    X, coef = Lagged(np.r_[start, np.ones(20_000)] * rng.normal(size=30_000), 4), [1, -0.5, 0.3, 0]
    assert_honest(fit(X, X @ coef + 0.01 * rng.normal(size=30_000)), coef, 1.3e-4)


@pytest.mark.parametrize("bounds", [(-0.5, 0.5), (0, 5), (0.5, 1.5), (-1e6, 1e6)])
def test_predictions_outside_the_bounds_do_not_bias(bounds):
    X, coef, _ = problem(200_000, 4)
    skewed = np.random.default_rng(4).exponential(size=len(X)) - np.log(2)
    assert_honest(fit(X, X @ coef + 0.05 * skewed, bounds), coef, 1e-3)


def test_offsets_with_an_intercept():
    X, coef, y = problem()
    result = fit(X + 100, y + 1000, (995, 1005), intercept=True)
    assert_honest(result, coef, 6e-4)
    assert abs(result.intercept - (1000 - 100 * coef.sum())) < 4 * result.intercept_stderr


def test_no_noise():
    X, coef, y = problem(noise=0)
    np.testing.assert_allclose(fit(X, y).coef, coef, atol=1e-11)


def test_inverted():
    X, _, y = problem(3000)
    comparator = Comparator(y)
    estimator = SelfTuningRegression(6, BOUNDS, inverted=True, rng=0)
    assert_same(estimator.run(X, lambda threshold: not comparator(threshold)), fit(X, y))


def test_statuses_void_the_weights():
    X, _, y = problem()
    levels = np.eye(3)[np.arange(20_000) % 3]
    for status, result in [
        (Status.OUT_OF_RANGE, fit(X, problem(noise=30)[2])),
        (Status.OUT_OF_RANGE, fit(levels, levels @ [1, -2, 5.5] + 0.2 * X[:, 0])),
        (Status.STUCK, fit(X, y + 100)),
        (Status.REVERSED, fit(X, y, inverted=True)),
        (Status.UNIDENTIFIED, fit(X[:5], y)),
        (Status.UNIDENTIFIED, SelfTuningRegression(2, BOUNDS).result()),
    ]:
        assert result.status == status
        assert np.isnan([result.coef, result.stderr]).all()
    with pytest.raises(ValueError, match="not known"):
        result.to_ba()


def test_a_change_of_the_system_is_flagged_and_then_followed():
    X, coef, y = problem(100_000)
    y[20_000:] += 0.1 * X[20_000:, 0]
    estimator, sensor = SelfTuningRegression(6, BOUNDS, rng=0), RecordedSensor(y)
    results = [estimator.run(part, sensor) for part in np.split(X, 50)]
    assert all(result.ok for result in results[:10])
    assert results[11].status == Status.UNSTEADY
    assert np.isnan(results[11].stderr).all()
    np.testing.assert_allclose(results[-1].coef, coef + 0.1 * np.eye(6)[0], atol=3e-3)


def test_weights_that_are_not_excited():
    X, coef, y = problem()
    result = fit(np.c_[X, X[:, 0], np.zeros(len(X))], y)
    assert result.status == Status.NOT_UNIQUE
    assert result.stderr[[0, 6, 7]].min() > 1e3
    assert np.all(np.abs(result.coef[1:6] - coef[1:]) < 4 * result.stderr[1:6])
    np.testing.assert_allclose(result.coef[[0, 6, 7]], [coef[0] / 2, coef[0] / 2, 0], atol=1e-3)


def test_errors_leave_the_completed_samples():
    X, _, y = problem(3000)
    estimator, sensor, holed = SelfTuningRegression(6, BOUNDS, rng=0), RecordedSensor(y), X.copy()
    holed[1000, 2] = np.nan
    with pytest.raises(ValueError, match=r"finite; got nan at index \(1000, 2\)"):
        estimator.run(holed, sensor)
    assert sensor.cursor == estimator.result().n == 1000
    with pytest.raises(StopIteration):
        estimator.run(X[1000:], Comparator(y[1000:2000]))
    with pytest.raises(RuntimeError, match="in use"):
        estimator.run(X[2000:], lambda threshold: estimator.ask(X[0]))
    assert_same(estimator.run(X[2000:], RecordedSensor(y[2000:])), fit(X, y))


@pytest.mark.parametrize(
    "form", [list, tuple, np.float32, np.int16, lambda x: np.repeat(x, 2)[::2], np.ma.array]
)
def test_forms_of_one_row(form):
    X, _, y = problem(500)
    estimator, x = SelfTuningRegression(6, BOUNDS, rng=0), np.array([1.0, 0, -1, 2, 1, 0])
    estimator.run(X, RecordedSensor(y))
    assert estimator.ask(form(x)) == estimator.ask(x) == estimator.ask([1, 0, -1, 2, True, 0])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("wild", [-1e300, -1, 0, 1e-310, 1e300, np.inf, np.nan])
def test_a_wild_state_is_called_damaged_or_gives_a_result(wild):
    X, _, y = problem(2000, 3)
    estimator, refused = SelfTuningRegression(3, BOUNDS, rng=0), 0
    estimator.run(X, RecordedSensor(y))
    state = estimator.state()
    del state["kind"], state["checksum"], state["format"]
    for name, value in state.items():
        changed = state | {name: np.full(np.shape(value), wild)}
        try:
            resumed = SelfTuningRegression.from_state(pack_state("SelfTuningRegression", **changed))
        except ValueError as error:
            refused += 1
            assert str(error).startswith("state is damaged")  # noqa: PT017
            continue
        for result in resumed.result(), resumed.run(X[:300], RecordedSensor(y)):
            assert not (result.ok and np.isnan([result.coef, result.stderr]).any())
    assert refused


def test_bad_arguments():
    estimator = SelfTuningRegression(2, BOUNDS)
    with pytest.raises(RuntimeError, match="tell must follow ask"):
        estimator.tell(1)
    estimator.ask([1, 2])
    before = estimator.state()
    for message, call in [
        ("x must have shape", lambda: estimator.ask(np.ones(3))),
        ("x must be finite", lambda: estimator.ask(np.array([1, np.inf]))),
        ("x must be free of masked", lambda: estimator.ask(np.ma.array([1, 2], mask=[0, 1]))),
        ("bit must be 0 or 1", lambda: estimator.tell(2)),
        ("dim=2 columns", lambda: estimator.run(np.ones((5, 3)), bool)),
        ("2 steps left", lambda: estimator.run(np.ones((5, 2)), RecordedSensor([1, 2]))),
        ("dim must", lambda: SelfTuningRegression(0, BOUNDS)),
        ("memory", lambda: SelfTuningRegression(10**7, BOUNDS)),
        ("bounds must", lambda: SelfTuningRegression(2, (0, np.inf))),
        ("damaged", lambda: SelfTuningRegression.from_state(before | {"dim": 3})),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert estimator.state()["checksum"] == before["checksum"]


def test_heavy_tailed_rows_are_not_taken_for_correlated_noise():
    errors = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, weights = 0.3 * rng.standard_cauchy((20_000, 4)), rng.normal(size=4) / 2
        sensor = binid.RecordedSensor(X @ weights + 0.1 * rng.normal(size=len(X)))
        found = binid.SelfTuningRegression(4, (-6, 6), rng=seed).run(X, sensor)
        errors.append(abs(found.coef - weights).max())
    assert np.quantile(errors, 0.85) < 0.01


def test_an_early_change_that_has_settled_is_not_unsteady():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, weights = rng.normal(size=(20_000, 16)), rng.normal(size=16) / 4
        y = X @ weights - 0.3 * X[:, 0] * (np.arange(len(X)) < 5000) + 0.1 * rng.normal(size=len(X))
        assert binid.SelfTuningRegression(16, (-6, 6), rng=seed).run(X, binid.RecordedSensor(y)).ok
