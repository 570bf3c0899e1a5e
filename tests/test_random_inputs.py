"""Seeded hostile input, threads and forks. `make sanitize` runs these under ASan and UBSan."""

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
from support import FAMILIES, cubic_sample, draw

import robic

ODD = [0, 1, -1, 1e-320, 1e-300, 1e15, 1e150, 1e300, -1e300, 1.79e308, -1.79e308, np.inf, np.nan]
RULES = [robic.ICB(), robic.Averaged(), robic.AIC(), robic.GIC([0, 0.3, 9]), robic.AICR(100)]


def hostile(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice(
        [rng.integers(1, 35), rng.integers(250, 265), rng.integers(1500, 1900)], p=[0.8, 0.15, 0.05]
    )
    X, y, _, options = draw(
        rng.choice(FAMILIES), n, rng.integers(0, 13), seed, rng.choice([0, 0.2])
    )
    if rng.random() < 0.3:
        X, y = X.round(), y.round()
    for array in (X, y):
        if rng.random() < 0.3:
            array[rng.random(array.shape) < rng.choice([0.03, 0.5, 1])] = rng.choice(ODD)
    if rng.random() < 0.2:
        options["weights"] = (
            rng.choice([0, 1e-300, 0.3, 1, 1e15], n) if rng.random() < 0.5 else rng.random(n)
        )
    if rng.random() < 0.2:
        options["offset"] = rng.choice([0, 1, rng.choice(ODD)], n)
    options |= {"divergence": rng.choice(["dpd", "gamma"]), "start": rng.choice(["robust", "mle"])}
    options |= {"intercept": rng.random() < 0.8, "missing": rng.choice(["raise", "drop"])}
    searches = [robic.nested(), robic.all_subsets(1), robic.stepwise(max_size=2)]
    models = robic.polynomials([1, 4, 11]) if X.shape[1] == 1 else searches[rng.integers(3)]
    return X, y, models, RULES[rng.integers(len(RULES))], options


def check(seed):
    X, y, models, rule, options = hostile(seed)
    try:
        selection = robic.select(X, y, models, rule, **options)
    except ValueError as error:
        assert not isinstance(error, np.linalg.LinAlgError)
        return False
    assert selection.best.status in ("converged", "exact_fit")
    assert selection.best.scale >= 0 and not np.isnan(selection.values).all()
    assert "Outlying rows" in repr(selection.best) and "Chosen" in repr(selection)
    picks = robic.select_many(X, [y, y], models, rule, **options)
    assert_array_equal(picks.coef[0], picks.coef[1])
    return True


@pytest.mark.filterwarnings("ignore::robic.FitWarning")
@pytest.mark.parametrize("block", range(10))
def test_hostile_input_gives_a_result_or_a_clear_error(block):
    assert sum(map(check, range(100 * block, 100 * block + 100))) > 30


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
