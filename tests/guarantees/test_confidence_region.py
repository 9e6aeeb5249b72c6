import pickle
import tracemalloc
import types

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from scipy.io import wavfile

from binid import Lagged, Status, minimize_risk
from binid.guarantees import confidence_region
from binid.guarantees._signed_sums import Signs


def autoregressive(rng, pole, n):
    return signal.lfilter([1], [1, -pole], rng.normal(size=n + 100))[100:]


def regions(draw, trials, **options):
    """Regions for samples whose true weights are all 1."""
    rng = np.random.default_rng(0)
    for _ in range(trials):
        X, noise = draw(rng)
        yield confidence_region(X, X @ np.ones(X.shape[1]) + noise, rng=rng, **options)


def covers(region):
    return region.contains(np.ones(len(region.coef)))


def sample(n=60, dim=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, dim))
    return X, X.sum(axis=1) + rng.standard_t(3, n)


def following_x(rng):
    X = rng.normal(size=(25, 3))
    return X, X[:, 0] ** 2 * rng.normal(size=25)


@pytest.mark.parametrize(
    ("draw", "options"),
    [
        (lambda rng: (rng.normal(size=(25, 3)), rng.standard_cauchy(25)), {}),
        (following_x, {}),
        # Here most sums tie, and only a random order among them is exact.
        (lambda rng: (np.ones((3, 1)), rng.choice([-0.1, 0.1], 3)), {"confidence": 0.8}),
        (
            lambda rng: (rng.normal(size=(20, 2)), np.repeat(rng.normal(size=7), 3)[:20]),
            {"confidence": 0.625, "block": 3},
        ),
    ],
)
def test_coverage_is_exact(draw, options):
    trials = 400 if "block" in options else 1500
    covered = sum(map(covers, regions(draw, trials, **options)))
    assert stats.binomtest(covered, trials, options.get("confidence", 0.95)).pvalue > 0.005


