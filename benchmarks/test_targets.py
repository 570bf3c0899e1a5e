"""The jobs that have a target. One thread and the robust start, unless stated."""

import subprocess
import sys
from functools import partial

import numpy as np
import numpy_reference
import peers
import pytest
from compiled_peer import compiled_icb
from scipy import stats
from support import cubic_sample, draw

import robic

DEGREES = robic.polynomials(range(1, 6))


def slides(x, y, **options):
    return partial(robic.select_many, x[..., None], y, DEGREES, **{"n_jobs": 1} | options)


def fit(X, y, **options):
    return lambda: robic.fit(X, y, **{"beta": 0.5, "n_jobs": 1} | options).coef


def gaussian(n, p):
    return draw("gaussian", n, p, contamination=0.1)[:2]


@pytest.mark.parametrize(
    ("n", "start", "target"),
    [
        (100, "mle", 45),
        (100, "robust", 28),
        (50, "robust", 18),
        (203, "robust", 18),
        (400, "robust", 18),
    ],
)
def test_slides_against_batched_numpy(versus, n, start, target):
    x, y = cubic_sample(2000, n)
    name = f"2,000 of the slides' selections, n = {n}, {start} start"
    peer = partial(numpy_reference.batched_icb, x[:250], y[:250])
    versus(name, slides(x, y, start=start), "batched NumPy", peer, 8, target)


@pytest.mark.parametrize(("start", "target"), [("mle", 5.5), ("robust", 3.5)])
def test_slides_against_numba(versus, start, target):
    x, y = cubic_sample(2000)
    ours, peer = slides(x, y, start=start), partial(compiled_icb, x, y)
    assert np.isclose(peer(), slides(x, y, start="mle")().values, 1e-3, 1e-3).mean() > 0.9
    versus(f"The same, n = 100, {start} start", ours, "Numba", peer, target=target)


def test_slides_against_the_loop(versus):
    x, y = cubic_sample(2000)

    def loop():
        return list(map(numpy_reference.reweighted_fits, x[:10], y[:10]))

    versus("The same, n = 100", slides(x, y), "NumPy, one fit at a time", loop, 200, 330)


def test_two_threads_in_a_batch(versus):
    x, y = cubic_sample(4000)
    versus(
        "4,000 of them on two threads",
        slides(x, y, n_jobs=2),
        "one thread",
        slides(x, y),
        target=1.8,
    )


def test_two_threads_in_one_fit(versus):
    data = gaussian(10**6, 20)
    versus(
        "fit, n = 1,000,000, p = 20, two threads",
        fit(*data, n_jobs=2),
        "one thread",
        fit(*data),
        target=1.6,
    )


@pytest.mark.parametrize(
    ("n", "p", "target"), [(100, 3, 25), (2001, 9, 8), (3000, 10, 8), (5003, 12, 8)]
)
def test_one_fit(versus, n, p, target):
    data = gaussian(n, p)
    versus(f"fit, n = {n:,}, p = {p}", fit(*data), "RLM", peers.rlm(*data), target=target)


@pytest.mark.parametrize(("n", "p"), [(100, 3), (1500, 20), (20_000, 20)])
def test_one_high_breakdown_fit(versus, n, p):
    data = gaussian(n, p)
    versus(f"fit, n = {n:,}, p = {p}", fit(*data), "pylmrob", peers.lmrob(*data), target=50)


def test_one_selection(versus):
    x, y = (array[0] for array in cubic_sample(1))
    peer = peers.rlm(x[:, None] ** [1, 2, 3], y)
    versus(
        "select, 50 candidates, n = 100",
        lambda: robic.select(x, y, DEGREES).coef,
        "one RLM",
        peer,
        target=5,
    )


def test_all_subsets(versus):
    X, y = gaussian(100, 8)
    ours = partial(robic.select, X, y, robic.all_subsets(), n_jobs=1)
    versus("all subsets of 8 columns, n = 100", ours, "256 RLM", peers.rlm(X[:, :4], y), 256, 30)


@pytest.mark.parametrize(
    ("n", "p", "limit"),
    [
        (10**6, 20, 0.8),
        (300_000, 2, 1.5),
        (300_000, 9, 1.5),
        (300_000, 27, 1.5),
        (300_000, 50, 1.5),
    ],
)
def test_large_fit(versus, n, p, limit):
    data = gaussian(n, p)
    versus(f"fit, n = {n:,}, p = {p}", fit(*data), "lstsq", peers.lstsq(*data), target=1 / limit)


@pytest.mark.parametrize("family", ["poisson", "bernoulli", "binomial"])
@pytest.mark.parametrize("n", [100, 200_000])
def test_counts(versus, family, n):
    X, y, _, options = draw(family, n, 4, contamination=0.05)
    versus(
        f"fit, {family}, n = {n:,}, p = 4",
        fit(X, y, **options),
        *peers.one_fit(X, y, **options),
        target=4,
    )


