"""Build every Cython module under binid/. Each names its baseline kernels in its first line."""

import os
from glob import glob
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

MODULES = Extension(
    "*",
    ["binid/**/*.pyx"],
    include_dirs=["csrc", numpy.get_include()],
    depends=glob("csrc/**/*.h", recursive=True),
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    # Without contraction every instruction set rounds alike; kernels ask for FMA by name.
    extra_compile_args=["-O3", "-g0", "-Wall", "-ffp-contract=off", "-fno-math-errno"],
)

WIDER_KERNELS = "avx2.c", "avx512.c"

DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "autotestdict": False,
    "binding": False,
    "boundscheck": False,
    "cdivision": True,
    "embedsignature": True,
    "embedsignature.format": "clinic",
    "wraparound": False,
}

if __name__ == "__main__":  # Cython's worker processes may import this file
    modules = cythonize(
        [MODULES], build_dir="build/cython", compiler_directives=DIRECTIVES, nthreads=os.cpu_count()
    )
    for module in modules:
        families = [Path(path).parent for path in module.sources if path.endswith("baseline.c")]
        module.sources += [str(family / name) for family in families for name in WIDER_KERNELS]
    setup(ext_modules=modules, options={"build_ext": {"parallel": True}})
