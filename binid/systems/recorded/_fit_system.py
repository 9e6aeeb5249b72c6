"""A dynamic system from a record of its input and of whatever was seen of its output."""

import dataclasses
import reprlib
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import (
    as_count,
    as_flag,
    as_float,
    as_real_within,
    or_masked,
    require,
    require_same_index,
)
from binid._core.status import Status
from binid._core.types import FloatArray, RealArray
from binid._core.workers import Workers, as_workers
from binid._stats.censored import TWO_SIDED, Seen
from binid._stats.links import as_link
from binid.linear._inputs import column_names
from binid.linear._lagged import as_gapped_signal
from binid.systems._system_estimate import SystemEstimate
from binid.systems.recorded import _verdicts as verdicts
from binid.systems.recorded._between import Between
from binid.systems.recorded._course import Request, fit_record, fit_record_smoothly
from binid.systems.recorded._record import Record, as_samples
from binid.systems.recorded._search import Choices
from binid.systems.recorded._system_report import void
from binid.systems.recorded._verdicts import MOST_WEIGHTS, Verdict, all_agree

Choice: TypeAlias = int | range

# Beyond these, the weights of A and of a curve have too few digits to be told apart.
_MOST_POLES, _MOST_BENDS = 32, 32
_MOST_CHOICES = 10**5


def _as_choices(name: str, value: Any, minimum: int) -> Sequence[int]:
    if not isinstance(value, range):
        return [as_count(name, value, minimum)]
    if not value or min(value[0], value[-1]) < minimum or value[_MOST_CHOICES:]:
        raise ValueError(
            f"{name} must be a range of 1 to {_MOST_CHOICES} numbers from {minimum} on; got {value}"
        )
    return value


def _per_input(name: str, value: Any, minimum: int, inputs: int) -> list[Sequence[int]]:
    listed = isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim)
    if listed and len(value) != inputs:
        raise ValueError(
            f"{name} must be a number, a range, or a tuple with an entry for each of the {inputs} "
            f"columns of u; got {reprlib.repr(value)}"
        )
    return [_as_choices(name, entry, minimum) for entry in (value if listed else [value] * inputs)]


def _at_most(name: str, value: int, limit: int) -> int:
    if value > limit:
        raise ValueError(f"{name} must come to at most {limit}; got {value}")
    return value


def _as_seen(
    link: int, seen: Between | ArrayLike, samples: int, threads: int
) -> tuple[Seen, FloatArray]:
    if isinstance(seen, Between):
        if len(seen) != samples:
            raise ValueError(f"seen must have as many samples as u, {samples}; got {len(seen)}")
        return as_samples(link, seen.low, seen.high, threads)
    given, mask = as_gapped_signal("seen", seen, samples)
    if given.dtype == bool:
        raise TypeError("seen must not be bare bits; pass Between.from_bits(threshold, bits)")
    levels, sides = given.astype(float), np.full(samples, TWO_SIDED, "i1")
    if mask is not None:
        levels[mask] = sides[mask] = 0
    require("seen", levels, np.isfinite(levels), or_masked("finite", levels))
    return Seen(link, sides, np.zeros(samples)), levels


def _count_levels(seen: Seen, levels: FloatArray, intercept: bool, enough: int) -> int:
    """The distinct ends, counted up to `enough`. 0 counts only beside an intercept."""
    for stop in 16 * enough, len(levels):
        used = seen.sides[:stop].nonzero()[0]
        ends = levels[used]
        if seen.half_widths is not None:
            ends = np.concatenate([ends - seen.half_widths[used], ends + seen.half_widths[used]])
        ends = np.sort(ends if intercept else ends[ends != 0])
        # The centre and the width of an interval give its ends back to rounding.
        count = min(len(ends), 1) + np.count_nonzero(ends[1:] - ends[:-1] > 1e-14 * abs(ends[1:]))
        if count >= enough:
            break
    return int(count)


def _unidentified(levels: int, request: Request, scale: float | None) -> Verdict | None:
    if request.output_curve and levels < 1 + request.intercept + request.output_curve:
        return {
            Status.UNIDENTIFIED: f"{levels} distinct thresholds cannot identify "
            f"output_curve={request.output_curve}: vary them more, or lower it"
        }
    if scale is None and levels < 1 + request.intercept:
        return {
            Status.UNIDENTIFIED: "one threshold or a constant output, at zero or beside an "
            "intercept, does not identify the scale: pass scale=, or vary the threshold"
        }
    return None


def _require_values(signals: RealArray, count: int) -> None:
    for signal in signals.T if count else ():
        if (values := len(np.unique(signal))) < count + 2:
            raise ValueError(
                f"u must take at least {count + 2} values to tell input_curve={count}; got {values}"
            )


def _as_inputs(u: ArrayLike) -> RealArray:
    signals = as_real_within("u", u)
    if signals.ndim not in (1, 2) or not signals.size:
        raise ValueError(f"u must be a non-empty (n,) or (n, inputs) array; got {signals.shape}")
    return signals.reshape(len(signals), -1)


