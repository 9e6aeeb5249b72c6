"""Runs the README's example on each instruction set, and compares every kernel with the best's."""

import re
import sys
from pathlib import Path

from kernel_jobs import TOLERANCES, agrees, results_of

import binid

readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
example = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)[0]
best = {job.__name__: results_of(job) for job in TOLERANCES}
agreed = True
for name in binid.instruction_sets():
    binid.use_instruction_set(name)
    exec(example, {})
    agreed &= agrees(best, name)
sys.exit(not agreed)
