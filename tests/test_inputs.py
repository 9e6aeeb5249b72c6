"""Every public callable takes arrays as users hold them, and names a bad argument.

`CALLS` has one good call of each. The tests change one argument at a time.
"""

import contextlib
import copy
import dataclasses
import inspect
import itertools
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import binid
import binid.guarantees
from binid._core.results import Frozen
from binid._core.state import Resumable

RNG = np.random.default_rng(0)
NOISE = scipy.stats.norm(0, 2)


def whole(*shape):
    return RNG.integers(0, 9, shape).astype(float)


def floats(*values):
    return np.array(values, float)


# Every array is exact in float32, and whole where it can be, so each form holds the same numbers.
U, X, COEF = whole(240), whole(240, 3), floats(1, 2, 0)
Y, THRESHOLD = X @ COEF + whole(240), X @ COEF + whole(240)
BITS, GRID, ONES = (Y <= THRESHOLD) * 1.0, floats(0, 1, 2, 3, 4), floats(2, 9, 21, 30, 38)
COUNTS = np.stack([ONES, ONES + 1, ONES - 2], axis=1)
VALUES, FRACTIONS, FLAGS = floats(1, 2, 3), floats(0.5, 0.25, 0.75), floats(0, 1, 0)
SENSOR = binid.SimulatedSensor(VALUES, NOISE, rng=0)
BOUNDS = floats(0, 0, 1), floats(7, 8, 9)
DATA = {"X": X, "y": Y}
TUNING = {
    "bounds": BOUNDS,
    "quantile": FRACTIONS,
    "confidence": FRACTIONS,
    "tolerance": VALUES,
    "resolution": floats(1, 1, 2),
    "floor": FRACTIONS / 8,
    "lapse": FRACTIONS / 8,
    "channels": 3,
    "inverted": FLAGS,
    "rng": 0,
}
SEARCH = {"thresholds": GRID, "epsilon": FRACTIONS, "delta": FRACTIONS, "channels": 3}
TARGET = {"epsilon": VALUES, "rho": VALUES + 3, "deficiency": floats(0, 1, 1)}
SIZES = floats(2**18, 2**19, 2**20)


class Call:
    """Good arguments. `accepts` lists, by argument, the bad values that have a meaning there."""

    def __init__(self, accepts=None, /, **arguments):
        self.accepts, self.arguments = accepts or {}, arguments


def draw_rows(n, rng):
    return rng.normal(size=(n, 1)), rng.normal(size=n)