def fit_system(
    u: ArrayLike,
    seen: Between | ArrayLike,
    taps: Choice | Sequence[Choice],
    *,
    poles: Choice = 0,
    delay: Choice | Sequence[Choice] = 0,
    intercept: bool = False,
    model: Literal["normal", "logistic", "gumbel"] = "normal",
    scale: float | None = None,
    smooth: bool = False,
    input_curve: int = 0,
    output_curve: int = 0,
    workers: Workers = 1,
    progress: bool = False,
) -> SystemEstimate:
    """The likeliest stable system with signal = g(B/A · f(u)) + intercept + scale · noise.

    The state at the start of the record is fitted too. The fit is then tested against the record:
    `MISFIT` keeps the weights, and `.reason` says what the model lacks.

    Parameters
    ----------
    u
        The input, (n,) or (n, inputs).
    seen
        A `Between`, for bits, codes or clipped samples; or the analog output, which may be masked.
        A threshold beyond the others by 10,000 times their range is drawn in to that distance, and
        such an end of an interval counts as open.
    taps, poles, delay
        As in `Lagged`: a number, or a `range` to choose from by Schwarz's criterion. `taps` and
        `delay` may be tuples with one of these for each input. The inputs share the poles. The
        errors are the chosen model's, as if it had been known. At most 2,048 taps and 32 poles.
    intercept
        Whether to fit a constant as well. Most real records need one.
    model
        The distribution of the noise.
    scale
        The noise's scale; for normal noise, its standard deviation. None estimates it.
    smooth
        Whether to take the taps as decaying and correlated, to a degree that the data choose. It
        serves many taps on few samples, without poles, ranges or curves, and gives no errors.
    input_curve, output_curve
        The number of free parameters of f (Hammerstein) and of g (Wiener). With 0 they are the
        identity; 4 suit a smooth saturation, and 6 a hard one. Curves have no error bars.
    workers
        Threads or an executor among which the choices of `taps` and `delay` are shared out. Threads
        also share the samples of a long record. Choices on under a few thousand samples gain only
        from processes, and `smooth` hardly at all. The result does not depend on it.
    progress
        Whether to show a bar over those choices.

    Examples
    --------
    >>> import scipy.signal
    >>> rng = np.random.default_rng(0)
    >>> u, dither = rng.normal(size=20_000), rng.uniform(-3, 3, 20_000)
    >>> y = scipy.signal.lfilter([0, 0.5], [1, -0.8], u) + rng.normal(0, 0.1, 20_000)
    >>> seen = binid.Between.from_bits(dither, y <= dither)
    >>> binid.fit_system(u, seen, 1, poles=1, delay=1).coef.round(1)
    array([0.5, 0.8])
    """
    signals, link = _as_inputs(u), as_link(model)
    samples, inputs = signals.shape
    choices = Choices(
        _per_input("taps", taps, 1, inputs),
        _per_input("delay", delay, 0, inputs),
        _as_choices("poles", poles, 0),
    )
    request = Request(
        choices=choices,
        intercept=as_flag("intercept", intercept),
        input_curve=_at_most("input_curve", as_count("input_curve", input_curve), _MOST_BENDS),
        output_curve=_at_most("output_curve", as_count("output_curve", output_curve), _MOST_BENDS),
        workers=as_workers(workers),
        progress=as_flag("progress", progress),
    )
    scale = None if scale is None else as_float("scale", scale, 0)
    largest = choices.largest
    _at_most("taps", sum(largest.taps), MOST_WEIGHTS)
    _at_most("poles", largest.poles, _MOST_POLES)
    lags = max(len(t) * len(d) for t, d in zip(choices.taps, choices.delays, strict=True))
    _at_most("the choices of taps and delay", lags, _MOST_CHOICES)
    curved = request.input_curve or request.output_curve
    if as_flag("smooth", smooth) and (largest.poles or curved or lags > 1):
        raise ValueError(
            "smooth must be False with poles, curves or ranges; it takes the place of poles, and "
            "needs no choice of taps or delay: give plenty of taps"
        )
    # Every choice is judged on the same samples: those whose inputs all lie in the record.
    first = largest.first
    if first >= samples:
        raise ValueError(f"u must be longer than taps + delay − 1 = {first}; got {samples} samples")
    first = 0 if smooth else first
    _require_values(signals, request.input_curve)
    require_same_index(u=u, seen=getattr(seen, "_labelled", seen))
    threads = request.workers if isinstance(request.workers, int) else 1
    with np.errstate(all="ignore"):
        answers, levels = _as_seen(link.code, seen, samples, threads)
        answers.sides[:first] = 0
        n = int(np.count_nonzero(answers.sides))
        distinct = _count_levels(answers, levels, request.intercept, 2 + request.output_curve)
        verdict: Verdict | None
        if all_agree(answers.sides):
            verdict = verdicts.STUCK if n else verdicts.NO_ANSWERS
        elif not (verdict := _unidentified(distinct, request, scale)):
            record = Record.standardised(
                signals, answers, levels, first, request.intercept, scale, threads
            )
            if (record.precision or 0) > verdicts.MOST_PRECISION:
                verdict = verdicts.DROWNED
            elif smooth:
                fit = fit_record_smoothly(record, largest, link.deviation)
            else:
                fit = fit_record(record, request, distinct > request.intercept)
    if verdict:
        return void(largest, request.intercept, n, verdict)
    return dataclasses.replace(fit, _names=names) if (names := column_names(u)) else fit
