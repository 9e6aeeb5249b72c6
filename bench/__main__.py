"""Time every job beside its peers on one thread, and print the ratios as Markdown.

A topic is a module here with `jobs()`, which yields `Job`s, and optionally `report()`, which
prints figures other than times.
"""

import argparse
import importlib
import pkgutil

import scipy.linalg  # noqa: F401 (loads SciPy's BLAS, so that the thread limit reaches it)
from threadpoolctl import threadpool_limits

import bench
import binid
from bench.harness import measure

modules = {module.name for module in pkgutil.iter_modules(bench.__path__)}
topics = sorted(modules - {"__main__", "harness"})
parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
parser.add_argument("topic", nargs="*", help=f"any of {', '.join(topics)}; by default all")
parser.add_argument("-k", default="", metavar="TEXT", help="only jobs whose name holds this text")
parser.add_argument("--only", choices=["times", "reports"], help="leave out the other kind")
arguments = parser.parse_args()

print(f"instruction set: {binid.instruction_set()}")
for topic in arguments.topic or topics:
    module = importlib.import_module(f"bench.{topic}")
    with threadpool_limits(1):
        print(f"\n### {module.__doc__.splitlines()[0].rstrip('.')}\n")
        if arguments.only != "reports":
            print("| job | binid | fastest peer | its time | ratio | target |\n" + "|---" * 6 + "|")
            for job in module.jobs():
                if arguments.k in job.name:
                    print(measure(job), flush=True)
        if arguments.only != "times" and not arguments.k and hasattr(module, "report"):
            print()
            module.report()
