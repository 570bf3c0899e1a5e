import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import robic
from robic import scenarios

DEGREES = robic.polynomials(range(1, 6))
RULES = {"GIC": robic.GIC(), "IC_B": robic.ICB()}


def run(replicates=300, scenario=None, rules=RULES, **options):
    return robic.simulate(
        scenario or scenarios.shift(), DEGREES, rules, replicates=replicates, **options
    )


def assert_same(study, other):
    for rule in study.rules:
        assert_array_equal(study.pmse[rule], other.pmse[rule])
    assert study.summary() == other.summary()


@pytest.mark.parametrize(("start", "gic"), [("robust", 0.1041), ("mle", 0.1246)])
def test_the_slides_study_matches_an_independent_implementation(start, gic):
    rules = RULES | {f"AICR {beta}": robic.AICR(beta) for beta in (0.01, 0.5, 1.0)}
    table = run(4000, rules=rules, start=start).summary()
    gaps = np.subtract(table["pmse"], [gic, 0.0425, 0.1494, 0.0423, 0.0430])
    assert (abs(gaps) < 3.3 * np.array(table["pmse_mcse"]) + 1e-4).all()
    assert_allclose(table["true_model"], [0.02, 0.53, 0.56, 0.56, 0.57], atol=0.03)


def test_the_new_rules_beat_the_published_one():
    rules = {"IC_B": robic.ICB(), "consistent": robic.ConsistentICB(), "averaged": robic.Averaged()}
    study = run(2000, rules=rules, rng=5)
    assert study.summary()["true_model"][1] > 0.93
    assert study.pmse["averaged"].mean() - 0.04 < 0.7 * (study.pmse["IC_B"].mean() - 0.04)


def test_a_replicate_depends_on_the_seed_and_its_number_alone():
    study = run()
    assert_same(study, run(n_jobs=1, chunk_size=7))
    assert_array_equal(run(70, n_jobs=3).pmse["IC_B"], study.pmse["IC_B"][:70])
    assert not np.isin(run(rng=1).pmse["IC_B"], study.pmse["IC_B"]).any()


@pytest.mark.parametrize(
    ("test", "law"), [("uniform", stats.uniform()), ("train", stats.norm(0.5, 0.3))]
)
def test_a_replicate_can_be_drawn_again_and_its_pmse_is_the_integral(test, law):
    study = run(scenario=scenarios.shift(test=test))
    selection = robic.select(*study.data(200), DEGREES)
    assert (study.model(study.model_index["IC_B"][200]), study.beta["IC_B"][200]) == (
        selection.model,
        selection.beta,
    )

    def error(x):
        return (selection.predict([x])[0] - 6 * (x - 0.5) ** 3 + (x - 0.5)) ** 2 * law.pdf(x)

    assert_allclose(
        study.pmse["IC_B"][200], 0.04 + integrate.quad(error, *law.interval(1 - 1e-15))[0]
    )


@pytest.mark.parametrize("name", ["subsets", "counts", "binary", "lifetimes"])
@pytest.mark.parametrize("divergence", ["dpd", "gamma"])
def test_other_scenarios_have_their_stated_risk(name, divergence):
    scenario = scenarios.NAMED[name](n=400)
    rules = {"robust": robic.ConsistentICB(0.5, [0.5]), "plain": robic.BIC()}
    study = robic.simulate(scenario, robic.stepwise(), rules, replicates=20, divergence=divergence)
    assert (
        study.summary()["true_model"][0] > 0.7 and study.compare("robust", "plain").difference < 0
    )
    fit = robic.select(
        *study.data(3),
        robic.stepwise(),
        rules["robust"],
        family=scenario.family,
        divergence=divergence,
    )
    X, y = scenario.replace(n=400_000, contamination=0).draw(np.random.default_rng(0), 1)
    assert_allclose(study.pmse["robust"][3], np.mean((fit.predict(X[0]) - y[0]) ** 2), rtol=0.15)


@pytest.mark.parametrize(
    "law", [name for name in scenarios.NOISE_LAWS if name not in ("cauchy", "t3")]
)
def test_noise_laws_have_the_stated_spread_and_outliers_their_share(law):
    scenario = scenarios.Linear((0, 0), noise=2, noise_law=law, contamination=0.25, n=40_000,
                                outliers=scenarios.Cluster(1000, 0))  # fmt: skip
    y = scenario.draw(np.random.default_rng(0), 1)[1][0]
    assert (y == 1000).mean() == 0.25
    assert_allclose(y[y != 1000].std(), 2, rtol=0.03)


def test_summaries_are_those_of_the_replicates_even_when_these_are_not_kept():
    options = {"rules": {"a": robic.AICR(1.5), "b": robic.AIC()}, "scenario": scenarios.shift(n=10)}
    with pytest.warns(robic.FitWarning, match="'a' in"):
        study, lean = (
            run(9000, **options),
            run(9000, keep_replicates=False, chunk_size=999, **options),
        )
    table, pmse = pd.DataFrame(study.summary()), pd.DataFrame(study.pmse)
    assert_allclose(
        table[["pmse", "pmse_mcse", "median"]].T, [pmse.mean(), pmse.sem(), pmse.median()]
    )
    assert table.failures.tolist() == pmse.isna().sum().tolist() and table.failures[0] > 0
    assert study.failures()["status"] == ["collapsed"]
    gap = pmse.b - pmse.a
    assert_allclose(study.compare("b", "a")[2:], [gap.mean(), gap.sem(), gap.count()])
    assert_allclose(study.model_shares()["share"][2], np.mean(study.model_index["a"] == 2))
    assert_allclose(study.beta_shares()["share"], [1 - table.failures[0] / 9000, 1])
    assert (
        lean.summary()["pmse"] == study.summary()["pmse"]
        and lean.comparisons() == study.comparisons()
    )
    assert_allclose(lean.summary()["median"], table["median"], rtol=1e-3)
    assert_allclose(lean.summary()["median_mcse"], table.median_mcse, rtol=0.05)
    with pytest.raises(AttributeError, match="keep_replicates"):
        _ = lean.pmse