@pytest.mark.parametrize(("n", "block"), [(60, 1), (203, 7), (9000, 2)])
def test_membership_is_the_rank_of_the_plain_sum(monkeypatch, n, block):
    monkeypatch.setattr("binid.guarantees._confidence_region.draw_key", lambda *_: 5)
    X, y = sample(n)
    region = confidence_region(X, y, block=block)
    # The sum of the rows of an identity matrix is the signs themselves.
    count = -(-n // block)
    signs = Signs(100, 5).sums(np.eye(min(50, count - k), count, k) for k in range(0, count, 50))
    signs = np.repeat(signs, block, axis=1)[:, :n]
    whitened = np.linalg.qr(X).Q
    candidates = np.random.default_rng(1).uniform(region.low, region.high, (100, 3))
    sizes = [np.linalg.norm(signs * (y - X @ coef) @ whitened, axis=1) for coef in candidates]
    expected = [np.sum(size[1:] > size[0]) >= 5 for size in sizes]
    assert 10 < sum(expected) < 90
    assert region.contains(candidates).tolist() == expected


def boundary(region, directions):
    """The farthest member along each ray from the fit, which the region holds whole."""
    inside, outside = np.zeros((len(directions), 1)), np.full((len(directions), 1), 1e3)
    for _ in range(30):
        middle = (inside + outside) / 2
        member = region.contains(region.coef + middle * directions)[:, None]
        inside, outside = np.where(member, middle, inside), np.where(member, outside, middle)
    return region.coef + inside * directions


@pytest.mark.parametrize(("n", "dim"), [(15, 1), (14, 2), (25, 3), (400, 2)])
def test_every_member_is_in_the_box_and_under_the_risk(n, dim):
    X, y = sample(n, dim)
    X[:, 0] += 0.8 * X[:, -1]
    region = confidence_region(X, y, rng=0)
    members = boundary(region, np.random.default_rng(0).normal(size=(120, dim)))
    assert np.all((region.low <= members) & (members <= region.high))
    assert np.mean(((members - region.coef) @ X.T) ** 2, axis=1).max() <= region.excess_risk
    if dim == 1:
        np.testing.assert_allclose(
            [members.min(), members.max()], [*region.low, *region.high], 1e-4
        )


@pytest.mark.parametrize("n", [14, 40, 2000])
def test_box_and_risk_are_the_fifth_largest_extents(n):
    X, y = sample(n, 2)
    region = confidence_region(X, y, rng=0)
    ranking, angles = types.SimpleNamespace(**region._ranking), np.linspace(0, 2 * np.pi, 3000)
    rays = np.stack([np.cos(angles), np.sin(angles)])
    # The length at which |g − Qt| = |t| along each ray, for each draw.
    moved, scores = ranking.grams @ rays, ranking.scores[..., None]
    a, b, c = 1 - (moved**2).sum(axis=1), (moved * scores).sum(axis=1), (scores**2).sum(axis=1)
    lengths = ranking.unit * (np.sqrt(b**2 + a * c) - b) / a
    steps = lengths[:, None] * np.linalg.solve(ranking.factor, rays)
    fifth = [np.sort(reach.max(axis=-1), axis=0)[-5] for reach in (-steps, steps, lengths**2 / n)]
    ours = region.coef - region.low, region.high - region.coef, region.excess_risk
    np.testing.assert_allclose(np.hstack(ours), np.hstack(fifth), rtol=1e-3)


def test_gaussian_box_is_little_wider_than_the_f_ellipsoids():
    found = list(regions(lambda rng: (rng.normal(size=(1000, 8)), rng.normal(size=1000)), 100))
    width = 2 * np.sqrt(8 * stats.f.ppf(0.95, 8, 992) / 992)
    assert np.median([region.high - region.low for region in found]) < 1.1 * width
    assert sum(region.ok for region in found) >= 99


def test_seventy_rows_certify_the_manuals_example():
    found = regions(lambda rng: (rng.normal(size=(70, 8)), 0.1 * rng.normal(size=70)), 400)
    assert np.mean([region.excess_risk <= 0.01 for region in found]) >= 0.95


def coloured(pole, n):
    return lambda rng: (Lagged(autoregressive(rng, pole, n), 8), autoregressive(rng, pole, n))


def test_blocks_absorb_correlated_noise():
    found = list(regions(coloured(0.9, 2000), 1200))
    assert np.mean([region.ok and covers(region) for region in found]) >= 0.92


@pytest.mark.parametrize(("pole", "n"), [(0.9, 200), (0.99, 2000)])
def test_correlation_that_outlasts_a_block_is_unsteady(pole, n):
    found = list(regions(coloured(pole, n), 150))
    assert np.mean([region.ok and not covers(region) for region in found]) <= 0.07
    void = next(region for region in found if region.status == Status.UNSTEADY)
    assert "longer block" in void.reason
    assert np.isinf([*void.low, *void.high, void.excess_risk]).all()
    assert np.isfinite(void.coef).all()
    assert void.contains(np.full(8, 1e6))


def test_noise_that_is_shared_only_within_blocks_is_sound():
    def draw(rng):
        return 1 + rng.normal(size=(600, 2)), np.repeat(rng.normal(size=120), 5)

    assert np.mean([region.ok for region in regions(draw, 400, block=5)]) >= 0.95


def test_a_trend_under_correlated_noise_is_unsteady():
    def draw(rng):
        return np.vander(np.linspace(0, 1, 100), 2), autoregressive(rng, 0.7, 100)

    assert np.mean([region.ok and not covers(region) for region in regions(draw, 200)]) <= 0.05


def test_independent_noise_is_seldom_flagged():
    found = regions(lambda rng: (np.ones((100, 1)), rng.normal(size=100)), 1000)
    assert np.mean([region.ok for region in found]) >= 0.99


@pytest.mark.parametrize(("n", "dim"), [(50, 1), (100, 3), (1000, 2)])
def test_strongly_skewed_noise_is_a_misfit(n, dim):
    def draw(rng):
        X = np.c_[np.ones(n), rng.normal(size=(n, dim - 1))]
        return X, rng.lognormal(0, 2, n) - np.exp(2)

    found = list(regions(draw, 100))
    assert np.mean([region.ok and not covers(region) for region in found]) <= 0.05
    assert np.mean(["skewed" in region.reason for region in found]) >= 0.9


def test_a_long_tail_that_a_small_sample_understates_is_a_misfit():
    found = regions(lambda rng: (np.ones((100, 1)), rng.pareto(1.5, 100) - 2), 300)
    assert np.mean([region.ok and not covers(region) for region in found]) <= 0.05


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: (np.ones((150, 1)), rng.gamma(2, size=150) - 2),
        lambda rng: (rng.lognormal(size=(500, 2)), rng.standard_cauchy(500)),
        lambda rng: (np.ones((3000, 1)), rng.exponential(size=3000) - 1),
        lambda rng: (rng.normal(size=(200, 3)), rng.exponential(size=200) - 1),
    ],
)
def test_heavy_tails_and_skew_that_does_no_harm_pass(draw):
    assert np.mean([region.ok for region in regions(draw, 100)]) >= 0.95


