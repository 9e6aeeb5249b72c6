"""What every result offers."""

import numpy as np
import pandas as pd
import pytest

import binid
from binid import Status


def test_has_gives_a_mask_of_channels():
    fit = binid.fit_curve([1, 2, 3], [[1, 0, 9], [5, 0, 5], [9, 0, 1]], 10)
    assert fit.has(Status.STUCK).tolist() == [False, True, False]
    assert fit.has(Status.STUCK | Status.REVERSED).tolist() == [False, True, True]
    assert np.array_equal(fit.has(Status.OK), fit.ok)
    assert fit.channel(2).has(Status.REVERSED) is True
    with pytest.raises(TypeError, match="flags must be"):
        fit.has("STUCK")


def test_a_status_prints_by_name():
    assert [str(Status(code)) for code in np.array([0, 4, 18])] == [
        "OK",
        "REVERSED",
        "OUT_OF_RANGE|SEPARATED",
    ]


@pytest.mark.parametrize("bit", [None, np.nan])
def test_a_missing_bit_points_to_masks(bit):
    with pytest.raises((TypeError, ValueError), match="mask"):
        binid.SelfTuning((0, 1)).tell(bit)


def estimate_with(status, shape=()):
    numbers = {"value": 1.0, "low": 0.0, "high": 2.0, "stderr": 0.5, "n": 9, "status": status}
    return binid.Estimate(confidence=0.95, **{k: np.full(shape, v) for k, v in numbers.items()})


@pytest.mark.parametrize("shape", [(), (2, 3)])
@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("OK AT_BOUND UNFINISHED NOT_UNIQUE PARTIAL", "value stderr low high"),
        ("STUCK OUT_OF_RANGE UNIDENTIFIED", "low high"),
        ("REVERSED", ""),
        ("SEPARATED", "value low high"),
        ("UNSTEADY MISFIT", "value"),
    ],
)
def test_a_status_voids_what_the_manual_says(flags, kept, shape):
    for flag in flags.split():
        found = estimate_with(int(Status[flag]), shape)
        names = "value", "stderr", "low", "high"
        assert [name for name in names if np.isfinite(getattr(found, name)).all()] == kept.split()
        assert np.all(found.reason != "") == (flag != "OK")


def test_reason_is_per_channel_and_covers_every_flag():
    found = estimate_with([0, Status.REVERSED, Status.REVERSED | Status.PARTIAL], 3)
    assert found.reason[0] == ""
    assert "inverted=True" in found.reason[1]
    assert found.reason[2] == f"{found.reason[1]}; {estimate_with(int(Status.PARTIAL)).reason}"


@pytest.mark.parametrize("shape", [(), (3,), (2, 3)])
def test_to_dict_makes_a_table_with_a_row_per_channel(shape):
    values = np.arange(np.prod(shape)).reshape(shape)
    found = binid.estimate(lambda level: values <= level, (-1, 4.5), channels=shape, n=400, rng=0)
    table = pd.DataFrame(found.to_dict())
    assert list(table) == [
        "value",
        "low",
        "high",
        "stderr",
        "n",
        "confidence",
        "status",
        "ok",
        "reason",
    ]
    np.testing.assert_array_equal(table["value"], np.ravel(found.value))
    assert list(table["ok"]) == list(values.ravel() < 4.5)
