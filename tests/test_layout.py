"""Imports run one way, and public names belong to public modules."""

import graphlib
import re
from pathlib import Path

import pytest

import binid
import binid.guarantees
import binid.plot

SOURCE = Path(__file__).parents[1] / "binid"
IMPORT = re.compile(r"^\s*from binid\.([\w.]+) c?import \(?\s*(\w+)", re.MULTILINE)
# A topic may import from lower ones only. Those not named stand side by side at 3.
RANKS = {"_core": 0, "_stats": 1, "sensors": 2, "linear": 2, "plot": 4, "cython_api": 4}


def imports():
    files = [path for path in SOURCE.rglob("*.p*") if path.suffix in (".py", ".pyx", ".pxd")]
    names = {path: ".".join(path.relative_to(SOURCE).with_suffix("").parts) for path in files}
    graph = {name: set() for name in names.values() if name != "__init__"}
    for path, name in names.items():
        for module, first in IMPORT.findall(path.read_text(encoding="utf-8")):
            if name in graph:
                graph[name].add(module if module in graph else f"{module}.{first}")
    return graph


def test_no_import_cycle():
    assert len(list(graphlib.TopologicalSorter(imports()).static_order())) > 50


def test_topics_import_only_from_lower_ones():
    pairs = {(a.split(".")[0], b.split(".")[0]) for a, used in imports().items() for b in used}
    assert [(a, b) for a, b in pairs if a != b and RANKS.get(a, 3) <= RANKS.get(b, 3)] == []


@pytest.mark.parametrize("module", [binid, binid.guarantees, binid.plot])
def test_public_names_belong_to_their_public_module(module):
    assert {getattr(module, name).__module__ for name in module.__all__} == {module.__name__}
