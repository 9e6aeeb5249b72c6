"""What differs between systems: the processor's features, memory and the console."""

import sys

import pytest
from numpy._core._multiarray_umath import __cpu_features__
from scipy import stats

import binid
from binid._core.memory import require_room


def test_the_instruction_sets_are_those_that_numpy_finds():
    def has(names):
        return all(__cpu_features__[name] for name in names.split())

    avx2 = has("AVX2 FMA3 F16C POPCNT")
    avx512 = avx2 and has("AVX512F AVX512DQ AVX512VL AVX512BW AVX512VBMI2")
    assert ("avx2" in binid.instruction_sets()) == avx2
    if sys.platform != "darwin":  # macOS reports the wide registers only once they are used
        assert ("avx512" in binid.instruction_sets()) == avx512


@pytest.mark.parametrize("size", [2**60, 10**30, float("inf")])
def test_what_cannot_be_allocated_is_refused(size):
    require_room("this", 2**29, "ask for less")
    with pytest.raises(ValueError, match=r"this needs .* memory .*; ask for less"):
        require_room("this", size, "ask for less")


def test_progress_needs_no_stderr(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    sensor = binid.SimulatedSensor(0, stats.norm(), rng=0)
    assert binid.RobbinsMonro(0).run(sensor, 100, progress=True).n == 100
