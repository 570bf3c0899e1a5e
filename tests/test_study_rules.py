"""Users' rules and generators in a study, against risks computed by hand."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge, SGDRegressor

import robic
from robic import scenarios
from robic.sklearn import DivergenceRegressor

REPLICATES = 12


def linear(rng, n=40, m=25):
    X = rng.normal(size=(n + m, 2))
    y = 1 + X @ [2, -1] + 3 * rng.normal(size=n + m)
    return X[:n], y[:n], X[n:], y[n:]


def run(generator, rules, models=None, **options):
    return robic.simulate(generator, models, rules, replicates=REPLICATES, **options)


def samples(generator):
    for r in range(REPLICATES):
        yield generator(np.random.default_rng(np.random.SeedSequence(0, spawn_key=[r])))


def risks(generator, predict):
    return [np.mean((predict(X, y, Xt) - yt) ** 2) for X, y, Xt, yt in samples(generator)]


def least_squares(X, y):
    return np.linalg.lstsq(sm.add_constant(X), y)[0]


OLS_RISKS = risks(linear, lambda X, y, Xt: sm.add_constant(Xt) @ least_squares(X, y))


def test_a_polynomial_far_from_the_origin_has_the_risk_that_it_has_near_it():
    def curve(origin, rng):
        x = (2000 + rng.random(130)) - 2000  # so that adding the origin is exact
        y = np.sin(6 * x) + 0.2 * rng.normal(size=130)
        return origin + x[:80], y[:80], origin + x[80:], y[80:]

    rules = {"plain": robic.AIC(), "robust": robic.ICB(), "averaged": robic.Averaged()}
    far, near = (run(partial(curve, at), rules, robic.polynomials([5])) for at in (2000, 0))
    expected = risks(partial(curve, 0), lambda x, y, xt: np.polyval(np.polyfit(x, y, 5), xt))
    assert_allclose(far.pmse["plain"], expected, rtol=1e-8)
    for rule in rules:
        assert_allclose(far.pmse[rule], near.pmse[rule], rtol=1e-7, equal_nan=False)


@pytest.mark.parametrize(
    ("models", "coef"),
    [
        (None, [1]), (None, [2, -1]), (None, [1, 2, -1, 0]), (robic.nested(), [1, 2]),
        (None, []), (robic.polynomials([1, 2]), [1, 1, 1, 1]), (robic.polynomials(3), np.eye(2)),
    ],
)  # fmt: skip
def test_the_wrong_number_of_coefficients_is_a_failure(models, coef):
    scenario = scenarios.clean() if hasattr(models, "degrees") else linear
    with pytest.warns(robic.FitWarning, match="coefficients"):
        study = run(scenario, {"rule": lambda X, y: coef}, models)
    assert (study.status["rule"] == "error").all()


class Stateful:
    def __call__(self, X, y):
        self.coef = least_squares(X, y)
        time.sleep(0.001)  # lets another thread in
        return self

    def predict(self, X):
        return sm.add_constant(X) @ self.coef


@pytest.mark.parametrize("own_pool", [False, True])
def test_rules_and_generators_with_state_are_right_under_threads(own_pool):
    shared, buffers = Stateful(), [np.empty_like(a) for a in next(samples(linear))]

    def reusing(rng):
        for buffer, values in zip(buffers, linear(rng), strict=True):
            buffer[:] = values
            time.sleep(0.0005)
        return tuple(buffers)

    rules = {
        "coefficients": least_squares, "object": shared, "method": shared.__call__,
        "closure": lambda X, y: shared(X, y), "estimator": Ridge(0).fit,
        "partial": partial(Ridge(0).fit, sample_weight=None),
    }  # fmt: skip
    with ThreadPoolExecutor(4) as pool:
        study = run(reusing, rules, n_jobs=4, chunk_size=1, executor=pool if own_pool else None)
    for name in rules:
        assert_allclose(study.pmse[name], OLS_RISKS, err_msg=name)


def test_each_replicate_gets_a_fresh_estimator():
    make = partial(SGDRegressor, warm_start=True, random_state=0, max_iter=2, tol=None)
    estimator = make()
    expected = risks(linear, lambda X, y, Xt: make().fit(X, y).predict(Xt))
    assert_allclose(run(linear, estimator.fit, n_jobs=1).pmse["fit"], expected)
    assert not hasattr(estimator, "coef_")


def test_robics_estimator_is_a_rule():
    study = run(linear, {"estimator": DivergenceRegressor().fit, "fit": robic.fit})
    for field in (study.pmse, study.scale, study.beta):
        assert_allclose(field["estimator"], field["fit"], equal_nan=False)


def test_statsmodels_results_are_rules_and_report_sigma():
    rules = {
        "ols": lambda X, y: sm.OLS(y, sm.add_constant(X)).fit(),
        "glm": lambda X, y: sm.GLM(y, sm.add_constant(X[:, ::-1], prepend=False)).fit(),
        "rlm": lambda X, y: sm.RLM(y, sm.add_constant(X)).fit(),
        "trimmed": lambda X, y: sm.OLS(y[5:], sm.add_constant(X[5:])).fit(),
        "by hand": lambda X, y: least_squares(X[5:], y[5:]),
    }
    study, fits = run(linear, rules), [sample[:2] for sample in samples(linear)]
    for name in ("ols", "glm"):
        assert_allclose(study.pmse[name], OLS_RISKS)
        assert_allclose(study.scale[name], [rules["ols"](*data).mse_resid ** 0.5 for data in fits])
    assert_allclose(study.scale["rlm"], [rules["rlm"](*data).scale for data in fits])
    assert_allclose(study.pmse["trimmed"], study.pmse["by hand"])
    with pytest.warns(robic.FitWarning, match="return a prediction function"):
        run(linear, lambda X, y: sm.OLS(y, np.exp(X)).fit())

    rules = {"ours": robic.AIC(), "sm": lambda X, y: sm.OLS(y, np.vander(X[:, 0], 4)).fit()}
    study = run(scenarios.clean(), rules, robic.polynomials(3))
    assert_allclose(study.pmse["sm"], study.pmse["ours"])


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize("kind", ["scalar", "as many rows", "their own"])
def test_offsets_and_trials_reach_the_test_rows(family, kind):
    name, n = "offset" if family == "poisson" else "trials", 40
    train = np.full(n, 3) if kind == "scalar" else 1 + np.arange(n) % 3
    test = {"scalar": train[:25], "as many rows": train, "their own": 1 + np.arange(25) % 4}[kind]
    options = {name: 3 if kind == "scalar" else train, "family": family}

    def generator(rng):
        x, both = rng.normal(size=(n + len(test), 1)), np.r_[train, test]
        mean = np.exp(0.3 * x[:, 0])
        y = rng.poisson(mean * np.exp(both)) if name == "offset" else rng.binomial(both, 0.4)
        return x[:n], y[:n], x[n:], y[n:]

    def glm(X, y):
        if name == "offset":
            return sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), offset=train).fit()
        return sm.GLM(np.c_[y, train - y], sm.add_constant(X), sm.families.Binomial()).fit()

    def predict(X, y, Xt):
        odds = np.exp(sm.add_constant(Xt) @ glm(X, y).params)
        return odds * np.exp(test) if name == "offset" else test * odds / (1 + odds)

    rules = {
        "criterion": robic.AIC(), "statsmodels": glm, "coefficients": lambda X, y: glm(X, y).params,
        "fit": lambda X, y: robic.fit(X, y, beta=0, **options),
    }  # fmt: skip
    study = run(generator, rules, **options, **{f"test_{name}": test} if "own" in kind else {})
    for rule in rules:
        assert_allclose(study.pmse[rule], risks(generator, predict), rtol=1e-5, err_msg=rule)


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        (linear, {"offset": np.arange(40)}, "40 values but there are 25 test rows"),
        (linear, {"test_offset": 1}, "test_offset needs offset"),
        (scenarios.clean(n=32), {"offset": np.arange(32)}, "built-in scenario"),
        (scenarios.binary(), {"trials": 2, "test_trials": 0.5}, "whole numbers"),
    ],
)
def test_values_that_do_not_fit_the_test_rows_are_refused(scenario, options, message):
    with pytest.raises(ValueError, match=message):
        run(scenario, robic.AIC(), **options)


@pytest.mark.parametrize(("part", "name"), [(2, "X_test"), (3, "y_test")])
def test_missing_test_data_is_refused_or_dropped(part, name):
    def gappy(rng):
        sample = linear(rng)
        if sample[1][0] > 3:  # in some replicates only
            sample[part][0] = np.nan
        return sample

    with pytest.raises(ValueError, match=f"{name} is missing .* row 0 of replicate"):
        run(gappy, robic.AIC())
    study = run(gappy, [robic.AIC(), least_squares], missing="drop")
    expected = [
        np.nanmean((np.c_[np.ones(25), Xt] @ least_squares(X, y) - yt) ** 2)
        for X, y, Xt, yt in samples(gappy)
    ]
    assert_allclose(list(study.pmse.values()), [expected] * 2)


@pytest.fixture
def interruptible():
    """A shell's background job starts with SIGINT ignored, and Python then leaves it so."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("own_pool", [False, True])
