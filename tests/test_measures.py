"""A study's measures, against figures computed by hand from every replicate."""

import pickle
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import robic
from robic import scenarios
from robic.studies.tallies import tally
from robic.studies.tallies.figures import FigureTally
from robic.studies.tallies.measures import COEFFICIENT_FIGURES, INTERVAL_FIGURES

TRUTH = np.array([1, 0.4, 0, -0.3])
SCENARIO = scenarios.Linear(TRUTH, n=50, contamination=0.04)
RULES = {"AIC": robic.AIC(), "AICR": robic.AICR(0.5)}


def slope(result, truth):
    return result.coef[1] - truth[1]


def run(replicates=60, rules=RULES, **options):
    options = {"measures": ["intervals", slope], "replicates": replicates} | options
    return robic.simulate(SCENARIO, robic.all_subsets(), rules, **options)


def tables(study):
    paired = (study.comparisons(measure) for measure in ("slope", "rmse", "coverage", "exact"))
    return [study.summary(), study.coefficients(), study.support(), *paired]


def by_hand(study, rule, level):
    """Each replicate's coefficients, standard errors and intervals, from `select`."""
    found = np.zeros((study.replicates, 4, 4))
    for r, row in enumerate(found):
        selection = robic.select(*study.data(r), robic.all_subsets(), RULES[rule])
        fit, columns = selection.best, [0, *(c + 1 for c in selection.model)]
        row[columns] = np.column_stack([fit.coef, fit.stderr, fit.conf_int(level)])
    return found.transpose(2, 0, 1)


def mean_and_error(values, ddof=1):
    return values.mean(0), values.std(0, ddof=ddof) / np.sqrt(len(values))


@pytest.mark.parametrize("rule", RULES)
def test_figures_are_those_of_morris_white_and_crowther(rule):
    study = run(level=0.9)
    coef, stderr, lower, upper = by_hand(study, rule, 0.9)
    assert_allclose(study.coef[rule], coef, atol=1e-5)
    assert_allclose(study.stderr[rule], stderr, rtol=1e-4)
    assert_allclose(study.intervals[rule], np.stack([lower, upper], -1), atol=1e-4)
    assert_allclose(study.values("slope")[rule], coef[:, 1] - 0.4, atol=1e-5)

    mse, mse_error = mean_and_error((coef - TRUTH) ** 2)
    variance, variance_error = mean_and_error(stderr**2)
    expected = {
        "bias": mean_and_error(coef - TRUTH),
        "rmse": (mse**0.5, mse_error / (2 * mse**0.5)),
        "inclusion": mean_and_error(coef != 0, 0),
        "model_se": (variance**0.5, variance_error / (2 * variance**0.5)),
        "coverage": mean_and_error((lower <= TRUTH) & (upper >= TRUTH), 0),
        "width": mean_and_error(upper - lower),
        "rejection": mean_and_error(lower * upper > 0, 0),
    }
    table = study.coefficients().where(rule=rule)
    assert table["name"] == ["Intercept", "x0", "x1", "x2"] and table["truth"] == list(TRUTH)
    for name, figures in expected.items():
        assert_allclose([table[name], table[f"{name}_mcse"]], figures, 1e-3, 1e-6, err_msg=name)
    assert_allclose(table["empirical_se"], coef.std(0, ddof=1), rtol=1e-4)
    assert_allclose(table["se_ratio"], variance**0.5 / coef.std(0, ddof=1), rtol=1e-4)

    found, (support,) = coef[:, 1:] != 0, study.support().where(rule=rule).records()
    exact = (found == [True, False, True]).all(1)
    assert_allclose(
        list(support.values())[1:],
        [
            *mean_and_error(found[:, ::2].mean(1)),
            *mean_and_error(found[:, 1]),
            *mean_and_error(exact, 0),
        ],
    )
    assert study.summary().where(rule=rule)["true_model"] == [support["exact"]]


def figure_terms(name, errors, stderr):
    spread = [errors, errors**2]
    return {
        "bias": [errors], "empirical_se": spread, "rmse": [errors**2],
        "se_ratio": [stderr**2, *spread],
    }[name]  # fmt: skip