CALLS = {
    "get_include": Call(),
    "instruction_set": Call(),
    "instruction_sets": Call(),
    "use_instruction_set": Call(name=binid.instruction_set()),
    "SimulatedSensor": Call(
        {"value": ["longer"]},
        value=whole(40, 3),
        noise=NOISE,
        scale=VALUES,
        rng=0,
    ),
    "SimulatedSensor.__call__": Call(threshold=VALUES),
    "SimulatedSensor.sample": Call(threshold=VALUES, count=9),
    "RecordedSensor": Call({"signal": ["longer", "4-D"]}, signal=X[:30]),
    "RecordedSensor.__call__": Call(threshold=VALUES),
    "RecordedSensor.sample": Call(threshold=VALUES, count=9),
    "PeriodicSensor": Call({"u": ["longer"]}, rig=lambda u, level: u <= level, u=VALUES),
    "PeriodicSensor.__call__": Call(threshold=VALUES[::-1]),
    "periodic_input": Call(taps=4),
    "RobbinsMonro": Call(
        start=VALUES,
        gain=VALUES,
        power=floats(1, 0, 1),
        bounds=BOUNDS,
        quantile=FRACTIONS,
        channels=3,
        inverted=FLAGS,
    ),
    "RobbinsMonro.tell": Call(bit=FLAGS, threshold=VALUES, step=VALUES, quantile=FRACTIONS),
    "RobbinsMonro.run": Call(sensor=SENSOR, n=240, step=X, quantile=(U + 1) / 16),
    "SelfTuning": Call(**TUNING),
    "SelfTuning.tell": Call(bit=FLAGS, threshold=VALUES),
    "SelfTuning.run": Call(sensor=SENSOR, n=50),
    "Tracker": Call(bounds=BOUNDS, channels=3, inverted=FLAGS, rng=0),
    "Tracker.tell": Call(bit=FLAGS, threshold=VALUES),
    "Tracker.run": Call(sensor=SENSOR, n=50),
    "estimate": Call(sensor=SENSOR, n=50, record=True, **TUNING),
    "MedianElimination": Call({"thresholds": ["longer"]}, inverted=FLAGS, **SEARCH),
    "MedianElimination.tell": Call({"bits": ["longer"]}, bits=whole(4, 3) % 2),
    "MedianElimination.run": Call(sensor=SENSOR),
    "OrderedSearch": Call({"thresholds": ["longer"]}, inverted=FLAGS, **SEARCH),
    "OrderedSearch.tell": Call(bits=FLAGS),
    "OrderedSearch.run": Call(sensor=SENSOR),
    "fixed_threshold": Call(
        {"ones": ["longer"]},
        threshold=VALUES,
        ones=COUNTS,
        trials=VALUES + 40,
        noise=NOISE,
        confidence=FRACTIONS,
    ),
    "cramer_rao": Call(
        {"value": ["longer"]}, threshold=VALUES, value=X, trials=VALUES, noise=NOISE
    ),
    "fit_curve": Call(
        thresholds=GRID, ones=COUNTS, trials=GRID + 40, floor=FRACTIONS / 64, lapse=FRACTIONS / 64
    ),
    "CurveFit.quantile": Call(q=FRACTIONS, confidence=FRACTIONS),
    "CurveFit.probability": Call({"thresholds": ["longer", "4-D"]}, thresholds=GRID),
    "CurveFit.scale_interval": Call(confidence=FRACTIONS),
    "CurveFit.channel": Call(index=1),
    "CurveSearch": Call(
        {"levels": ["longer"]},
        bounds=BOUNDS,
        levels=GRID + 1,
        floor=FRACTIONS / 8,
        lapse=FRACTIONS / 8,
        quantile=FRACTIONS,
        scale=(FRACTIONS, VALUES),
        start=VALUES,
        max_step=VALUES,
        channels=3,
        inverted=FLAGS,
    ),
    "CurveSearch.ask": Call(trials=9),
    "CurveSearch.tell": Call(ones=VALUES, trials=VALUES + 4, threshold=VALUES),
    "CurveSearch.result": Call(),
    "CurveSearch.run": Call(sensor=SENSOR, n=9, trials=5),
    "Lagged": Call(u=U, taps=2, delay=1, output=Y, poles=1),
    "Lagged.__matmul__": Call(coef=COEF),
    "Lagged.to_ba": Call(coef=COEF),
    "Huber": Call(k=2.0),
    "Pinball": Call(q=0.25),
    "Truncated": Call(loss="absolute", lam=2.0),
    "Ball": Call(radius=2.0),
    "Box": Call(low=VALUES, high=VALUES + 1),
    "empirical_risk": Call(**DATA, coef=whole(2, 3), intercept=floats(1, 2)),
    "minimize_risk": Call(**DATA, intercept=True),
    "RiskMinimum.contains": Call(**DATA, coef=whole(2, 3), intercept=floats(1, 2)),
    "LMS": Call(taps=3, step=2.0**-10, coef=COEF),
    "LMS.update": Call(u=U, y=Y, adapt=BITS),
    "NLMS": Call(taps=3, coef=COEF, regularization=2.0),
    "NLMS.update": Call(u=U, y=Y, adapt=BITS),
    "fit_binary": Call(X=X, threshold=THRESHOLD, bits=BITS, scale=2.0, intercept=True),
    "Between": Call(low=VALUES, high=VALUES + 1),
    "Between.from_bits": Call(threshold=VALUES, bits=FLAGS),
    "Between.from_codes": Call({"codes": ["longer"]}, codes=VALUES, edges=GRID),
    "fit_system": Call(u=U, seen=Y, taps=2, poles=1, intercept=True),
    "SystemEstimate.predict": Call({"u": ["longer"]}, u=U),
    "SystemEstimate.input_curve": Call({"u": ["longer", "4-D"]}, u=VALUES),
    "SystemEstimate.output_curve": Call({"v": ["longer", "4-D"]}, v=VALUES),
    "fit_periodic": Call({"levels": ["nan"]}, u=U[:15], levels=Y[:15], taps=3),
    "SelfTuningRegression": Call(dim=3, bounds=(-10.0, 40.0), rng=0),
    "SelfTuningRegression.ask": Call(x=VALUES),
    "SelfTuningRegression.tell": Call(bit=1),
    "SelfTuningRegression.run": Call(X=X, sensor=binid.RecordedSensor(Y)),
    "SelfTuningRegression.update": Call(X=X, threshold=THRESHOLD, bits=BITS),
    "xi": Call(**TARGET),
    "convergence_rate": Call(**TARGET),
    "growth_bound": Call(n=SIZES, dim=VALUES),
    "failure_probability": Call(n=SIZES, dim=VALUES, **TARGET),
    "sample_complexity": Call(beta=FRACTIONS, dim=VALUES, **TARGET),
    "accuracy": Call(n=SIZES, beta=FRACTIONS, rho=VALUES, dim=VALUES, deficiency=FLAGS),
    "gaussian_sample_size": Call(epsilon=VALUES, beta=FRACTIONS, noise_variance=VALUES, dim=VALUES),
    "dominating_function": Call(**DATA, constraint=binid.Ball(3)),
    "moment": Call(**DATA, constraint=binid.Box(-1, 3), confidence=0.75),
    "confidence_region": Call(**DATA, confidence=0.75, block=2, intercept=True, rng=0),
    "ConfidenceRegion.contains": Call(coef=whole(2, 3), intercept=floats(1, 2)),
    "least_squares_sample_size": Call(
        epsilon=VALUES, beta=FRACTIONS, noise_variance=VALUES, dim=VALUES, kurtosis=VALUES
    ),
    "truncated_loss": Call(epsilon=1.0, rho=4.0),
    "simulate_failure": Call(
        generate=draw_rows,
        risk=lambda coef: 1 + coef @ coef,
        n=floats(5, 5, 6),
        epsilon=VALUES,
        best_risk=1.0,
        trials=2,
        rng=0,
    ),
}
PUBLIC = {
    name: member
    for module in (binid, binid.guarantees)
    for name, member in vars(module).items()
    if not name.startswith("_") and callable(member) and member is not binid.Sensor
}
# The classes that only the library builds, each with a way to get one.
RESULTS = {
    "Estimate": lambda: call("estimate"),
    "History": lambda: call("estimate").history,
    "Selection": lambda: call("MedianElimination.run"),
    "Round": lambda: call("MedianElimination.run").rounds[0],
    "Plan": lambda: call("MedianElimination").plan,
    "CurveFit": lambda: call("fit_curve"),
    "RiskMinimum": lambda: call("minimize_risk"),
    "BinaryFit": lambda: call("fit_binary"),
    "SystemEstimate": lambda: call("fit_periodic"),
    "ConfidenceRegion": lambda: call("confidence_region"),
    "Simulation": lambda: call("simulate_failure"),
}
CALLS |= {
    f"{name}.has": Call(flags=binid.Status.STUCK)
    for name in RESULTS
    if hasattr(PUBLIC[name], "has")
}
CALLS |= {
    f"{name}.predict": Call({"X": ["nan", "longer"]}, X=X)
    for name in RESULTS
    if hasattr(PUBLIC[name], "predict") and name != "SystemEstimate"
}
BIT_ARGUMENTS = {"bit", "bits", "adapt", "inverted"}