def test_an_interrupt_stops_a_generator_within_its_chunk(own_pool):
    calls = []

    def slow(rng):
        calls.append(None)
        if len(calls) == 5:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.01)
        return linear(rng)

    with ThreadPoolExecutor(2) as pool, pytest.raises(KeyboardInterrupt):
        robic.simulate(slow, replicates=2000, n_jobs=2, executor=pool if own_pool else None)
    assert len(calls) < 512


def needs_file(path, rng):
    if threading.current_thread() is not threading.main_thread():
        path.read_text()
    return linear(rng)


def test_dask_does_not_replay_an_error(tmp_path):
    from distributed import Client

    generator = partial(needs_file, tmp_path / "input")
    with Client(
        processes=False, dashboard_address=None, host="127.0.0.1", protocol="tcp"
    ) as client:
        with pytest.raises(FileNotFoundError) as kept:  # its traceback keeps the futures alive
            run(generator, least_squares, executor=client.get_executor())
        (tmp_path / "input").touch()
        study = run(generator, least_squares, executor=client.get_executor())
    assert kept.traceback
    assert_allclose(study.pmse["least_squares"], OLS_RISKS)


@pytest.mark.parametrize(
    "make", [lambda s: [s, 2], lambda s: np.array([s]), np.random.PCG64, np.random.SeedSequence]
)
def test_rng_is_whatever_default_rng_takes(make):
    one, again, other = (run(linear, robic.AIC(), rng=make(s)).pmse["AIC"] for s in (1, 1, 2))
    assert_array_equal(one, again)
    assert not np.isin(one, other).any()


def test_the_bar_does_not_warn_in_a_notebook_without_widgets():
    script = """
import sys, types, robic
shell = types.SimpleNamespace(config={"IPKernelApp": {}})
sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: shell)
sys.modules["ipywidgets"] = None
robic.simulate(robic.scenarios.clean(), replicates=3, progress=True)
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "100%" in shown and "Warning" not in shown
