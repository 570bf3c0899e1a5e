"""Lets the threads of one run call the user's functions one at a time.

A function may close over an estimator, fill a buffer or seed NumPy's global stream, and nothing
shows that from outside. Taking turns gives such a function the results of a single thread.
"""

import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from typing import Any
from weakref import WeakValueDictionary

from robic._backend.parallel import check_cancelled


class Turns:
    """The lock and the stop signal of one run. Copies unpickled in one process are one object.

    The key is unique, so an executor that caches by arguments, as Dask's does by default, never
    takes a chunk of this run for one of an earlier run.
    """

    def __init__(self, key: str) -> None:
        self._key, self._lock, self._stopped = key, threading.RLock(), False

    def __reduce__(self) -> tuple[Any, ...]:
        return turns_of_run, (self._key,)

    def stop(self) -> None:
        """Makes chunks on the threads of a user's executor give up at their next call."""
        self._stopped = True

    @contextmanager
    def take(self, alone: bool = True) -> Iterator[None]:
        """Surrounds one call. A call that shares no state need not be `alone`. Turns may nest."""
        with self._lock if alone else nullcontext():
            check_cancelled()
            if self._stopped:
                raise CancelledError
            yield

    def call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        with self.take():
            return function(argument)


_runs: WeakValueDictionary[str, Turns] = WeakValueDictionary()
_runs_lock = threading.Lock()


def turns_of_run(key: str | None = None) -> Turns:
    """Those of the run with this key, or of a new run."""
    key = key or uuid.uuid4().hex
    with _runs_lock:
        return _runs.setdefault(key, Turns(key))
