"""What the two commands share: choosing topics, and running them on one thread."""

import argparse
import importlib
import pkgutil
from collections.abc import Iterator
from types import ModuleType

import scipy.linalg  # noqa: F401 (loads SciPy's BLAS, so that the thread limit reaches it)
from threadpoolctl import threadpool_limits

import binid


def _topics(package: ModuleType) -> list[str]:
    modules = {module.name for module in pkgutil.iter_modules(package.__path__)}
    return sorted(modules - {"__main__", "command", "harness", "inputs", "survey"})


def topic_parser(package: ModuleType, description: str | None) -> argparse.ArgumentParser:
    """A command line that names some of the modules of `package`."""
    parser = argparse.ArgumentParser(prog=f"python -m {package.__name__}", description=description)
    topics = ", ".join(_topics(package))
    parser.add_argument("topic", nargs="*", help=f"any of {topics}; by default all")
    parser.add_argument("-k", default="", metavar="TEXT", help="only rows that hold this text")
    return parser


def chosen_topics(package: ModuleType, arguments: argparse.Namespace) -> Iterator[ModuleType]:
    """Each chosen module after its heading, with BLAS held to one thread."""
    print(f"instruction set: {binid.instruction_set()}")
    for topic in arguments.topic or _topics(package):
        module = importlib.import_module(f"{package.__name__}.{topic}")
        print(f"\n### {str(module.__doc__).splitlines()[0].rstrip('.')}\n")
        with threadpool_limits(1):
            yield module
