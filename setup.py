"""Build every Cython module under binid/. Each names its C kernels in a `# distutils:` line."""

from glob import glob

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

modules = Extension(
    "*",
    ["binid/**/*.pyx"],
    include_dirs=["csrc", numpy.get_include()],
    depends=glob("csrc/**/*.h", recursive=True),
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    # Without contraction every instruction set rounds alike; kernels ask for FMA by name.
    extra_compile_args=["-O3", "-g0", "-Wall", "-ffp-contract=off", "-fno-math-errno"],
)

setup(
    ext_modules=cythonize(
        [modules],
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "auto_pickle": False,
            "binding": False,
            "boundscheck": False,
            "cdivision": True,
            "embedsignature": True,
            "embedsignature.format": "clinic",
            "wraparound": False,
        },
    ),
    options={"build_ext": {"parallel": True}},
)
