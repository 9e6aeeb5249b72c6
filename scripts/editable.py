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


def is_stale(stamp, patterns):
    changed = max(path.stat().st_mtime for pattern in patterns for path in ROOT.glob(pattern))
    return not stamp.exists() or stamp.stat().st_mtime < changed


def install(extra=""):
    """Compiles only if something compiled has changed since last time."""
    pip_install = "-m", "pip", "install", "--quiet", "--no-compile"
    built, added = VENV / "binid.stamp", VENV / f"binid-{extra}.stamp"
    if not any(PROGRAMS.glob("pip*")):
        run(os.environ.get("PYTHON", sys.executable), "-m", "venv", VENV)
    if is_stale(built, COMPILED):
        print(f"Compiling binid into {VENV}; this takes a few minutes.", file=sys.stderr)
        python(*pip_install, "--editable", ROOT)
        built.touch()
    if extra and is_stale(added, ["pyproject.toml"]):
        # With binid installed, pip adds the extra to it, and neither compiles nor seeks another.
        python("-m", "pip", "show", "--quiet", "binid")
        python(*pip_install, f"binid[{extra}]")
        added.touch()


if __name__ == "__main__":
    install(*sys.argv[1:])
