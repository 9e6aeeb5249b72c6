"""Opens the pickles of 0.1, which name the private modules that its classes lived in.

Public names now belong to `binid` itself. Each old module that is gone is answered by a stand-in,
which finds a name where it lives now.
"""

import functools
import importlib
import sys
import types

_MOVED = {
    "_noise": "binid._stats.noise",
    "_results": "binid",
    "_status": "binid",
    "binary._curve": "binid",
    "binary._periodic": "binid",
    "binary._periodic_input": "binid",
    "binary._regression": "binid",
    "binary._self_tuning_regression": "binid",
    "binary._system": "binid",
    "constant._fixed_threshold": "binid",
    "constant._robbins_monro": "binid",
    "constant._self_tuning": "binid",
    "guarantees._gaussian": "binid.guarantees",
    "guarantees._worst_case": "binid.guarantees",
    "linear._adaptive": "binid",
    "linear._constraints": "binid",
    "linear._minimize": "binid",
    "linear._risk": "binid",
    "sensors._recorded": "binid",
    "sensors._simulated": "binid.sensors._simulated_sensor",
}
_PACKAGES = {"binary": "binid", "constant": "binid"}


def _find(module: str, name: str) -> object:
    if name.startswith("__"):  # tools that look through sys.modules must not take it for `module`
        raise AttributeError(name)
    return getattr(importlib.import_module(module), name)


def admit_old_pickles() -> None:
    """Make the old modules importable."""
    for old, new in (_PACKAGES | _MOVED).items():
        stand_in = sys.modules[f"binid.{old}"] = types.ModuleType(f"binid.{old}")
        vars(stand_in).update(__path__=[], __getattr__=functools.partial(_find, new))
