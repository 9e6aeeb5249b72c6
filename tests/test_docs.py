"""The examples of the README, of the manual and of the docstrings run as they are written."""

import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import binid
import binid.guarantees
import binid.plot

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
CODE_BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
ANY_BLOCK = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
LOCAL_LINK = re.compile(r"\]\((?!\w+:)([^)#]+)")


def docstrings_with_examples():
    for module in binid, binid.guarantees, binid.plot:
        for name in getattr(module, "__all__", dir(module)):
            value = getattr(module, name)
            if name.startswith("_") or not callable(value):
                continue
            documented = {name: value}
            for base in getattr(value, "__mro__", ()):
                if base.__module__.startswith("binid"):
                    documented |= {f"{name}.{key}": member for key, member in vars(base).items()}
            for title, member in documented.items():
                if ">>>" in (member.__doc__ or ""):
                    yield pytest.param(module, member.__doc__, id=title)


@pytest.fixture(autouse=True)
def empty_folder_without_a_screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    yield
    plt.close("all")
    binid.use_instruction_set(binid.instruction_sets()[0])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run(page):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    blocks = list(CODE_BLOCK.finditer(text))
    assert len(blocks) == text.count("```python")
    for block in blocks:
        # Blank lines in front make a traceback point at the page's own line.
        padding = "\n" * text.count("\n", 0, block.start(2))
        code = re.sub(f"(?m)^{block[1]}", "", block[2])
        exec(compile(padding + code, page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = ANY_BLOCK.sub("", page.read_text(encoding="utf-8"))
    assert [link for link in LOCAL_LINK.findall(prose) if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(("module", "docstring"), list(docstrings_with_examples()))
def test_docstring_examples_print_what_they_show(module, docstring):
    names = vars(module) | {"binid": binid, "np": np}
    examples = doctest.DocTestParser().get_doctest(docstring, names, "docstring", None, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert runner.run(examples).failed == 0