@pytest.mark.parametrize("family", ["poisson", "bernoulli", "binomial"])
@pytest.mark.parametrize(("n", "p", "target", "reached"), [(97, 4, 6, 4.4), (20_000, 4, 4, 1.5)])
def test_selections_of_counts(versus, family, n, p, target, reached):
    """Ten betas of each model, beside one GLM of each."""
    X, y, _, options = draw(family, n, p, contamination=0.05)
    ours = partial(robic.select, X, y, robic.nested(), n_jobs=1, **options)
    fits = [peers.one_fit(X[:, : width + 1], y, **options)[1] for width in range(p)]
    name = f"select, {family}, n = {n:,}, {p} models"
    versus(name, ours, f"{p} GLM", lambda: [each() for each in fits], 1, target, reached)


@pytest.mark.parametrize(
    ("family", "target"), [("negbin", 3), ("gamma", 3), ("betabinomial", None)]
)
@pytest.mark.parametrize("n", [100, 2000, 200_000])
def test_families_with_a_dispersion(versus, family, target, n):
    X, y, _, options = draw(family, n, 4)
    name = f"fit, {family}, n = {n:,}, p = 4"
    versus(name, fit(X, y, **options), *peers.one_fit(X, y, **options), target=target)


@pytest.mark.parametrize("family", ["poisson", "binomial", "exponential"])
def test_the_test_for_overdispersion_costs_little(versus, family):
    X, Y, _, options = zip(*(draw(family, 200, 3, seed) for seed in range(300)), strict=True)
    trials = np.array([each["trials"] for each in options]) if family == "binomial" else None
    ours = partial(robic.fit_many, np.array(X), np.array(Y), family=family, trials=trials, n_jobs=1)
    name = f"300 default fits, {family}, n = 200"
    versus(name, ours, "dispersion=False", partial(ours, dispersion=False))


def test_many_trials(versus):
    X, _, coef, _ = draw("gaussian", 300, 3)
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 40_001, 300)
    y = rng.binomial(trials, 1 / (1 + np.exp(-coef[0] - X @ coef[1:])))
    ours = fit(X, y, family="binomial", trials=trials, beta="auto")
    name = "default fit, binomial, up to 40,000 trials in 300 rows"
    versus(name, ours, *peers.one_fit(X, y, "binomial", trials), target=1 / 5)


def test_prediction_intervals_for_counts(versus):
    X, y, _, options = draw("poisson", 20_000, 3)
    result = robic.fit(X[:500], y[:500], **options)
    peer = partial(stats.poisson.ppf, [[0.025], [0.975]], result.predict(X))
    name = "predict_interval, poisson, 20,000 rows"
    versus(name, partial(result.predict_interval, X), "SciPy's ppf", peer, target=1 / 3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("γ", {"divergence": "gamma"}),
        ("the expected penalty", {"criterion": robic.ICB(penalty="expected")}),
        ("ConsistentICB", {"criterion": robic.ConsistentICB()}),
        ("Averaged", {"criterion": robic.Averaged()}),
    ],
)
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_variants_cost_little(versus, name, options, family):
    x, y = cubic_sample(1000 if family == "gaussian" else 100)
    y = y if family == "gaussian" else np.random.default_rng(0).poisson(np.exp(1 + y.clip(max=3)))
    ours, plain = slides(x, y, family=family, **options), slides(x, y, family=family)
    versus(f"select_many with {name}, {family}", ours, "the default", plain, target=1 / 1.2)


def test_the_runner_adds_little(versus):
    ours = partial(robic.simulate, robic.scenarios.shift(), DEGREES, replicates=4000, n_jobs=1)
    versus(
        "simulate, 4,000 replicates",
        ours,
        "select_many",
        slides(*cubic_sample(4000)),
        target=1 / 1.2,
    )


def test_time_is_linear(versus):
    large, small = fit(*gaussian(3 * 10**6, 10)), fit(*gaussian(3 * 10**5, 10))
    versus("fit, n = 3,000,000, p = 10", large, "10 of a tenth the rows", small, 10)


def test_time_is_linear_in_replicates(versus):
    many, few = slides(*cubic_sample(10_000)), slides(*cubic_sample(1000))
    versus("select_many, 10,000 replicates", many, "10 of a tenth as many", few, 10)


def run(script):
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.parametrize("replicates", [10**5, 10**6])
def test_a_study_has_flat_memory(benchmark, note, replicates):
    script = (
        "import robic; s = robic.scenarios.shift(); "
        f"robic.simulate(s, s.models, replicates={replicates}, keep_replicates=False, n_jobs=2); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    peak, time = int(benchmark.pedantic(run, [script])) / 1000, benchmark.stats.stats.min
    note(
        f"{replicates:,} replicates, two threads: {peak:.0f} MB, {replicates / time:,.0f} a second"
    )


def test_import_time(benchmark, note):
    script = (
        "import numpy, time; t = time.perf_counter(); import robic; print(time.perf_counter() - t)"
    )
    times = []
    benchmark.pedantic(lambda: times.append(float(run(script))), rounds=5)
    note(f"import robic adds {1000 * min(times):.0f} ms to NumPy's import")