def public_callables():
    """Functions, constructors and methods, by title."""
    for name, member in PUBLIC.items():
        if member is binid.Status:
            continue
        if name not in RESULTS:
            yield name, member
        if inspect.isclass(member):
            for key in dir(member):
                wanted = not key.startswith("_") or key in ("__call__", "__matmul__")
                if wanted and inspect.isroutine(method := getattr(member, key)):
                    yield f"{name}.{key}", method


CALLABLES = dict(public_callables())


def defaults(title):
    parameters = inspect.signature(CALLABLES[title]).parameters
    return {name: parameter.default for name, parameter in parameters.items() if name != "self"}


def arguments(title):
    return defaults(title) | CALLS[title].arguments


def receiver(title):
    """A new object to call the method on, or None for a function."""
    owner, _, method = title.partition(".")
    if not method:
        return None
    target = RESULTS[owner]() if owner in RESULTS else call(owner)
    if title == "SelfTuningRegression.tell":
        target.ask(VALUES)
    return target


def call(title, target=None, /, **changes):
    given = CALLS[title].arguments | changes
    if "sensor" in given:
        given["sensor"] = copy.deepcopy(given["sensor"])
    if "." not in title or inspect.ismethod(CALLABLES[title]):
        return CALLABLES[title](**given)
    target = receiver(title) if target is None else target
    if title.endswith("__"):
        return CALLABLES[title](target, *given.values())
    return CALLABLES[title](target, **given)


