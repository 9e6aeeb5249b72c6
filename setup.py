"""Build every Cython module under binid/. Each names its C kernels in a `# distutils:` line."""

import os
from glob import glob

import numpy
from Cython.Build import cythonize
from Cython.Build.Dependencies import default_create_extension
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


def with_kernels(template, settings):
    """Expands the pattern by which a module names its kernels."""
    module, *patterns = settings["sources"]
    sources = [module, *(path for pattern in patterns for path in sorted(glob(pattern)))]
    return default_create_extension(template, settings | {"sources": sources})


if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(
        ext_modules=cythonize(
            [MODULES],
            build_dir="build/cython",
            compiler_directives=DIRECTIVES,
            create_extension=with_kernels,
            nthreads=os.cpu_count(),
        ),
        options={"build_ext": {"parallel": True}},
    )
