"""The probability of misidentification (6), by simulating the user's own problem."""

import itertools
import math
import operator
import reprlib
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_count, as_flag, as_float, common_shape, require
from binid._core.seeds import Seed, draw_key
from binid._core.status import Status
from binid._core.workers import Workers, as_workers, map_tasks, progress_bar
from binid._stats.binomial import binomial_interval
from binid.guarantees._operands import as_operand, as_whole
from binid.guarantees._simulation import Simulation
from binid.guarantees._solution_set import Learner, Risk, SolutionSet
from binid.linear._inputs import RegressorsLike, as_regressors
from binid.linear._losses import Loss, as_loss, plain_loss
from binid.linear.solvers._constraints import Constraint

Sample: TypeAlias = tuple[RegressorsLike, ArrayLike]
Generate: TypeAlias = Callable[[int, np.random.Generator], Sample]

# Entries of X in one task, and in all the tasks that are out at one time: more spare the workers'
# overhead, and fewer spare memory and answer Ctrl-C sooner.
_TASK_NUMBERS, _NUMBERS_IN_FLIGHT = 2**17, 2**24
_MOST_TRIALS_PER_TASK, _MOST_TASKS, _TASKS_PER_THREAD = 4, 256, 4
# As shares of ε: empirical risks that count as equal, and the error forgiven in `best_risk`.
_TIE, _BEST_RISK_ERROR = 1e-9, 0.01
_UNDECIDED = "some trials were neither found to fail nor cleared: rely on .high, which counts them"
_OPEN_GAP = "the solver could not prove some fits minimal: the study is of the fits that it found"


def _draw(generate: Generate, n: int, generator: np.random.Generator) -> Sample:
    sample = generate(n, generator)
    if not isinstance(sample, tuple | list) or len(sample) != 2:
        raise TypeError(f"generate must return a pair (X, y); got {reprlib.repr(sample)}")
    rows = as_regressors(sample[0])
    if n not in (rows.samples, rows.samples - rows.first):
        raise ValueError(f"generate must return the {n} rows asked for; got {rows.samples}")
    return sample


def _fit_all(learner: Learner, samples: list[Sample]) -> list[SolutionSet]:
    return [SolutionSet(learner, *sample) for sample in samples]