def numbers_in(thing):
    """Everything that can be seen of an answer, as a flat list. A lazy object is put to use."""
    match thing:
        case Resumable():
            parts = thing.state().items()
            return numbers_in([value for name, value in parts if name != "checksum"])
        case binid.SimulatedSensor() | binid.RecordedSensor():
            return numbers_in(copy.copy(thing).sample(4.0, 20))
        case binid.PeriodicSensor():
            return numbers_in(thing(2.0))
        case binid.Between():
            return numbers_in([thing.low, thing.high])
        case binid.Lagged():
            return numbers_in([binid.empirical_risk(thing, Y, COEF), thing @ COEF])
        case tuple() | list():
            return [number for part in thing for number in numbers_in(part)]
        case _ if dataclasses.is_dataclass(thing):
            names = [field.name for field in dataclasses.fields(thing) if field.name[0] != "_"]
            return numbers_in([getattr(thing, name, "") for name in (*names, "reason")])
    return [thing]


def outcome(title, **changes):
    target = receiver(title)
    return numbers_in([call(title, target, **changes), target])


def assert_same(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert np.shape(got) == np.shape(wanted)
        if np.asarray(wanted).dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-11)
        else:
            np.testing.assert_array_equal(got, wanted)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


def forms(value, folder):
    """The same numbers, held in other ways."""
    if isinstance(value, tuple):
        low, high = (forms(end, folder) for end in value)
        return {form: [low[form], high[form]] for form in low.keys() & high.keys()}
    if type(value) is bool:
        return {"NumPy": np.bool_(value)}
    if type(value) in (int, float):
        held = {"NumPy": np.array(value)[()], "0-d": np.array(value)}
        if type(value) is float and float(np.float32(value)) == value:
            held["float32"] = np.float32(value)
        return held | ({"int8": np.int8(value)} if value in range(128) else {})
    if not isinstance(value, np.ndarray):
        return {}
    np.save(path := folder / f"{len(list(folder.iterdir()))}.npy", value)
    frame = (pd.Series if value.ndim == 1 else pd.DataFrame)(value, index=range(len(value), 0, -1))
    held = {
        "list": value.tolist(),
        "pandas": frame,
        "nullable pandas": frame.convert_dtypes(),
        "object": value.astype(object),
        "read-only": read_only(value),
        "strided": np.repeat(value, 2, axis=-1)[..., ::2],
        "reversed": np.flip(np.flip(value).copy()),
        "misaligned": misaligned(value),
        "byte-swapped": value.astype(value.dtype.newbyteorder()),
        "memory-mapped": np.load(path, mmap_mode="r"),
        "Fortran": np.array(value, order="F"),
        "nothing masked": np.ma.MaskedArray(value.copy(), np.zeros(value.shape, bool)),
    }
    for dtype in map(np.dtype, ("f2", "f4", "g", "?", "i1", "u1", ">i2", "i4", "i8", "u8")):
        with np.errstate(over="ignore"):
            if np.array_equal(cast := value.astype(dtype), value):
                held[dtype.str] = cast
    return held