@pytest.mark.parametrize(("n", "dim"), [(150_000, 8), (2000, 100)])
def test_threads_change_nothing(n, dim):
    one, two = (confidence_region(*sample(n, dim), rng=0, workers=count) for count in (1, 2))
    np.testing.assert_array_equal([two.coef, two.low, two.high], [one.coef, one.low, one.high])
    assert two.excess_risk == one.excess_risk < np.inf


def test_a_drift_that_only_the_intercept_feels_is_unsteady():
    def draw(rng):
        drift = 0.06 * autoregressive(rng, 0.99, 2000)[1000:]
        return rng.normal(size=(1000, 12)), drift + rng.normal(size=1000)

    found = regions(draw, 150, intercept=True)
    wrong = [region.ok and not region.contains(np.ones(12), intercept=0) for region in found]
    assert np.mean(wrong) <= 0.1


@pytest.mark.parametrize(
    ("taps", "delay", "intercept", "remedy"),
    [
        (2, 1, True, "lag 3: try more taps"),
        (2, 2, True, "shorter delay"),
        (3, 1, False, "intercept"),
    ],
)
def test_a_missing_column_is_a_misfit(taps, delay, intercept, remedy):
    rng = np.random.default_rng(0)
    u = 2 + autoregressive(rng, 0.5, 3000)
    y = Lagged(u, 3, delay=1) @ [1, 1, 1] + 3 + rng.normal(size=3000)
    region = confidence_region(Lagged(u, taps, delay=delay), y, intercept=intercept, rng=0)
    assert region.has(Status.MISFIT)
    assert remedy in region.reason
    assert confidence_region(Lagged(u, 3, delay=1), y, intercept=True, rng=0).ok


@pytest.mark.parametrize("offset", [1e4, 1e9])
def test_an_offset_hides_no_missing_column(offset):
    rng = np.random.default_rng(0)
    u, noise = offset + autoregressive(rng, 0.7, 500), rng.normal(size=500)
    assert "intercept" in confidence_region(u, 2 * u + offset + noise, rng=0).reason
    assert confidence_region(u, 2 * u + noise, rng=0).ok
    y = u + np.roll(u, 1) + np.roll(u, 2) + noise
    assert "more taps" in confidence_region(Lagged(u, 2), y, intercept=True, rng=0).reason
    assert confidence_region(Lagged(u, 3), y, intercept=True, rng=0).ok


def test_a_smooth_input_hides_no_missing_tap():
    rng = np.random.default_rng(0)
    for _ in range(10):
        u = signal.sosfilt(signal.butter(6, 0.05, output="sos"), rng.normal(size=2500))
        y = u[495:-5] + 1e-6 * rng.normal(size=2000)
        assert confidence_region(Lagged(u[500:], 5), y, rng=0).has(Status.MISFIT)
        assert confidence_region(Lagged(u[500:], 6), y, rng=0).ok


