"""A pytest plugin that skips what hangs under Wine 8 even without binid."""

import concurrent.futures

import distributed
import pytest


def skip(*arguments, **options):
    pytest.skip("process pools and Dask clusters hang under Wine")


concurrent.futures.ProcessPoolExecutor.__init__ = distributed.Client.__init__ = skip
distributed.Client.__del__ = lambda client: None  # a client that never opened cannot close
