"""Threads, forks and interrupts. `make sanitize` runs these under ASan and UBSan."""

import gc
import multiprocessing
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import cubic_sample, draw

import robic


def job(n_jobs):
    x, y = cubic_sample(450)
    X, counts, _, options = draw("binomial", 45_000, 3, contamination=0.1)
    picks = robic.select_many(x[..., None], y, robic.polynomials(range(1, 6)), n_jobs=n_jobs)
    large = robic.fit(X, counts, beta=0.37, n_jobs=n_jobs, **options)
    subsets = robic.select(*draw("gaussian", 60, 11)[:2], robic.all_subsets(), n_jobs=n_jobs)
    return np.r_[picks.values.ravel(), picks.coef.ravel(), large.coef, subsets.values.ravel()]


def test_results_do_not_depend_on_threads_or_concurrent_calls():
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(job, [1, 2, 3, 7])
    for other in others:
        assert_array_equal(other, first)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("robic")]


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_threads():
    before = job(2)
    time.sleep(0.5)  # ASan's allocator is not fork-safe while a joined thread is still exiting
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(job, [2]).get(300), before)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("replicates", [1, 10**4])
def test_an_interrupt_stops_a_long_job(n_jobs, replicates):
    X, y, _, _ = draw("gaussian", 100_000, 60)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    gc.disable()  # Python ignores an interrupt that lands in a collector's callback
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            rule = robic.ICB(betas=np.linspace(0.1, 2, 10_000))
            robic.fit_many(X, np.broadcast_to(y, (replicates, len(y))), beta=rule, n_jobs=n_jobs)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
        gc.enable()
