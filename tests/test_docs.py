"""The examples of the README, of the manual and of the docstrings run, and print what they show."""

import doctest
import inspect
import re
from decimal import Decimal
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import binid
import binid.guarantees
import binid.plot

CHECKOUT = Path(__file__).resolve().parents[1]
README, DOCS = CHECKOUT / "README.md", CHECKOUT / "docs"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]
RECIPES = sorted((DOCS / "recipes").glob("*.md"))
CODE_BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
ANY_BLOCK = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
LOCAL_LINK = re.compile(r"\]\((?!\w+:)([^)#]+)")
NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
CLAIM = re.compile(rf"({NUMBER})(?: ± ({NUMBER}))?|\w+")


def agrees(printed, comment):
    """Whether a comment such as "OK, 4.85, 712 ± 3" gives the words and numbers that were printed.

    A number without ± must be right to its last digit.
    """
    found, claims = list(CLAIM.finditer(printed)), list(CLAIM.finditer(comment))

    def holds(value, claim):
        if not (value[1] and claim[1]):
            return value[0] == claim[0]
        margin = claim[2] or 0.5 * 10.0 ** Decimal(claim[1]).as_tuple().exponent
        return abs(float(value[1]) - float(claim[1])) <= float(margin)

    return len(found) == len(claims) and all(map(holds, found, claims))


def checking_print(lines):
    """A `print` that holds its output against the comment on the line that calls it."""

    def check(*values):
        line = lines[inspect.currentframe().f_back.f_lineno - 1]
        printed = " ".join(map(str, values))
        assert agrees(printed, line.partition("  # ")[2]), f"{line}\nprinted {printed}"

    return check


def linked_from(page):
    prose = ANY_BLOCK.sub("", page.read_text(encoding="utf-8"))
    return {(page.parent / link).resolve() for link in LOCAL_LINK.findall(prose)}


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
    if page in (README, *RECIPES):
        namespace["print"] = checking_print(text.splitlines())
    for block in blocks:
        # Blank lines in front make a traceback point at the page's own line.
        padding = "\n" * text.count("\n", 0, block.start(2))
        code = re.sub(f"(?m)^{block[1]}", "", block[2])
        exec(compile(padding + code, page, "exec"), namespace)


@pytest.mark.parametrize("comment", ["", "MISFIT, 4.85, 712", "OK, 4.84, 712", "OK, 4.85, 714 ± 1"])
def test_a_false_comment_is_caught(comment):
    assert agrees("OK [4.8455 7.12e+02]", "OK, 4.85, 714 ± 3")
    assert not agrees("OK [4.8455 7.12e+02]", comment)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    assert [target for target in linked_from(page) if not target.exists()] == []


def test_the_readme_leads_to_every_page_and_every_picture_is_shown():
    assert set(PAGES) - linked_from(README) == {README}
    assert set((DOCS / "images").iterdir()) <= set().union(*map(linked_from, PAGES))


@pytest.mark.parametrize(("module", "docstring"), list(docstrings_with_examples()))
def test_docstring_examples_print_what_they_show(module, docstring):
    names = vars(module) | {"binid": binid, "np": np}
    examples = doctest.DocTestParser().get_doctest(docstring, names, "docstring", None, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert runner.run(examples).failed == 0