def with_entry(array, item):
    spoilt = array.astype(object)
    spoilt[np.unravel_index(array.size // 2, array.shape)] = item
    # NumPy would turn the whole array into durations, or the duration into a number.
    return spoilt if isinstance(item, np.timedelta64) else np.array(spoilt.tolist())


def bad_values(name, value):
    if isinstance(value, tuple):
        ends = bad_values(name, value[1]).items()
        return {"single": value[:1], "swapped": value[::-1]} | {k: (value[0], v) for k, v in ends}
    items = {
        "nan": np.nan,
        "None": None,
        "string": "1",
        "complex": 1 + 1j,
        "duration": np.timedelta64(1, "ns"),
    }
    if name == "rng":  # any integer will do as a seed
        del items["duration"]
    if name in BIT_ARGUMENTS:
        items |= {"2": 2, "-1": -1, "half": 0.5}
    elif type(value) is int:
        items |= {"negative": -9, "fraction": 1.5}
    others = {"ragged": [[1], [1, 1.5]], "dict": {1: 1}}
    if not isinstance(value, np.ndarray):
        return items | others
    others |= {
        "longer": np.concatenate([value, value[-1:]]),
        "4-D": np.resize(value, (2, 2, 2, 7)),
    }
    if name in ("inverted", "adapt"):
        others["masked"] = np.ma.masked_equal(value, 1)
    entries = {kind: with_entry(value, item) for kind, item in items.items()}
    return entries | {"only None": None} | others


@contextlib.contextmanager
def noting(case):
    try:
        yield
    except BaseException as error:
        error.add_note(case)
        raise


def test_every_public_callable_is_in_the_table():
    # `from_state` has its own tests, and a method without arguments cannot get a bad one.
    needed = {
        title
        for title in CALLABLES
        if "." not in title or (defaults(title) and not title.endswith(".from_state"))
    }
    assert set(CALLS) == needed


@pytest.mark.parametrize("title", CALLS)
def test_every_form_gives_the_same_answer_and_stays_unchanged(title, tmp_path):
    expected = outcome(title)
    for name, value in arguments(title).items():
        if name == "rng":
            continue
        for form, held in forms(value, tmp_path).items():
            writeable = isinstance(held, np.ndarray) and held.flags.writeable
            with noting(f"{title}, with {name} as {form}"):
                assert_same(outcome(title, **{name: held}), expected)
                assert np.array_equal(np.array(held, float), value)
                assert not writeable or held.flags.writeable


@pytest.mark.parametrize("title", CALLS)
def test_a_bad_value_is_named_and_changes_nothing(title):
    target = receiver(title)
    before = numbers_in(target)
    given, accepts = arguments(title), CALLS[title].accepts
    sized = np.ndarray | tuple | binid.RecordedSensor
    arrays = "|".join(name for name, value in given.items() if isinstance(value, sized))
    for name, value in given.items():
        for kind, bad in bad_values(name, value).items():
            if kind in accepts.get(name, []) or (bad is None and defaults(title)[name] is None):
                continue
            # Of two lengths that disagree, either may take the blame.
            blamed = arrays if kind == "longer" else name
            with (
                noting(f"{title}, with {name} as {kind}"),
                pytest.raises((ValueError, TypeError), match=rf"\b({blamed})\b"),
            ):
                numbers_in(call(title, target, **{name: bad}))
            if title.startswith("SelfTuningRegression.") and (name, kind) == ("X", "nan"):
                target = receiver(title)  # a run keeps the observations before the bad row
    assert_same(numbers_in(target), before)


# Data whose rows belong together.
PAIRED = [
    "X",
    "y",
    "u",
    "output",
    "adapt",
    "bits",
    "threshold",
    "thresholds",
    "ones",
    "trials",
    "seen",
    "low",
    "high",
    "codes",
    "by",
]


@pytest.mark.parametrize("title", CALLS)
def test_pandas_rows_with_different_labels_are_not_paired(title):
    given = CALLS[title].arguments
    rows = {k: v for k, v in given.items() if k in PAIRED and np.ndim(v) and len(v) > len(VALUES)}
    for first, second in itertools.combinations(rows, 2):
        if len(rows[first]) == len(rows[second]):
            one, other = (
                (pd.Series, pd.DataFrame)[rows[k].ndim - 1](rows[k]) for k in (first, second)
            )
            other.index = other.index[::-1]
            with noting(f"{first} and {second}"), pytest.raises(ValueError, match="pandas index"):
                call(title, **{first: one, second: other})


@pytest.mark.parametrize("title", [title for title in CALLABLES if not title.endswith("__")])
def test_docstring_names_every_argument(title):
    docstring = inspect.getdoc(CALLABLES[title])
    assert docstring
    # An argument heads an entry of the Parameters section, or stands in backticks.
    headings = re.findall(r"(?m)^(\w+(?:, \w+)*)\n    ", docstring)
    named = {*", ".join(headings).split(", "), *re.findall(r"`(\w+)", docstring)}
    assert set(defaults(title)) <= named


def test_no_pickle_names_a_private_module():
    things = [call(title) for title in CALLS if title != "PeriodicSensor"]  # its rig is a lambda
    things += [call("fit_system", input_curve=2, output_curve=2)]
    assert re.findall(rb"binid[\w.]*\._\w+", pickle.dumps(things)) == []


@pytest.mark.parametrize("name", RESULTS)
def test_result_is_frozen_picklable_and_brief(name):
    result = RESULTS[name]()
    restored = pickle.loads(pickle.dumps(result))
    assert type(result) is type(restored) is PUBLIC[name]
    assert isinstance(result, Frozen)
    assert_same(numbers_in(restored), numbers_in(result))
    for version in result, restored:
        for field in dataclasses.fields(version):
            with pytest.raises(dataclasses.FrozenInstanceError):
                setattr(version, field.name, 0)
        arrays = [part for part in numbers_in(version) if isinstance(part, np.ndarray)]
        assert not any(array.flags.writeable for array in arrays)
    assert re.fullmatch(rf"{name}\(.{{,400}}\)", repr(result))


def test_many_channels_print_as_briefly_as_a_few():
    sensor = binid.SimulatedSensor(np.linspace(-1, 5, 500), NOISE, rng=0)
    results = (
        binid.estimate(sensor, (0, 4), n=20, record=True, rng=0),
        binid.OrderedSearch(GRID, epsilon=0.5, delta=0.5, channels=500).run(sensor),
        binid.fit_curve(GRID, np.tile(COUNTS, 200), 40),
    )
    for result in results:
        assert len(repr(result)) < 500