def test_several_inputs_equal_their_matrix_and_name_the_short_one():
    rng = np.random.default_rng(0)
    u = np.c_[autoregressive(rng, 0.5, 2000), autoregressive(rng, 0.5, 2000)]
    X = Lagged(u, (2, 3), delay=(4, 0))
    y = X @ np.ones(5) + rng.normal(size=2000)
    lagged = confidence_region(X, y, rng=0)
    built = confidence_region(np.asarray(X)[X.first :], y[X.first :], rng=0)
    assert lagged.ok
    np.testing.assert_allclose([lagged.low, lagged.high], [built.low, built.high])
    np.testing.assert_allclose(lagged.predict(X), X @ built.coef)
    assert "input 1 at lag 2" in confidence_region(Lagged(u, 2, delay=(4, 0)), y, rng=0).reason


def test_hair_dryers_own_residuals(data):
    u, y = np.loadtxt(data / "systems" / "hair_dryer.csv", delimiter=",", skiprows=1).T
    X, y = Lagged(u - u.mean(), 20), y - y.mean()
    region = confidence_region(X, y, rng=0)
    assert region.excess_risk < 0.01 * y.var()
    residuals = (y - region.predict(X))[X.first :]

    def draw(rng):
        return X, np.pad(np.roll(residuals, rng.integers(len(residuals))), (X.first, 0))

    assert np.mean([found.ok and covers(found) for found in regions(draw, 600)]) >= 0.92


def test_speech_through_a_line_echo(data):
    u = wavfile.read(data / "systems" / "speech_8k.wav")[1][:24_000] / 32768
    path = pd.read_csv(data / "systems" / "g168_echo_paths.csv").query("model == 'D2'")
    taps = (path["coefficient"] * path["gain"]).to_numpy()
    y = signal.lfilter(taps, 1, u) + 1e-3 * np.random.default_rng(0).normal(size=len(u))
    region = confidence_region(Lagged(u, len(taps)), y, rng=0)
    assert region.ok
    assert np.all((region.low < taps) & (taps < region.high))
    assert region.excess_risk < 0.1 * 1e-3**2
    assert confidence_region(Lagged(u, len(taps) // 2), y, rng=0).has(Status.MISFIT)


def test_intercept_equals_a_column_of_ones():
    X, y = sample()
    region = confidence_region(X + 3, y, intercept=True, rng=0)
    column = confidence_region(np.c_[X + 3, np.ones(60)], y, rng=0)
    assert region.ok
    assert column.ok
    np.testing.assert_allclose([*region.low, region.intercept_low], column.low)
    np.testing.assert_allclose([*region.high, region.intercept_high], column.high)
    candidates = column.coef + np.linspace(0, 0.1, 20)[:, None]
    expected = column.contains(candidates).tolist()
    assert 0 < sum(expected) < 20
    assert region.contains(candidates).tolist() == expected
    assert region.contains(candidates[:, :3], intercept=candidates[:, 3]).tolist() == expected
    with pytest.raises(ValueError, match="intercept last"):
        region.contains(region.coef)
    with pytest.raises(ValueError, match="none was fitted"):
        column.contains(column.coef, intercept=1)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-150, 1e100), (1e160, 1), (1, 1e-150)])
def test_units_do_not_matter(x_unit, y_unit):
    X, y = sample()
    plain, scaled = confidence_region(X, y, rng=0), confidence_region(X * x_unit, y * y_unit, rng=0)
    ends = np.array([scaled.low, scaled.high]) * x_unit / y_unit
    np.testing.assert_allclose(ends, [plain.low, plain.high])
    assert scaled.excess_risk / y_unit**2 == pytest.approx(plain.excess_risk)
    assert scaled.ok


def test_offsets_and_ill_conditioning_change_nothing():
    X, y = sample(500)
    plain = confidence_region(X, y, intercept=True, rng=0)
    for moved in (X + 1e7, y), (X, y + 1e9), (X @ np.vander([1, 1.001, 1.002]), y):
        region = confidence_region(*moved, intercept=True, rng=0)
        assert region.ok
        assert region.excess_risk == pytest.approx(plain.excess_risk, rel=1e-3)
        np.testing.assert_allclose(region.coef, minimize_risk(*moved, intercept=True).coef, 1e-5)


