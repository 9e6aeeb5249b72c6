"""A package that builds on binid's Cython API."""

from Cython.Build import cythonize
from setuptools import setup

import binid

setup(
    name="downstream", ext_modules=cythonize("downstream.pyx", include_path=[binid.get_include()])
)
