"""Threads that do not outlive a call, and the progress bar."""

import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from robic import _limits

Item = TypeVar("Item")
Result = TypeVar("Result")
Enlist = Callable[[Callable[[], None]], None]

MAX_THREADS = 256  # more than any one machine gains from
QUEUED_PER_THREAD = 3  # so that threads stay busy while an earlier, slower item is awaited
SIGNAL_WAIT = 0.1  # seconds; Ctrl-C feels immediate within this
BAR_DELAY = 2  # seconds; nobody wonders about a shorter wait
_worker = threading.local()


def check_n_jobs(n_jobs: object) -> int:
    if type(n_jobs) is not int:
        n_jobs = 1 if n_jobs is None else _limits.integer(n_jobs, "n_jobs", -MAX_THREADS)
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0; use 1 for one thread, or -1 for one per core")
    return n_jobs


def thread_count(n_jobs: int) -> int:
    """-1 is every core that this process may use, -2 all but one, and so on."""
    if n_jobs < 0:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        n_jobs += cores + 1
    return min(max(n_jobs, 1), MAX_THREADS)


def check_cancelled() -> None:
    """Kernels call this now and then, so that a worker stops when its caller has."""
    cancelled = getattr(_worker, "cancelled", None)
    if cancelled is not None and cancelled.is_set():
        raise CancelledError


@contextmanager
def thread_pool(threads: int) -> Iterator[Executor]:
    """On leaving, cancels the waiting tasks and signals the running ones to stop."""
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(threads, "robic", lambda: setattr(_worker, "cancelled", cancelled))
    try:
        yield pool
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


@contextmanager
def spare_threads(threads: int) -> Iterator[Enlist | None]:
    """For a kernel that shares out the rows of one data set. The caller is one of the threads."""
    if threads == 1:
        yield None
        return
    with thread_pool(threads - 1) as pool:

        def enlist(task: Callable[[], None]) -> None:
            for _ in range(threads - 1):
                pool.submit(task)

        yield enlist


def _finished(future: Future[Result]) -> Future[Result]:
    # An endless wait can miss Ctrl-C, as it does once Polars has installed its handler.
    while not future.done():
        wait([future], SIGNAL_WAIT)
    return future


def bounded_map(
    executor: Executor,
    job: Callable[[Item], Result],
    items: Iterable[Item],
    in_flight: int,
    retry: bool = False,
) -> Iterator[Result]:
    """`executor.map`, with at most `in_flight` items submitted and not yet consumed.

    With `retry`, an item that fails is run once more: Dask reports an error for a result that
    arrives just as its worker is lost.
    """
    remaining = iter(items)
    pending: deque[tuple[Item, Future[Result]]] = deque()
    try:
        while True:
            for item in islice(remaining, in_flight - len(pending)):
                pending.append((item, executor.submit(job, item)))
            if not pending:
                return
            item, future = pending[0]
            if retry and _finished(future).exception() is not None:
                pending[0] = item, executor.submit(job, item)
            result = _finished(pending[0][1]).result()
            pending.popleft()
            yield result
    finally:
        for _, future in pending:
            future.cancel()


def threaded_map(
    job: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Results in order. Close the iterator to stop the threads."""
    if threads <= 1:
        for item in items:  # `map` would take a user's StopIteration for the end of the items
            yield job(item)
        return
    with thread_pool(threads) as pool:
        yield from bounded_map(pool, job, items, QUEUED_PER_THREAD * threads)


def check_progress(progress: object) -> None:
    if progress not in ("auto", True, False):
        raise ValueError(f"progress must be 'auto', True or False, not {progress!r}")


@cache
def _bar_class() -> Any:
    from tqdm import TqdmWarning

    # In a notebook without ipywidgets the import warns, and gives a text bar, which serves as well.
    with warnings.catch_warnings(action="ignore", category=TqdmWarning):
        from tqdm.auto import tqdm
    return tqdm


@contextmanager
def progress_bar(
    progress: bool | str, total: int, unit: str, done: int = 0
) -> Iterator[Callable[[int], object]]:
    """Yields the function that advances it. "auto" shows long runs, to a person only."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not progress or (progress == "auto" and not watched):
        yield lambda count: None
        return
    tqdm = _bar_class()
    delay = BAR_DELAY if progress == "auto" else 0
    with tqdm(total=total, initial=done, unit=f" {unit}", unit_scale=True, delay=delay) as bar:
        yield bar.update