def _fitted(
    learner: Learner, samples: Iterator[Sample], workers: Workers
) -> Iterator[tuple[Sample, SolutionSet]]:
    """Each sample with its solution set, in order, drawing only a bounded number ahead."""
    first = next(samples)
    rows, samples = as_regressors(first[0]), itertools.chain([first], samples)
    numbers, threads = rows.samples * rows.dim, workers if isinstance(workers, int) else 0
    if threads == 1 or (threads and numbers < _TASK_NUMBERS):  # small fits hold the GIL
        yield from ((sample, SolutionSet(learner, *sample)) for sample in samples)
        return
    per_task = min(max(_TASK_NUMBERS // numbers, 1), _MOST_TRIALS_PER_TASK)
    at_once = min(max(_NUMBERS_IN_FLIGHT // numbers, 2), _TASKS_PER_THREAD * threads or _MOST_TASKS)
    batches = iter(lambda: list(itertools.islice(samples, per_task)), [])

    def draw() -> list[list[Sample]]:
        return list(itertools.islice(batches, at_once))

    window = draw()
    while window:
        tasks = [(_fit_all, learner, batch) for batch in window]
        if threads:  # the first task is the calling thread's, so it draws while the others fit
            following, *fits = map_tasks(operator.call, [(draw,), *tasks], workers)
        else:
            fits, following = map_tasks(operator.call, tasks, workers), draw()
        for batch, sets in zip(window, fits, strict=True):
            yield from zip(batch, sets, strict=True)
        window = following


def _checked(risk: Risk) -> Risk:
    return lambda coef: as_float("risk(coef)", np.squeeze(risk(coef.copy())).tolist())


def simulate_failure(
    generate: Generate,
    risk: Risk,
    n: ArrayLike,
    epsilon: ArrayLike,
    *,
    best_risk: float,
    loss: Loss = "squared",
    constraint: Constraint = None,
    deficiency: float = 0.0,
    intercept: bool = False,
    trials: int = 1000,
    confidence: float = 0.95,
    rng: Seed = None,
    workers: Workers = 1,
    progress: bool = False,
) -> Simulation:
    """Estimate the probability that n rows misidentify the system, eq. (6), for your own problem.

    A trial draws a sample and minimises its empirical risk. It fails if some weights within
    `deficiency` of that minimum have a true risk above `best_risk` + `epsilon`. The whole set is
    covered for squared loss without a constraint, and for one weight with a convex loss.
    Otherwise it is searched, and with a positive `deficiency` trials may stay undecided; `.high`
    counts those as failures. A minimiser of several weights is taken as unique unless the fit is
    `NOT_UNIQUE`, and that of a `Truncated` loss as global.

    Parameters
    ----------
    generate
        `generate(n, rng)` returns new arrays (X, y) with n rows, drawn from the Generator `rng`.
    risk
        `risk(coef)` returns the expected loss of the weights on a new row. For a `Truncated`
        loss that is the loss before truncation. An intercept is the last entry of `coef`.
    n, epsilon
        The number of rows and the excess risk allowed. They broadcast; each n is simulated once.
    best_risk
        The least value of `risk` within `constraint`.
    loss, constraint, intercept
        As in `minimize_risk`.
    deficiency
        δ, below `epsilon`.
    trials
        The number of samples to draw for each n.
    confidence
        The level of the interval.
    rng
        A seed or a Generator.
    workers
        A thread count or an Executor, for the fits; the result is the same for all. `generate`,
        `risk` and your own loss run on the calling thread, so they need not be picklable.
        Threads serve samples of 131,072 numbers or more; smaller ones gain only from processes.
    progress
        Show a progress bar.
    """
    for name, function in (("generate", generate), ("risk", risk)):
        if not callable(function):
            raise TypeError(f"{name} must be a function; got {reprlib.repr(function)}")
    n, epsilon = as_whole("n", n), as_operand("epsilon", epsilon, 0)
    common_shape(n=n, epsilon=epsilon)
    best_risk = as_float("best_risk", best_risk)
    deficiency = as_float("deficiency", deficiency, 0, math.inf, "[)")
    require("deficiency", deficiency, deficiency < epsilon, "below epsilon")
    trials, confidence = as_count("trials", trials, 1), as_float("confidence", confidence, 0, 1)
    finest = float(np.min(epsilon, initial=np.finfo(float).max))
    intercept = as_flag("intercept", intercept)
    learner = Learner(as_loss(loss), constraint, deficiency, intercept, tie=_TIE * finest)
    workers, key, risk = as_workers(workers), draw_key(rng, "simulation"), _checked(risk)

    found, ceiling = np.empty((2, *np.shape(n), trials))
    status = np.zeros(np.shape(n), dtype=np.int64)
    workers, done = 1 if callable(plain_loss(loss)) else workers, itertools.count(1)
    with progress_bar(progress, found.size) as report:
        for index, size in np.ndenumerate(n):
            generator = np.random.default_rng([key, int(size)])
            samples = (_draw(generate, int(size), generator) for _ in range(trials))
            for trial, (sample, solutions) in enumerate(_fitted(learner, samples, workers)):
                worst, ceiling[*index, trial] = solutions.worst_risk(*sample, risk)
                if worst < best_risk - _BEST_RISK_ERROR * finest:
                    raise ValueError(
                        f"best_risk must be the least value of risk; got {best_risk!r},"
                        f" but a fit has {worst!r}"
                    )
                found[*index, trial] = worst
                status[index] |= solutions.status
                report(next(done))

    excess, allowed = found - best_risk, np.expand_dims(epsilon, -1)
    failures = np.count_nonzero(excess > allowed, axis=-1)
    possible = np.count_nonzero(ceiling - best_risk > allowed, axis=-1)
    return Simulation(
        value=failures / trials,
        low=binomial_interval(failures, trials, confidence)[0],
        high=binomial_interval(possible, trials, confidence)[1],
        failures=failures,
        undecided=possible - failures,
        trials=trials,
        confidence=confidence,
        excess=np.moveaxis(excess, -1, 0),
        status=status | np.where(possible > failures, Status.UNFINISHED, Status.OK),
        _causes={Status.UNFINISHED: np.where(possible > failures, _UNDECIDED, _OPEN_GAP)},
    )
