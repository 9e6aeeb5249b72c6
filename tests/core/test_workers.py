"""Tasks on threads come back in order, and run as they would on the calling thread."""

import concurrent.futures

import numpy as np
import pytest

from binid._core.workers import as_threads, map_in_waves, map_tasks


def test_every_thread_has_the_callers_errstate():
    with np.errstate(over="raise", divide="ignore"):
        assert map_tasks(np.geterr, [()] * 3, 3) == [np.geterr()] * 3


@pytest.mark.parametrize("threads", [1, 3])
def test_waves_keep_the_order_and_run_only_a_little_ahead(threads):
    started = []

    def square(index):
        started.append(index)
        return index**2

    for index, result in enumerate(map_in_waves(square, zip(range(20)), threads, each=2)):
        assert result == index**2
        assert len(started) <= index + 2 * threads
    assert sorted(started) == list(range(20))


def test_an_executor_is_no_thread_count():
    with pytest.raises(TypeError, match="workers must be a number of threads"):
        as_threads(concurrent.futures.Executor())


def test_a_map_as_workers_points_to_executors():
    with pytest.raises(TypeError, match="Executor"):
        as_threads(map)