@pytest.mark.parametrize("name", ["bias", "empirical_se", "rmse", "se_ratio"])
def test_monte_carlo_errors_match_the_spread_of_many_studies(name):
    """On estimates that are far from normal, as they are after a choice of model."""
    rng, shape = np.random.default_rng(0), (400, 1500)  # studies, and the replicates of each
    first = 0.2 + rng.normal(size=shape) * (rng.random(shape) < 0.2)
    errors = np.array([first, 0.8 * first + 0.1 * rng.normal(size=shape)])
    errors[rng.random(errors.shape) < 0.1] = np.nan
    figure = FigureTally((COEFFICIENT_FIGURES | INTERVAL_FIGURES)[name], 2, shape[0])
    for block in np.array_split(np.array(figure_terms(name, errors, 0.3 + abs(errors) / 2)), 3, -1):
        figure.add(block)
    alone, paired = figure.alone(), figure.difference(1, 0)
    assert_allclose(alone.mcse.mean(1), alone.value.std(1), rtol=0.1)
    assert_allclose(paired.mcse.mean(), paired.value.std(), rtol=0.1)
    assert_allclose(paired.value.mean(), np.diff(alone.value.mean(1))[0], rtol=0.03)
    assert_array_equal(paired.replicates, (~np.isnan(errors)).all(0).sum(1))


def normal_mean(rng, n=10):
    return scenarios.Sample(None, rng.normal(size=n), truth=[0])


def test_a_normal_mean_has_its_known_figures_despite_a_huge_bias():
    rules = {"z": lambda X, y: ([y.mean()], [0.1**0.5]), "far": lambda X, y: [1e9 + y.mean()]}
    study = robic.simulate(normal_mean, None, rules, measures="all", replicates=1500)
    z, far = study.coefficients().records()
    assert abs(z["coverage"] - 0.95) < 3 * z["coverage_mcse"]
    assert_allclose(
        [z["coverage"] + z["rejection"], z["width"]], [1, 2 * 1.959964 * 0.1**0.5], 1e-6
    )
    assert_allclose(z["empirical_se_mcse"], z["empirical_se"] / np.sqrt(2 * 1499), rtol=0.1)
    for name in ("empirical_se", "empirical_se_mcse"):
        assert_allclose(far[name], z[name], rtol=1e-5)
    assert np.isnan([far["coverage"], far["model_se"], *study.support()["true_positive"]]).all()


def test_paired_comparisons_leave_out_either_rules_failures():
    def fragile(X, y):
        return sm.OLS(y, sm.add_constant(X)).fit() if X[0, 0] > 0 else None

    with pytest.warns(robic.FitWarning, match="fragile"):
        study = run(rules=RULES | {"fragile": fragile})
    both = study.status["fragile"] == "converged"
    ours, theirs = (study.coef[rule][both, 1] - 0.4 for rule in ("AICR", "fragile"))
    expected = (*mean_and_error(theirs - ours), both.sum())
    assert_allclose(study.compare("fragile", "AICR", "bias", "x0")[2:], expected)
    assert_allclose(study.compare("fragile", "AICR", "slope")[2:], expected)
    row = study.comparisons("rmse").where(rule="AICR", other="fragile", name="x0")
    assert_allclose(row["difference"], np.mean(ours**2) ** 0.5 - np.mean(theirs**2) ** 0.5)
    assert study.coefficients().where(rule="fragile")["replicates"] == [both.sum()] * 4
    assert study.compare("AIC", "AIC", "width", "x1")[2:] == (0, 0, 60)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(1, 70), st.integers(1, 3), st.booleans())
def test_no_figure_depends_on_how_the_work_is_cut(chunk_size, n_jobs, keep):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tally, "BLOCK_NUMBERS", 100)
        study = run(chunk_size=chunk_size, n_jobs=n_jobs, keep_replicates=keep)
        expected = run(keep_replicates=keep)
    assert tables(study) == tables(expected)
    assert_allclose(study.coefficients()["rmse_mcse"], run().coefficients()["rmse_mcse"])


def test_processes_pickles_and_constant_memory():
    with ProcessPoolExecutor(1) as pool:
        remote = run(executor=pool, chunk_size=16)
    assert tables(pickle.loads(pickle.dumps(remote))) == tables(run())
    small, large = (run(r, robic.BIC(), measures="all", keep_replicates=False) for r in (500, 2000))
    assert len(pickle.dumps(large)) < 1.05 * len(pickle.dumps(small))
    with pytest.raises(AttributeError, match="keep_replicates"):
        _ = large.coef


def test_measures_change_no_other_figure():
    plain, measured = run(measures=None).summary(), run().summary()
    assert plain == {name: measured[name] for name in plain}


def test_checkpoints_hold_the_measures(tmp_path):
    path = tmp_path / "study.robic"
    run(25, checkpoint=path)
    assert tables(run(checkpoint=path)) == tables(robic.load_study(path)) == tables(run())
    before = path.read_bytes()
    for changes, message in (
        ({"measures": None}, "it was run with measures"),
        ({"level": 0.9}, r"measures\.level is 0\.9"),
        ({"truth": TRUTH + 1}, "truth is"),
        ({"measures": ["all", {"slope": lambda result, truth: 7}]}, r"measures\.slope is 7"),
    ):
        for replicates in (60, 70):
            with pytest.raises(ValueError, match=message):
                run(replicates, checkpoint=path, **changes)
    assert path.read_bytes() == before


