"""Where Cython finds the public declarations."""

from pathlib import Path


def get_include() -> str:
    """The folder to put in `cythonize(..., include_path=...)` to cimport `binid.cython_api`."""
    return str(Path(__file__).parents[2])
