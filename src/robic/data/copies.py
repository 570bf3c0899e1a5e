"""Results are lazy, so they hold their own copy of the data, which the caller cannot change."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from robic._backend import parallel
from robic._typing import Floats
from robic.data.data import ARRAYS, Data

SHARED_COPY = 2**19  # numbers; from here a copy outlasts the start of a thread several times


def copy_size(array: Floats) -> int:
    """Less than its size where entries share memory, as in a broadcast or a sliding window."""
    if not array.size or any(step < 0 or step % array.itemsize for step in array.strides):
        return array.size
    last = sum((n - 1) * step for n, step in zip(array.shape, array.strides, strict=True))
    return min(last // array.itemsize + 1, array.size)


def _large_copy(array: Floats, n_jobs: int) -> Floats:
    if (size := copy_size(array)) < array.size:
        memory = as_strided(array, (size,), (array.itemsize,)).copy()
        return as_strided(memory, array.shape, array.strides, writeable=False)
    copy, threads = np.empty_like(array), parallel.thread_count(n_jobs)
    axis = 0 if len(array) >= threads else 1  # share out the replicates, or else the rows
    parts = zip(*(np.array_split(each, threads, axis) for each in (copy, array)), strict=True)
    list(parallel.threaded_map(lambda pair: np.copyto(*pair), parts, threads))
    return copy


def copied(data: Data, n_jobs: int) -> Data:
    fields: list[Any] = list(data)
    for place in range(1, len(ARRAYS) + 1):
        if (array := fields[place]) is not None:
            fields[place] = array.copy() if array.size < SHARED_COPY else _large_copy(array, n_jobs)
    return Data._make(fields)
