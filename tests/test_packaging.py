"""What an installed binid holds, and what importing it costs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import binid

CHECKOUT = Path(__file__).resolve().parents[1]
INSTALLED = Path(binid.__file__).resolve().parent


def modules_loaded_by(statement):
    code = f"{statement}; import json, sys; print(json.dumps(list(sys.modules)))"
    return set(json.loads(subprocess.check_output([sys.executable, "-c", code])))


def files(folder, *patterns):
    found = (path for pattern in patterns for path in folder.rglob(pattern))
    return {path.relative_to(folder).as_posix() for path in found}


def test_import_loads_nothing_heavy():
    added = modules_loaded_by("import binid") - modules_loaded_by("import numpy, scipy")
    packages = {name.partition(".")[0] for name in added} - sys.stdlib_module_names
    assert {name for name in packages if "cython" not in name} <= {"binid", "numpy"}
    assert "binid.plot" not in added


@pytest.mark.skipif(INSTALLED.parent == CHECKOUT, reason="needs binid installed from a wheel")
def test_wheel_holds_the_types_and_of_the_sources_only_the_public_declarations():
    shipped = "*.py", "*.pyi", "py.typed"
    assert files(INSTALLED, *shipped) == files(CHECKOUT / "binid", *shipped)
    assert files(INSTALLED, "*.pxd", "*.pyx", "*.c", "*.h") == {"cython_api.pxd"}


def test_the_include_folder_leads_to_the_public_declarations():
    assert Path(binid.get_include(), "binid", "cython_api.pxd").is_file()
