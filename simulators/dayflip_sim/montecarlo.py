"""Seeded runs on all cores, and what they say about an estimator."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar
from zlib import crc32

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from dayflip_sim.report import progress

T = TypeVar("T")
Job = Callable[[np.random.Generator], T]

BATCH = 10


class Figure(NamedTuple):
    """A mean over runs, and its Monte Carlo standard error.

    >>> f"{Figure.of([1, 2, 3]):.2f}"
    '2.00 ± 0.58'
    """

    value: float
    se: float

    @classmethod
    def of(cls, runs: ArrayLike) -> "Figure":
        values = np.asarray(runs, dtype=float)
        return cls(float(values.mean()), float(values.std(ddof=1) / np.sqrt(values.size)))

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ± {self.se:{spec.lstrip('+')}}"


def replicate(
    jobs: Sequence[tuple[str, Job[T]]], runs: int, seed: int = 0, workers: int | None = None
) -> list[list[T]]:
    """Call each (stream, job) `runs` times, with a progress bar. `workers` is all cores if None.

    A run's generator depends only on the seed, the stream's name and the run's number. So jobs
    that share a name meet the same luck, and no result depends on the workers or the other jobs.

    >>> one, other = replicate([("a", lambda rng: rng.random())] * 2, runs=3, workers=1)
    >>> one == other, len(set(one))
    (True, 3)
    """
    batches = [
        (index, range(start, min(start + BATCH, runs)))
        # Interleaved, so that the time remaining is honest when jobs differ in cost.
        for start in range(0, runs, BATCH)
        for index in range(len(jobs))
    ]
    results: list[list[T]] = [[] for _ in jobs]
    with progress() as bar, threadpool_limits(1):
        task = bar.add_task("Runs", total=runs * len(jobs))
        finished = Parallel(workers or -1, return_as="generator")(
            delayed(_run_batch)(*jobs[index], seed, numbers) for index, numbers in batches
        )
        for (index, numbers), batch in zip(batches, finished, strict=True):
            results[index] += batch
            bar.advance(task, len(numbers))
    return results


def _run_batch(stream: str, job: Job[T], seed: int, numbers: range) -> list[T]:
    return [job(np.random.default_rng([seed, crc32(stream.encode()), run])) for run in numbers]
