"""Build every Cython module under binid/. Each names its baseline kernels in its first line."""

import os
import shutil
import subprocess
import sys
import sysconfig
from glob import glob
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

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


class BuildWithZig(build_ext):
    """Builds for Windows with the Clang in PyPI's ziglang.

    MSVC lacks the kernels' vector extensions, and MinGW's GCC misaligns AVX vectors on the stack.
    """

    def build_extension(self, module):
        target = Path(self.get_ext_fullpath(module.name))
        built = Path(self.build_temp, module.name, target.name)  # zig leaves other files beside it
        for path in target, built:
            path.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-windows-gnu"]
        command += ["-shared", "-s", "-fwrapv", "-DMS_WIN64=", *module.extra_compile_args]
        command += [f"-D{name}={value}" for name, value in module.define_macros]
        command += [f"-I{folder}" for folder in self.include_dirs + module.include_dirs]
        command += [f"-L{folder}" for folder in self.library_dirs if os.path.isdir(folder)]
        command += [*module.sources, f"-lpython{sysconfig.get_config_var('py_version_nodot')}"]
        subprocess.run([*command, "-o", built], check=True)
        shutil.copy(built, target)


if __name__ == "__main__":  # Cython's worker processes may import this file
    processes = min(os.cpu_count() or 1, 60)  # a pool on Windows takes no more
    modules = cythonize(
        [MODULES], build_dir="build/cython", compiler_directives=DIRECTIVES, nthreads=processes
    )
    for module in modules:
        families = [Path(path).parent for path in module.sources if path.endswith("baseline.c")]
        module.sources += [str(family / name) for family in families for name in WIDER_KERNELS]
    commands = {"build_ext": BuildWithZig} if sysconfig.get_platform() == "win-amd64" else {}
    setup(ext_modules=modules, cmdclass=commands, options={"build_ext": {"parallel": True}})
