"""Each picture shows the numbers of its result."""

import dataclasses

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import signal, stats

import binid
import binid.guarantees
from binid import plot

GRID = np.linspace(0, 2, 32)


@pytest.fixture(autouse=True)
def no_screen():
    plt.switch_backend("Agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def robbins_monro(values, steps=300, record=True):
    channels = len(values) if np.ndim(values) else None
    estimator = binid.RobbinsMonro(0.0, gain=3, channels=channels, record=record)
    return estimator.run(binid.SimulatedSensor(values, stats.norm(), rng=0), steps)


def with_history(estimate, **arrays):
    return dataclasses.replace(estimate, history=dataclasses.replace(estimate.history, **arrays))


def band_at(ax, step):
    vertices = np.concatenate([path.vertices for path in ax.collections[0].get_paths()])
    heights = vertices[vertices[:, 0] == step, 1]
    return heights.min(), heights.max()


def bars(ax):
    """The (level, length) of the thresholds not chosen, and of the chosen one."""
    return [
        np.array([(p.vertices[:4, 1].mean(), p.vertices[:, 0].max()) for p in group.get_paths()])
        for group in ax.collections
    ]


def error_bars(ax):
    """The points, and the (low, high) of each bar that is drawn."""
    points, _, (lines,) = ax.containers[0]
    return points.get_xydata(), np.array([s[:, 1] for s in lines.get_segments() if len(s)])


def test_trajectory_shows_a_channel_inside_its_interval():
    sensor = binid.SimulatedSensor([0.0, 2.0], stats.norm(), rng=0)
    estimate = binid.SelfTuning((-5, 5), channels=2, record=5, rng=0).run(sensor, 1000)
    _, given = plt.subplots()
    assert plot.trajectory(estimate, channel=1, truth=2.0, ax=given) is given
    np.testing.assert_equal(given.lines[0].get_xdata(), np.arange(5, 1001, 5))
    np.testing.assert_equal(given.lines[0].get_ydata(), estimate.history.values[:, 1])
    assert band_at(given, 1000) == (estimate.low[1], estimate.high[1])
    assert given.lines[1].get_ydata() == [2.0, 2.0]


def test_infinite_end_runs_off_the_axes_without_stretching_them():
    estimate = robbins_monro(1.0)
    ax = plot.trajectory(with_history(estimate, low=estimate.history.values - 1))
    bottom, top = ax.get_ylim()
    assert -3 < bottom < band_at(ax, 300)[0] < top < 3 < band_at(ax, 300)[1]


def test_no_band_where_nothing_is_proven():
    assert not plot.trajectory(robbins_monro(1.0)).collections


def test_long_history_is_thinned_but_keeps_both_ends():
    estimate = robbins_monro(1.0, 300_000)
    steps, values = plot.trajectory(estimate).lines[0].get_data()
    assert (steps[0], steps[1], steps[-1]) == (1, 2, 300_000)
    assert len(steps) <= 4000
    np.testing.assert_equal(values, estimate.history.values[steps - 1])


@pytest.mark.parametrize("truth", [None, np.linspace(0, 1, 20)])
def test_ensemble_shows_mean_and_deviation_of_the_live_channels(truth):
    estimate = robbins_monro(np.linspace(0, 1, 20))
    values = np.where(np.arange(20) == 7, np.nan, estimate.history.values)
    ax = plot.ensemble(with_history(estimate, values=values), truth=truth)
    shown = np.delete(values if truth is None else values - truth, 7, axis=1)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), shown.mean(axis=1))
    np.testing.assert_equal(ax.lines[1].get_ydata(), shown[:, 0])
    expected = shown[-1].mean() + np.array([-1, 1]) * shown[-1].std()
    np.testing.assert_allclose(band_at(ax, 300), expected)


@pytest.mark.parametrize("channel", [None, 1])
def test_elimination_halves_the_bars_each_round(channel):
    values, channels = (1.0, None) if channel is None else ([0.3, 1.0], 2)
    grid = np.random.default_rng(0).permutation(GRID)
    search = binid.MedianElimination(grid, epsilon=0.5, delta=0.5, channels=channels)
    selection = search.run(binid.SimulatedSensor(values, stats.norm(0, 0.2), rng=0))
    others, chosen = bars(plot.elimination(selection, channel=channel))
    ends = np.cumsum(search.plan.repetitions)
    np.testing.assert_equal(np.unique(others[:, 1], return_counts=True), (ends, [16, 8, 4, 2, 1]))
    np.testing.assert_allclose(chosen, [[np.ravel(selection.threshold)[-1], ends[-1]]])
    np.testing.assert_allclose(np.sort([*others[:, 0], chosen[0, 0]]), GRID, atol=1e-12)


