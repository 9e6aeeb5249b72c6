import gc
from pathlib import Path

import pytest
from hypothesis import settings

import binid

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=binid.instruction_sets())
def instruction_set(request):
    """Runs a test once on each instruction set of this processor."""
    binid.use_instruction_set(request.param)
    yield request.param
    binid.use_instruction_set(binid.instruction_sets()[0])


@pytest.fixture
def no_collection():
    """Hypothesis times the garbage collector in a callback, which would swallow an interrupt."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(scope="session")
def data():
    """The folder of reference data, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data is not beside the checkout")
    return folder