@pytest.mark.parametrize("truth", [[0, 0, 0], [0.1, -3, 1e3]])
def test_noiseless_data_give_a_point(truth):
    X = sample(300)[0] + 5
    for seed in range(40):
        region = confidence_region(X, X @ truth, rng=seed)
        assert region.ok
        assert region.contains([truth, np.add(truth, 1e-9)]).tolist() == [True, False]
        np.testing.assert_allclose([region.low, region.high], [truth, truth], atol=1e-10)


def test_a_noiseless_polynomial_is_a_member():
    def draw(rng):
        return np.vander(np.linspace(0, 1, 1000) + rng.random(), 7), 0

    assert all(region.ok and covers(region) for region in regions(draw, 30))


@pytest.mark.parametrize(("n", "block"), [(1, 1), (3, 1), (7, 1), (60, 20), (60, 60)])
def test_an_unbounded_region_is_flagged(n, block):
    region = confidence_region(*sample(n), block=block, rng=0)
    assert region.has(Status.UNFINISHED)
    assert "unbounded" in region.reason
    assert np.isinf([*region.low, *region.high, region.excess_risk]).all()


def test_only_weights_that_x_leaves_free_are_unbounded():
    X, y = sample()
    full = confidence_region(X, y, rng=0)
    short = confidence_region(np.c_[X, X[:, 2], np.zeros(60)], y, rng=0)
    assert short.status == Status.NOT_UNIQUE
    np.testing.assert_allclose(short.high, [*full.high[:2], np.inf, np.inf, np.inf])
    assert short.excess_risk == pytest.approx(full.excess_risk)
    assert short.contains(short.coef + np.array([0, 0, 50, -50, 7]))


def test_masked_rows_are_left_out():
    u, y = np.random.default_rng(0).normal(size=(2, 300))
    X, gaps = Lagged(u, 3), np.arange(300) % 7 < 2
    masked = confidence_region(X, np.ma.masked_invalid(np.where(gaps, np.nan, y)), rng=0)
    cut = confidence_region(np.asarray(X)[~gaps], y[~gaps], rng=0)
    np.testing.assert_allclose([masked.low, masked.high], [cut.low, cut.high])


def test_it_pickles_and_makes_a_table():
    region = pickle.loads(pickle.dumps(confidence_region(*sample(), rng=0)))
    assert region.contains([region.coef, region.high]).tolist() == [True, False]
    assert pd.DataFrame(region.to_dict())["high"].tolist() == region.high.tolist()
    assert np.isnan(region.stderr).all()


@pytest.mark.parametrize("block", [None, 1])
def test_memory_is_far_below_rows_times_draws(block):
    X, y = sample(100_000, 8)
    confidence_region(X[:50], y[:50])
    tracemalloc.start()
    confidence_region(X, y, block=block)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": Lagged(np.ones(9), 1, output=np.ones(9), poles=1)}, "no poles"),
        ({"confidence": 0.9999}, "multiple of 0.001"),
        ({"confidence": 0.6827}, "multiple of 0.001"),
        ({"confidence": 1}, "confidence must be"),
        ({"block": 0}, "block must be"),
        ({"block": 10}, "at most the number of rows"),
        ({"X": np.zeros(9)}, "X must have an entry"),
        ({"X": [*range(8), np.inf]}, "X must be finite; got inf at index 8"),
        ({"y": [np.nan, *range(8)]}, "y must be finite.*index 0"),
        ({"X": pd.Series(range(9)), "y": pd.Series(range(9))[::-1]}, "pandas index"),
        ({"X": np.broadcast_to(1.0, (9, 10**6))}, "fit fewer weights"),
    ],
)
def test_errors_name_the_cause(change, message):
    with pytest.raises(ValueError, match=message):
        confidence_region(**{"X": np.arange(9), "y": np.ones(9)} | change)