def sloped(rng, effect=None):
    x, size = rng.normal(size=30), rng.normal() if effect is None else effect
    return scenarios.Sample(x, 2 + size * x + 1e-3 * rng.normal(size=30), truth=[2, size])


def test_each_replicate_may_state_its_own_truth(tmp_path):
    study = robic.simulate(sloped, None, robic.AIC(), measures="coefficients", replicates=20)
    table = study.coefficients()
    assert_array_equal(table["truth"], [2, np.nan])
    assert max(table["rmse"]) < 1e-3 and study.summary()["true_model"] == [1]

    def shifted(by, rng):
        return sloped(rng)._replace(truth=[by, 0])

    options = {"measures": "support", "checkpoint": tmp_path / "saved", "replicates": 5}
    robic.simulate(partial(shifted, 1), **options)
    with pytest.raises(ValueError, match="the truth differs"):
        robic.simulate(partial(shifted, 2), **options)


@pytest.mark.parametrize(
    ("models", "options", "truth"),
    [
        (robic.polynomials([3, 4]), {}, [-0.25, 3.5, -9, 6, 0]),
        (robic.polynomials([1]), {}, [-0.25, 3.5, -9, 6]),
        (None, {"intercept": False}, [3.5, -9, 6]),
        (robic.polynomials([3]), {"truth": {"x^3": 2}}, [0, 0, 0, 2]),
    ],
)
def test_a_polynomials_truth_is_in_raw_powers(models, options, truth):
    study = robic.simulate(
        scenarios.clean(noise=1e-4), models, robic.BIC(), measures="all", replicates=5, **options
    )
    table = study.coefficients()
    assert_allclose(table["truth"], truth)
    if len(truth) == 5:
        assert max(table["rmse"]) < 0.01
    elif "truth" in options:
        assert study.support()["exact"] == [1]  # lower powers belong to a cubic
    else:
        assert_allclose([table["bias"][-1], table["coverage"][-1], table["width"][-1]], [-6, 0, 0])


@pytest.mark.filterwarnings("ignore::robic.FitWarning")
@pytest.mark.parametrize(
    ("scenario", "models", "rule", "options"),
    [
        (scenarios.overdispersed_counts(alpha=0.05), None, "auto", {"family": "poisson"}),
        (scenarios.overdispersed_counts(alpha=0.05), robic.stepwise(), robic.AICR(0.3),
         {"family": "poisson"}),
        (scenarios.proportions(), robic.nested(), robic.ICB(betas=[0.3]), {"trials": 40}),
        (scenarios.unequal_variance(), None, "auto", {}),
    ],
)  # fmt: skip
def test_every_path_through_the_pipeline_gives_the_single_fits_results(
    scenario, models, rule, options
):
    seen = []

    def agrees(result, truth):
        seen.append(None)
        fit = result.fit
        held = [result.names.index(name) for name in fit.names]
        assert_allclose(result.predict(result.X, trials=options.get("trials")), fit.fitted)
        assert_allclose([result.coef[held], result.stderr[held]], [fit.coef, fit.stderr], 1e-6)
        return result.outliers.sum()

    study = robic.simulate(
        scenario, models, {"rule": rule}, measures=["all", agrees], replicates=8, **options
    )
    assert len(seen) == 8
    options = {"family": scenario.family} | options
    for r in range(8):
        data = study.data(r)
        fit = (
            robic.select(*data, models, rule, **options).best
            if models
            else robic.fit(*data, **options)
        )
        stderr = study.stderr["rule"][r]
        assert_allclose(stderr[stderr > 0], fit.stderr, rtol=1e-4)
        assert study.values("agrees")["rule"][r] == fit.outliers.sum()


def test_an_average_has_coefficients_but_no_intervals():
    study = run(10, robic.Averaged(), measures=["all", {"size": lambda r, truth: len(r.model)}])
    selection = robic.select(*study.data(3), robic.all_subsets(), robic.Averaged())
    assert_allclose(study.coef["Averaged"][3], selection.coef, atol=1e-5)
    assert np.isnan(study.coefficients()["coverage"]).all()
    assert_allclose(sum(study.coefficients()["inclusion"]) - 1, study.summary()["size"])


def test_a_function_of_a_fit_is_a_criterion_and_takes_turns(tmp_path):
    shared = []

    def penalised(extra, fit, B=1.0):
        shared.append(fit)
        time.sleep(0)  # lets another thread in
        return shared.pop(0).ic(B) + extra * len(fit.coef)

    def study(extra, **options):
        rules = {"ICB": robic.ICB(), "own": partial(penalised, extra)}
        return run(4, rules, checkpoint=tmp_path / "saved", **options)

    same = study(0, n_jobs=2, chunk_size=1)
    assert_array_equal(same.model_index["own"], same.model_index["ICB"])
    assert_allclose(same.coef["own"], same.coef["ICB"], atol=1e-5)
    assert study(0).summary() == same.summary()
    with pytest.raises(ValueError, match=r"rule\.own"):
        study(1000)