@pytest.mark.parametrize("model", ["normal", "logistic", "isotonic"])
def test_curve_shows_the_fit_over_exact_intervals(model):
    levels = np.linspace(-2, 2, 9)
    ones = np.random.default_rng(0).binomial(30, stats.norm.cdf(levels[:, np.newaxis], [0, 0.5]))
    fit = binid.fit_curve(levels, ones, 30, model=model)
    ax = plot.curve(fit, channel=1, confidence=0.9)
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, fit.probability(x)[:, 1])
    points, ends = error_bars(ax)
    np.testing.assert_allclose(points, np.column_stack([levels, ones[:, 1] / 30]))
    expected = [stats.binomtest(k, 30).proportion_ci(0.9) for k in ones[:, 1]]
    np.testing.assert_allclose(ends, expected, atol=1e-9)


def test_curve_pools_a_log_of_single_trials():
    levels, noise = np.random.default_rng(0).normal(size=(2, 1000))
    points, _ = error_bars(plot.curve(binid.fit_curve(levels, noise <= levels), bins=10))
    order = np.argsort(levels).reshape(10, 100)
    expected = [levels[order].mean(axis=1), (noise <= levels)[order].mean(axis=1)]
    np.testing.assert_allclose(points.T, expected)


def test_curve_of_a_dead_channel_shows_only_its_data():
    ax = plot.curve(binid.fit_curve([0, 1, 2], [0, 0, 0], 10))
    assert np.isnan(ax.lines[0].get_ydata()[1:-1]).all()
    np.testing.assert_equal(error_bars(ax)[0], [[0, 0], [1, 0], [2, 0]])


def test_taps_show_intervals_and_mark_a_weight_without_one():
    rng = np.random.default_rng(0)
    X, (thresholds, noise) = rng.normal(size=(500, 3)) * [1, 0, 1], rng.normal(size=(2, 500))
    fit = binid.fit_binary(X, thresholds, X @ [1, 0, -0.5] + noise <= thresholds)
    ax = plot.taps(fit, truth=[1, 0, -0.5])
    points, ends = error_bars(ax)
    np.testing.assert_equal(points[:, 1], fit.coef)
    np.testing.assert_allclose(ends.T, stats.norm.interval(0.95, fit.coef[::2], fit.stderr[::2]))
    assert [segment[0, 0] for segment in ax.collections[-1].get_segments()] == [1]


