"""docs/api.md has every public name, with its real signature and members."""

import inspect
import re
from pathlib import Path

import pytest

import binid
import binid.guarantees
import binid.plot

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
CODE = re.compile(r"`(\w+)(\(.*?\))?`")
PUBLIC = {
    name: getattr(module, name)
    for module in (binid, binid.guarantees, binid.plot)
    for name in module.__all__
}


def as_written(function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters)).replace("'", '"')


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - {"Sensor", "Status"}))
def test_a_row_gives_the_real_signatures_and_fields(name):
    public = PUBLIC[name]
    row = re.search(rf"(?m)^\| `{name}\b.*", PAGE)[0]
    row = row.replace("| weights;", re.search(r'(?s)"Weights".*?`poles`', PAGE)[0])
    (_, signature), *members = CODE.findall(row)
    if signature:
        assert signature == as_written(public)
    else:
        fields = {field for field in inspect.signature(public).parameters if field[0] != "_"}
        assert fields - {"status"} <= dict(members).keys()
    for member, signature in members:
        if signature:
            assert signature == as_written(getattr(public, member))