class Priced(robic.Criterion):
    betas = (0,)
    B = 0

    def __init__(self, price):
        self.price = price

    def evaluate(self, fits):
        return 2 * fits.loss + self.price * fits.k


def test_a_plain_subclass_of_criterion_is_checkpointed_with_its_settings(tmp_path):
    path = tmp_path / "saved"
    run(5, [robic.AIC(), Priced(2)], checkpoint=path)
    study = run(10, [robic.AIC(), Priced(2)], checkpoint=path)
    assert_allclose(study.coef["Priced"], study.coef["AIC"])
    with pytest.raises(ValueError, match=r"Priced\.price is 2\.001"):
        run(10, [robic.AIC(), Priced(2.001)], checkpoint=path)


def test_a_measures_error_stops_the_study_and_names_its_place():
    with pytest.raises(AttributeError, match=r"measure 'typo', for rule 'AIC' on replicate 0"):
        run(measures={"typo": lambda result, truth: result.cofe}, n_jobs=1)


def test_a_comparison_is_a_row_of_the_table():
    study = run(5)
    assert study.comparisons()["difference_mcse"] == [study.compare("AIC", "AICR").error]


@pytest.mark.parametrize(
    ("error", "message", "options"),
    [
        (ValueError, "each of measures must be one of", {"measures": "every"}),
        (ValueError, "one figure of measures='intervals'", {"measures": "coverage"}),
        (ValueError, "is a beta, which fits one model", {"rules": 0.5}),
        (TypeError, "a dict of names and functions", {"measures": {"a": 1}}),
        (ValueError, "two measures are named", {"measures": [slope, slope]}),
        (ValueError, "cannot be named 'pmse'", {"measures": {"pmse": slope}}),
        (TypeError, "must return one number", {"measures": {"a": lambda r, t: r.coef}}),
        (ValueError, "read-only", {"measures": {"a": lambda r, t: t.fill(0)}}),
        (ValueError, "level must lie between", {"level": 1}),
        (ValueError, "level applies only", {"measures": "support", "level": 0.9}),
        (ValueError, "truth applies only", {"measures": None, "truth": TRUTH}),
        (ValueError, "the 4 coefficients Intercept, x0", {"truth": [1, 2]}),
        (ValueError, "truth must be finite", {"truth": TRUTH * np.nan}),
        (ValueError, "truth names 'x9'", {"truth": {"x9": 1}}),
        (ValueError, "need the true coefficients", {"offset": 1}),
        (ValueError, "keep_replicates=False", {"replicates": 3 * 10**7}),
    ],
)
def test_refusals(error, message, options):
    with pytest.raises(error, match=message):
        run(**options)


def test_what_was_not_measured_is_refused_by_name():
    study = run(3, measures=None)
    for ask, message in (
        (study.coefficients, "pass measures='coefficients'"),
        (lambda: study.compare("AIC", "AICR", "coverage"), "pass measures='intervals'"),
        (lambda: study.compare("AIC", "AICR", name="x0"), "name applies"),
        (lambda: run(3).compare("AIC", "AICR", "bias"), "name must be one of 'Intercept'"),
        (lambda: robic.simulate(sloped, measures="all", truth=[2, 1]), "states its own truth"),
        (lambda: robic.simulate(scenarios.counts(), measures="all", family="gaussian"), "truth="),
    ):
        with pytest.raises(ValueError, match=message):
            ask()


@pytest.mark.parametrize("predictors", [62, 63, 1200])
@pytest.mark.filterwarnings("ignore:the search ended at max_size")
def test_a_search_among_many_columns_names_its_models(predictors, tmp_path):
    truth = np.zeros(predictors + 1)
    truth[[3, -1]] = 3, 0.4

    def generator(rng):
        X = rng.normal(size=(60, predictors))
        y = X @ truth[1:] + rng.normal(size=60)
        return X[:50], y[:50], X[50:], y[50:], truth

    search, path = robic.stepwise(max_size=2), tmp_path / "saved"
    rules = {"BIC": robic.BIC(), "truth": lambda X, y: truth}
    for replicates in (2, 4):
        options = {"measures": "support", "checkpoint": path, "replicates": replicates}
        study = robic.simulate(generator, search, rules, **options)
    expected = [robic.select(*study.data(r), search, robic.BIC()).model for r in range(4)]
    loaded = robic.load_study(path)
    assert [loaded.model(index) for index in loaded.model_index["BIC"]] == expected
    assert loaded.model_shares() == study.model_shares()
    assert study.support()["exact"] == [expected.count((2, predictors - 1)) / 4, 1]