def test_taps_without_standard_errors_have_no_bars():
    points, ends = error_bars(plot.taps(binid.NLMS(3, coef=[1, 2, 3])))
    assert (points[:, 1].tolist(), len(ends)) == ([1, 2, 3], 0)


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot.trajectory(robbins_monro(1.0, record=False)), ValueError, "record=True"),
        (lambda: plot.trajectory(robbins_monro([1, 2])), ValueError, "which of the 2 channels"),
        (lambda: plot.trajectory(robbins_monro([1, 2]), channel=2), ValueError, "one of the 2"),
        (lambda: plot.trajectory(binid.RobbinsMonro(0.0)), TypeError, "binid.Estimate"),
        (lambda: plot.ensemble(robbins_monro(1.0)), ValueError, "channels="),
        (lambda: plot.ensemble(robbins_monro([1, 2]), truth=[1, 2, 3]), ValueError, "truth"),
        (lambda: plot.curve(robbins_monro(1.0)), TypeError, "binid.CurveFit"),
        (lambda: plot.taps(np.ones(3)), TypeError, r"\.coef"),
        (lambda: plot.taps(binid.NLMS(3), truth=[1, 2]), ValueError, r"shape \(3,\)"),
        (
            lambda: plot.elimination(binid.OrderedSearch(GRID, epsilon=0.1, delta=0.1).result()),
            ValueError,
            "MedianElimination",
        ),
    ],
)
def test_refusal_names_its_cause_and_opens_no_figure(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
    assert not plt.get_fignums()


def test_failed_channels_are_named_or_left_out():
    sensor = binid.SimulatedSensor([0.0, 0.0, 99.0], stats.norm(), rng=0)
    estimate = binid.estimate(sensor, (-5, 5), n=300, record=True, rng=0)
    assert plot.trajectory(estimate, channel=2).lines[0].get_label() == "estimate (STUCK)"
    mean = plot.ensemble(estimate).lines[0]
    assert mean.get_label().endswith("(without 1 failed)")
    np.testing.assert_allclose(mean.get_ydata(), estimate.history.values[:, :2].mean(axis=1))


def test_a_truth_that_moves_is_drawn_as_a_line():
    truth = np.linspace(0, 1, 300)
    line = plot.trajectory(robbins_monro(0.5), truth=truth).lines[1]
    np.testing.assert_equal(line.get_ydata(), truth)


def test_channels_with_a_shape_are_picked_by_a_tuple():
    values = np.arange(6.0).reshape(2, 3) / 4
    sensor = binid.SimulatedSensor(values, stats.norm(), channels=(2, 3), rng=0)
    found = binid.RobbinsMonro(0.0, channels=(2, 3), record=True).run(sensor, 50)
    drawn = plot.trajectory(found, channel=(1, 0)).lines[0].get_ydata()
    np.testing.assert_array_equal(drawn, found.history.values[:, 1, 0])
    errors = plot.ensemble(found, truth=values).lines[0].get_ydata()
    np.testing.assert_allclose(errors, np.mean(found.history.values - values, axis=(1, 2)))
    search = binid.MedianElimination(GRID, epsilon=0.9, delta=0.5, channels=(2, 3)).run(sensor)
    chosen = bars(plot.elimination(search, channel=(1, 0)))[1]
    assert chosen[0, 0] == pytest.approx(search.threshold[1, 0])
    with pytest.raises(ValueError, match="2 × 3 channels; got 1"):
        plot.trajectory(found, channel=1)


def test_bode_shows_the_response_and_the_spread_of_its_weights():
    rng = np.random.default_rng(0)
    u, y = rng.normal(size=(2, 200))
    X = binid.Lagged(np.c_[u, u**3], (2, 1), delay=(1, 3), output=y, poles=2)
    fit = dataclasses.replace(
        binid.minimize_risk(X, y),
        coef=np.array([1.0, 0.5, -2.0, 1.2, -0.6]),
        cov=1e-5 * np.cov(rng.normal(size=(5, 9))),
    )
    gain, phase = plot.bode(fit, fs=10)
    frequency = gain.lines[0].get_xdata()[700]

    def response(coef):
        b, a = X.to_ba(coef)
        return signal.freqz(b[0], a, [frequency], fs=10)[1][0]

    drawn = np.array([response(coef) for coef in rng.multivariate_normal(fit.coef, fit.cov, 2000)])
    for ax, of in (gain, lambda g: 20 * np.log10(abs(g))), (phase, lambda g: np.angle(g, deg=True)):
        assert len(ax.lines) == 2
        assert ax.lines[0].get_ydata()[700] == pytest.approx(of(response(fit.coef)))
        assert np.ptp(band_at(ax, frequency)) == pytest.approx(3.92 * of(drawn).std(), rel=0.06)
    assert not plot.bode(binid.minimize_risk(X, y))[0].collections


@pytest.mark.parametrize("shape", [(24,), (4, 6), (2, 2, 6)])
def test_scan_shows_every_channel_and_counts_the_flags(shape):
    edges = np.linspace(0.8, 1.2, 24).reshape(shape)
    ones = np.rint(50 * stats.norm.cdf(np.subtract.outer(GRID, edges), 0, 0.2))
    ones.reshape(len(GRID), -1)[:, 5] = 0
    fit = binid.fit_curve(GRID, ones, 50)
    axes = plot.scan(fit)
    (shown,) = axes["location"].images or axes["location"].collections
    np.testing.assert_array_equal(shown.get_array().filled(np.nan).ravel(), fit.location.ravel())
    counts = axes["status counts"]
    assert [bar.get_width() for bar in counts.patches] == pytest.approx([23, 1])
    assert [text.get_text() for text in counts.get_yticklabels()] == ["OK", "STUCK"]
    with pytest.raises(ValueError, match="several channels"):
        plot.scan(binid.fit_curve(GRID, GRID > 1))


def test_taps_draws_the_box_of_a_confidence_region():
    rng = np.random.default_rng(0)
    region = binid.guarantees.confidence_region(
        rng.normal(size=(60, 3)), rng.normal(size=60), rng=0
    )
    drawn = np.array(plot.taps(region).collections[0].get_segments())[..., 1]
    np.testing.assert_allclose(drawn, np.c_[region.low, region.high])


def test_a_curve_in_log_dose_has_a_logarithmic_axis_and_no_control():
    ax = plot.curve(binid.fit_curve([0, 1, 2, 4, 8], [0, 2, 9, 16, 19], 20, log=True))
    assert ax.get_xscale() == "log"
    np.testing.assert_allclose(
        ax.lines[1].get_xydata(), np.c_[[1, 2, 4, 8], [0.1, 0.45, 0.8, 0.95]]
    )


def test_a_curve_in_log_dose_pools_by_geometric_means_and_has_plain_ticks():
    ax = plot.curve(binid.fit_curve([1, 4, 9, 25], [2, 9, 16, 19], 20, log=True), bins=2)
    np.testing.assert_allclose(error_bars(ax)[0][:, 0], [2, 15])
    assert {"1", "2", "5", "10", "20"} <= {text.get_text() for text in ax.get_xticklabels()}


def test_curves_of_a_long_table_are_named_by_their_labels():
    fit = binid.fit_curve([1, 2, 3] * 2, [2, 9, 18, 1, 5, 15], 20, by=["May"] * 3 + ["June"] * 3)
    ax = plot.curve(fit, channel=1, ax=plot.curve(fit.channel(0)))
    assert ax.get_legend_handles_labels()[1] == ["June", "May"]
    with pytest.raises(TypeError, match="channel"):
        plot.curve(fit, channel="May")


def test_a_single_trial_has_no_bar():
    points, ends = error_bars(plot.curve(binid.fit_curve([1, 2, 2, 3, 4], [0, 1, 0, 0, 1])))
    assert len(points) == 4
    np.testing.assert_allclose(ends, [stats.binomtest(1, 2).proportion_ci()])