def test_users_generators_and_rules():
    def generator(rng):
        x = rng.normal(size=80)
        y = x + rng.normal(size=80)
        return x[:50], y[:50], x[50:], y[50:]

    def fragile(X, y):
        y[:] = 0  # must not reach the other rules
        if X[0, 0] > 0:
            raise ArithmeticError("no")
        return np.zeros_like

    rules = {
        "fragile": fragile,
        "ours": robic.AICR(0.2),
        "object": lambda X, y: robic.select(X, y, DEGREES, robic.AICR(0.2)),
        "coefficients": lambda X, y: robic.select(X, y, DEGREES, robic.AICR(0.2)).coef,
    }
    with pytest.warns(robic.FitWarning, match="'fragile'.*ArithmeticError: no"):
        study = run(40, generator, rules)
    assert_allclose([study.pmse["object"], study.pmse["coefficients"]], [study.pmse["ours"]] * 2)
    assert_array_equal(study.model_index["object"], study.model_index["ours"])
    assert_array_equal(
        study.status["fragile"] == "error", [study.data(r)[0][0, 0] > 0 for r in range(40)]
    )


def test_a_sweep_is_one_tidy_table(tmp_path):
    over = {"n": [60, 100], "contamination": [0, 0.1], "divergence": ["gamma"]}
    result = robic.sweep(
        scenarios.shift(), DEGREES, RULES, over=over, replicates=50, checkpoint=tmp_path
    )
    table = result.summary().to_polars()
    assert table.columns[:4] == [*over, "rule"] and table["n"].to_list() == [60] * 4 + [100] * 4
    assert_same(result.studies[3], run(50, divergence="gamma"))
    assert len(list(tmp_path.iterdir())) == 4


def test_an_executor_holds_a_bounded_number_of_chunks():
    class Counting(ThreadPoolExecutor):
        futures, most = [], 0

        def submit(self, *args):
            self.futures.append(super().submit(*args))
            self.most = max(self.most, sum(not future.done() for future in self.futures))
            return self.futures[-1]

    with Counting(1) as pool:
        assert_same(run(executor=pool, chunk_size=10, in_flight=3), run())
    assert len(pool.futures) == 30 and pool.most <= 3


def test_a_chunk_that_an_executor_loses_is_run_again():
    class Losing(ThreadPoolExecutor):
        submitted = 0

        def submit(self, job, item):
            self.submitted += 1
            return super().submit(int, "lost") if self.submitted == 2 else super().submit(job, item)

    with Losing(1) as pool:
        assert_same(run(executor=pool, chunk_size=100), run())
    assert pool.submitted == 4


def test_a_process_pool():
    with ProcessPoolExecutor(2) as pool:
        assert_same(run(executor=pool, chunk_size=64), run())


def test_a_dask_cluster_that_loses_a_worker(tmp_path):
    from distributed import Client, LocalCluster

    parent, marker = os.getpid(), tmp_path / "killed"
    doomed = run(1).data(150)[1]

    def median(X, y):
        if os.getpid() != parent and (y == doomed).all() and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return [np.median(y)]

    rules = RULES | {"median": median}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        study = run(rules=rules, executor=client.get_executor(), chunk_size=16)
    assert marker.exists()
    assert_same(study, run(rules=rules))


def test_progress_stays_out_of_logs(capsys, monkeypatch):
    run()
    assert capsys.readouterr().err == ""
    run(progress=True)
    assert "300/300" in capsys.readouterr().err
    shown = []
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("tqdm.auto.tqdm.update", lambda self, count: shown.append(count))
    run()
    assert sum(shown) == 300


@pytest.mark.parametrize(
    ("error", "message", "options"),
    [
        (ValueError, "replicates must be at least 1", {"replicates": 0}),
        (ValueError, "keep_replicates=False", {"replicates": 10**10}),
        (TypeError, "rule 'x' must be", {"rules": {"x": robic.ICB}}),
        (TypeError, "unexpected keyword argument 'seed'", {"seed": 1}),
        (TypeError, "Executor", {"executor": 4}),
        (TypeError, "generator must return", {"scenario": lambda rng: 1}),
        (TypeError, "call it", {"scenario": scenarios.clean}),
        (ValueError, "poisson response", {"family": "poisson"}),
    ],
)
def test_refusals(error, message, options):
    with pytest.raises(error, match=message):
        run(**options)


@pytest.mark.parametrize("models", [robic.stepwise(), robic.all_subsets()])
def test_the_index_of_a_failure_names_no_model(models):
    study = robic.simulate(scenarios.subsets(), models, robic.BIC(), replicates=1)
    assert study.model(-1) == "index -1"
