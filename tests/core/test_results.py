"""What every result offers."""

import numpy as np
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
