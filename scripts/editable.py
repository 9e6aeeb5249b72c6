"""Installs binid, editable, into $VENV or .venv, on any system.

Usage: editable.py [EXTRA]
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = Path(os.environ.get("VENV", ROOT / ".venv")).resolve()
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
COMPILED = "binid/**/*.pyx", "binid/**/*.pxd", "csrc/**/*.[ch]", "setup.py", "pyproject.toml"

os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pip does not compile, so the first use must


def run(*command, cwd=None):
    """Ends this script with the command's status if it fails."""
    try:
        status = subprocess.call(command, cwd=cwd)
    except KeyboardInterrupt:
        status = 130
    if status:
        sys.exit(status)


def python(*arguments, cwd=None):
    """Runs the environment's Python."""
    run(PROGRAMS / "python", *arguments, cwd=cwd)


def install(extra=""):
    """Does nothing if nothing compiled has changed since last time."""
    stamp = VENV / f"binid-{extra or 'core'}.stamp"
    changed = max(path.stat().st_mtime for pattern in COMPILED for path in ROOT.glob(pattern))
    if stamp.exists() and changed <= stamp.stat().st_mtime:
        return
    if not any(PROGRAMS.glob("pip*")):
        run(os.environ.get("PYTHON", sys.executable), "-m", "venv", VENV)
    print(f"Compiling binid into {VENV}; this takes a few minutes.", file=sys.stderr)
    target = f"{ROOT}[{extra}]" if extra else ROOT
    python("-m", "pip", "install", "--quiet", "--no-compile", "--editable", target)
    stamp.touch()


if __name__ == "__main__":
    install(*sys.argv[1:])
