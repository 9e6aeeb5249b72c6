import inspect
from pathlib import Path

import pytest

import binid
import binid.guarantees
import binid.plot

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("module", [binid, binid.guarantees, binid.plot])
def test_the_reference_has_every_public_name_and_argument(module):
    for name in set(module.__all__) - {"Sensor", "Status"}:
        row = next(
            line for line in PAGE.splitlines() if line.startswith((f"| `{name}(", f"| `{name}`"))
        )
        arguments = set(inspect.signature(getattr(module, name)).parameters) - {"status"}
        assert [word for word in arguments if word not in row and word[0] != "_"] == [], name
