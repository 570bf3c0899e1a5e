"""A family that dispersion="auto" widened, or a variance that it found, in every interface."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import DATA, NARROW, WIDE_FAMILIES, draw
from test_plot import drawn

import robic
import robic.plot
from robic import cli, scenarios
from robic.sklearn import DivergenceRegressor

CRITERIA = {
    "ICB": robic.ICB(), "AIC": robic.AIC(), "GIC": robic.GIC(), "BIC": robic.BIC(),
    "TIC": robic.TIC(), "AICR": robic.AICR(0.5), "expected": robic.ICB(penalty="expected"),
    "consistent": robic.ConsistentICB(), "averaged": robic.Averaged(),
}  # fmt: skip
KINDS = [*WIDE_FAMILIES, "variance"]


def named_narrowly(kind, n=120, p=2, seed=0, contamination=0.0):
    """Data for which the defaults must widen the family, or find a variance model."""
    X, y, _, options = draw(kind, n, p, seed, contamination)
    options.pop("dispersion", None)
    return X, y, options | {"family": NARROW.get(kind, "gaussian")}


def mixed_batch(kind):
    """Only replicates 1, 2 and 4 need more than the narrow model."""
    narrow = NARROW.get(kind, "gaussian")
    draws = [draw(kind if r in (1, 2, 4) else narrow, 130, 2, r) for r in range(6)]
    X, Y = (np.array([each[part] for each in draws]) for part in (0, 1))
    trials = np.array([each[3]["trials"] for each in draws]) if narrow == "binomial" else None
    return X, Y, narrow, trials


@pytest.mark.parametrize("beta", ["auto", robic.ConsistentICB(1, (0.2, 0.5))], ids=str)
@pytest.mark.parametrize("family", WIDE_FAMILIES)
def test_a_widened_fit_is_that_of_the_wide_family(family, beta):
    X, y, options = named_narrowly(family)
    fit = robic.fit(X, y, beta=beta, **options)
    named = robic.fit(X, y, beta=beta, **options | {"family": family})
    assert (fit.family, fit.beta) == (family, named.beta)
    assert_allclose([*fit.coef, fit.dispersion], [*named.coef, named.dispersion], rtol=1e-6)
    assert_allclose(fit.stderr, named.stderr, rtol=1e-6)


@pytest.mark.parametrize("family", WIDE_FAMILIES)
def test_what_keeps_the_family_named(family):
    X, y, options = named_narrowly(family)
    for given in ({"beta": 0}, {"beta": 0.1}, {"beta": robic.ICB(1, (0.05, 0.1))}):
        fit = robic.fit(X, y, **options, **given)
        assert (fit.family, fit.dispersion) == (NARROW[family], family == "gamma")


@pytest.mark.parametrize("beta", ["auto", 0.3])
@pytest.mark.parametrize("kind", KINDS)
def test_fit_many_equals_single_fits(kind, beta):
    X, Y, family, trials = mixed_batch(kind)
    fits, threaded = (
        robic.fit_many(X, Y, family=family, trials=trials, beta=beta, n_jobs=jobs)
        for jobs in (1, 3)
    )
    assert_array_equal(fits.coef, threaded.coef)
    widens = kind != "variance" and beta == "auto"
    assert np.flatnonzero(fits.family == kind).tolist() == [1, 2, 4] * widens
    for r in range(len(Y)):
        own = None if trials is None else trials[r]
        fit = robic.fit(X[r], Y[r], family=family, trials=own, beta=beta)
        assert (fits.family[r], fits.beta[r]) == (fit.family, fit.beta)
        assert_allclose(fits.coef[r], fit.coef, rtol=1e-9)
        assert_allclose([fits.dispersion[r], fits.scale[r]], [fit.dispersion, fit.scale], rtol=1e-9)


@pytest.mark.parametrize("models", [robic.nested(), robic.stepwise()], ids=["nested", "stepwise"])
@pytest.mark.parametrize("kind", WIDE_FAMILIES)
def test_select_many_equals_single_selections(kind, models):
    X, Y, family, trials = mixed_batch(kind)
    rules = {"AIC": robic.AIC(), "ICB": robic.ConsistentICB(1, (0.1, 0.4))}
    batch, threaded = (
        robic.select_many(X, Y, models, rules, family=family, trials=trials, n_jobs=jobs)
        for jobs in (1, 3)
    )
    assert set(batch["AIC"].family) == {family} and set(batch["ICB"].family) == {family, kind}
    for name, rule in rules.items():
        many = batch[name]
        assert_array_equal(many.values, threaded[name].values)
        for r in range(3):
            own = None if trials is None else trials[r]
            one = robic.select(X[r], Y[r], models, rule, family=family, trials=own)
            assert (many.models[many.model_index[r]], many.beta[r]) == (one.model, one.beta)
            assert_allclose(many.values[r, many.model_index[r]], one.values[one.model_index])
            assert many.dispersion[r] == pytest.approx(one.best.dispersion)


@pytest.mark.parametrize("kind", KINDS)
def test_every_criterion_finds_the_true_column(kind):
    X, y, _, options = draw(kind, 150, 1)
    X = np.column_stack([np.random.default_rng(9).normal(size=150), X])
    chosen = robic.select(X, y, [[], [0], [1]], CRITERIA, **options)
    for name, selection in chosen.items():
        assert selection.model == (1,), name
        assert selection.weights.sum() == pytest.approx(1) and selection.inclusion[1] > 0.9
        assert name == "averaged" or np.allclose(selection.predict(X), selection.best.predict(X))
        assert "Chosen" in str(selection)


@pytest.mark.parametrize("kind", KINDS)
def test_a_selection_says_which_family_it_used(kind):
    X, y, _, options = draw(kind)
    selection = robic.select(X, y, robic.nested(), robic.ICB(1, (0.3,)), **options)
    assert selection.best.family in str(selection)


@pytest.mark.parametrize("kind", KINDS)
def test_pickled_fits(kind):
    X, y, options = named_narrowly(kind, contamination=0.03)
    fit, trials = robic.fit(X, y, **options), options.get("trials")
    for _ in ("before its lazy results", "and after them"):
        twin = pickle.loads(pickle.dumps(fit))
        assert str(twin) == str(fit) and twin.ic() == fit.ic()
        assert_array_equal(*(each.predict_interval(X, trials=trials) for each in (twin, fit)))


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_plots(kind, p):
    X, y, options = named_narrowly(kind, p=p, contamination=0.03)
    fit = robic.fit(X, y, **options)
    for plot in (robic.plot.fit, robic.plot.leverage):
        assert len(drawn(plot, fit)[1]["data"]) == (~fit.outliers).sum()
    lines = drawn(robic.plot.path, fit, betas=[fit.beta, 0.5])[1]
    assert_allclose([lines[name][0, 1] for name in fit.names], fit.coef, rtol=1e-5)
    band = drawn(robic.plot.fit, fit, kind="observation")[0].collections[0].get_paths()[0]
    rows = np.column_stack([X[:, 0] if p == 1 else fit.fitted, y])
    if kind != "betabinomial":
        assert 0.8 < band.contains_points(rows).mean() < 0.99


def test_the_criterion_plot_of_an_automatic_beta():
    X, y, options = named_narrowly("negbin")
    selection = DivergenceRegressor(**options).fit(X, y).selection_
    assert selection.betas.tolist() == [selection.beta]
    assert drawn(robic.plot.criterion, selection)[1]["chosen"][0, 0] == selection.beta


@pytest.mark.parametrize(
    ("kind", "given"),
    [("negbin", {}), ("gamma", {}), ("variance", {}), ("variance", {"dispersion": "~ a"}),
     ("negbin", {"dispersion": False, "beta": 0.1}), ("gamma", {"family": "gamma"})],
)  # fmt: skip
def test_the_regressor_equals_fit_and_pickles_without_rows(kind, given):
    sizes = []
    for n in (150, 1500):
        X, y, options = named_narrowly(kind, n)
        frame = pd.DataFrame(X, columns=["a", "b"])
        model = DivergenceRegressor(**options | given).fit(frame, y)
        fit = robic.fit(frame, y, **options | given)
        assert (model.family_, model.beta_) == (fit.family, fit.beta)
        assert_allclose([model.dispersion_, model.scale_], [fit.dispersion, fit.scale])
        sizes.append(len(saved := pickle.dumps(model)))
        twin = pickle.loads(saved)
        assert_allclose(twin.predict(frame), fit.predict(frame))
        best = twin.selection_.best
        assert str(best) == str(fit) and best.notes == fit.notes
        assert_allclose(best.scale_coef, fit.scale_coef)
        assert str(twin.selection_) == str(model.selection_)
    assert sizes[1] < sizes[0] + 1000


# Studies


@pytest.mark.parametrize("name", ["overdispersed_counts", "proportions", "costs"])
def test_scenarios_have_their_dispersion_and_reward_robustness(name):
    scenario = scenarios.NAMED[name]()
    x, y = scenario.replace(contamination=0, n=3000).draw(np.random.default_rng(0), 1)
    trials = scenario.trials if scenario.trials > 1 else None
    fit = robic.fit(x[0], y[0], family=scenario.family, trials=trials, beta=0)
    assert fit.dispersion == pytest.approx(scenario.alpha, rel=0.15)
    study = robic.simulate(scenario, None, ["auto", robic.AIC()], replicates=10)
    assert np.median(study.pmse["auto"]) < np.median(study.pmse["AIC"]) / 1.3


def test_a_study_in_which_some_replicates_widen(tmp_path):
    scenario = scenarios.overdispersed_counts(alpha=0.08, n=60)
    rules = {
        "auto": "auto",
        "by fit": lambda X, y: robic.fit(X, y, family="poisson"),
        "AIC": robic.AIC(),
    }

    def run(replicates, **options):
        return robic.simulate(
            scenario, None, rules, replicates=replicates, family="poisson", **options
        )

    whole = run(16)
    assert_allclose(whole.pmse["auto"], whole.pmse["by fit"], rtol=1e-9)
    run(7, checkpoint=tmp_path / "study")
    resumed = run(16, checkpoint=tmp_path / "study", chunk_size=3)
    assert_array_equal(resumed.pmse["auto"], whole.pmse["auto"])
    assert robic.load_study(tmp_path / "study").beta_shares() == whole.beta_shares()
    shares = [row for row in whole.beta_shares().records() if row["rule"] == "auto"]
    assert sum(row["share"] for row in shares) == pytest.approx(1)
    with pytest.raises(ValueError, match="dispersion"):
        run(20, checkpoint=tmp_path / "study", dispersion=False)


def test_a_checkpoint_from_before_the_option_keeps_the_family_named(tmp_path):
    from test_checkpoint_integrity import run

    path = shutil.copy(DATA / "checkpoint-v2.robic", tmp_path)
    assert run(30, checkpoint=path).replicates == 30
    assert run(31, checkpoint=path, dispersion=False).replicates == 31
    with pytest.raises(ValueError, match="dispersion"):
        run(32, checkpoint=path, dispersion="auto")


def test_the_automatic_rule_cannot_compare_models():
    scenario = scenarios.shift()
    with pytest.raises(ValueError, match="cannot compare models"):
        robic.simulate(scenario, scenario.models, "auto", replicates=2)


@pytest.mark.parametrize("family", WIDE_FAMILIES)
def test_the_command(family, capsys):
    cli.main(f"study --family {family} --rules IC_B --replicates 2 --format json".split())
    scenario = scenarios.NAMED[cli.SCENARIO_OF[family]]()
    study = robic.simulate(scenario, scenario.models, replicates=2)
    (row,) = json.loads(capsys.readouterr().out)
    assert row["pmse"] == pytest.approx(study.pmse["ICB"].mean())
