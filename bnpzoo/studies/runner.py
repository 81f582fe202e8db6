"""Running a study's tasks: here, in local processes, or on a Dask cluster.

A task's result depends on the task alone, so neither the order nor the number of workers matters.
"""

import pickle
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import closing, contextmanager
from functools import cache, cached_property, lru_cache, partial
from itertools import islice
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from .._common import PATIENCE
from ..data.inputs import whole
from ..engines.run import available_cores
from ..sets.field import SamplingWarning
from ..storage.tree import digest
from . import journal
from .journal import Results, Task
from .processes import Pool

Path = str | PathLike[str] | None
_unpacked = lru_cache(maxsize=1)(pickle.loads)  # so that a worker keeps what its tasks share


class Where(NamedTuple):
    """How a study is run. None of it can change the results."""

    path: Path
    workers: int | None
    client: Any
    progress: bool


def listed(name: str, values: Any) -> list[Any]:
    """One value or several, as a list without repeats."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    items = list(dict.fromkeys(values)) if several else [values]
    if not items:
        raise ValueError(f"{name} is empty")
    return items


def generator(seed: int, *names: Any) -> np.random.Generator:
    """A stream of its own for each list of names, whatever else the study holds."""
    return np.random.default_rng([seed, int(digest(names), 16)])


def cause(error: Exception) -> str:
    """An error in one line."""
    text = " ".join(str(error).split())[:300]
    return text if type(error) in (ValueError, RuntimeError) else f"{type(error).__name__}: {text}"


@cache
def _threads() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def _steady() -> Iterator[None]:
    """Threaded BLAS adds in an order that depends on the machine. Studies count bad mixing."""
    with (
        _threads().limit(limits=1),
        warnings.catch_warnings(action="ignore", category=SamplingWarning),
    ):
        yield


class _Parcel:
    """A study's work on a Dask worker, which drops it when the study ends."""

    def __init__(self, packed: bytes) -> None:
        self.packed = packed

    def __reduce__(self) -> tuple:
        return _Parcel, (self.packed,)

    @cached_property
    def work(self) -> Callable[..., Any]:
        return pickle.loads(self.packed)

    def __call__(self, *task: Any) -> Any:
        return self.work(*task)


def _perform(work: Callable[..., Any] | bytes, task: Task) -> Any:
    function = _unpacked(work) if isinstance(work, bytes) else work
    with _steady():
        return journal.plain(function(*task))


def _packed(work: Callable[..., Any]) -> bytes:
    import cloudpickle

    try:
        return cloudpickle.dumps(work)
    except (TypeError, pickle.PicklingError) as error:
        raise ValueError(
            f"this study cannot be sent to workers ({error}); pass workers=1"
        ) from None


def _in_pool(pool: Pool, work: bytes, task: Task) -> Any:
    try:
        return pool.call(_perform, work, task)
    except ChildProcessError:  # once may be bad luck, such as the system running short of memory
        return pool.call(_perform, work, task)


def _gather(submit: Callable[[Task], Any], tasks: list[Task], window: int) -> Iterator[tuple]:
    """Tasks and their results as they finish, with a bounded number under way."""
    waiting, running = iter(tasks), dict[Any, Task]()
    try:
        while True:
            running |= {submit(task): task for task in islice(waiting, window - len(running))}
            if not running:
                return
            done = futures.wait(running, return_when=futures.FIRST_COMPLETED).done
            for future in sorted(done, key=lambda f: f.exception() is not None):  # keep what worked
                yield running.pop(future), future.result()
    finally:
        for future in running:
            future.cancel()


def _execute(work: Callable[..., Any], tasks: list[Task], workers: int, client: Any) -> Any:
    if client is not None:
        cluster = client.get_executor(pure=False)
        size = 16 * max(4, sum(client.nthreads().values()))
        # Sent once. Unlike scattered data, it is made again if its worker dies.
        parcel = client.submit(_Parcel, _packed(work), pure=False)
        try:
            with _steady():  # else workers that are threads of this process undo each other's
                yield from _gather(partial(cluster.submit, _perform, parcel), tasks, size)
        finally:
            parcel.release()
    elif min(workers, len(tasks)) <= 1:
        yield from ((task, _perform(work, task)) for task in tasks)
    else:
        with futures.ThreadPoolExecutor(workers) as threads, closing(Pool()) as pool:
            perform = partial(_in_pool, pool, _packed(work))
            yield from _gather(lambda task: threads.submit(perform, task), tasks, 2 * workers)


def _alike(one: Any, other: Any) -> bool:
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_alike, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return bool(np.isclose(one, other, rtol=1e-5, atol=0, equal_nan=True))
    return bool(one == other)


def run(
    study: str,
    settings: dict[str, Any],
    work: Callable[..., Any],
    tasks: list[Task],
    where: Where,
    recheck: Callable[[Task], bool] = lambda _: False,
) -> Results:
    """`work(*task)` for every task that the study's file does not already hold.

    No record of settings can tell whether a user's function has changed, so saved tasks that
    `recheck` picks are run again, and must give what they gave before.
    """
    from tqdm import tqdm

    path, workers, client, progress = where
    if client is not None and (workers is not None or not hasattr(client, "get_executor")):
        raise ValueError("client must be a dask.distributed.Client, and then takes no workers=")
    count = available_cores() if workers is None else whole("workers", workers, 1)
    with journal.opened(path, study, settings) as (results, add):
        for task in filter(recheck, results):
            if not _alike(_perform(work, task), results[task]):
                raise ValueError(
                    f"{path} holds a study with other settings (your functions no longer give the "
                    f"saved result for {task}); restore them, or use another file"
                )
        left = [task for task in tasks if task not in results]
        delay = PATIENCE * (study != "comparison")  # a delayed bar waits for the first task to end
        shown = {"delay": delay, "mininterval": 0.5, "file": sys.stderr, "disable": not progress}
        with (
            tqdm(desc=study, total=len(tasks), initial=len(tasks) - len(left), **shown) as bar,
            closing(_execute(work, left, count, client)) as finished,
        ):
            for task, result in finished:
                add(task, result)
                bar.update()
        return results
