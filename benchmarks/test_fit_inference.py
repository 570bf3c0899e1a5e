"""What one fit offers for a report, beside statsmodels' least squares, which is not robust."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import robic

sizes = pytest.mark.parametrize(("n", "p"), [(280, 3), (100_000, 20)])


def table(n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, sm.add_constant(X), X[:, 0] + rng.normal(size=n), f"n = {n:,}, p = {p}"


@sizes
@pytest.mark.parametrize("kind", ["default", "cluster", "HAC", "precision"])
def test_intervals(versus, kind, n, p):
    X, design, y, size = table(n, p)
    firm, weights = np.arange(n) // 8, np.linspace(0.5, 2, n)
    ours, cov_type, settings = {
        "default": ({}, "HC2", None),
        "cluster": ({"cluster": firm}, "cluster", {"groups": firm}),
        "HAC": ({"hac": 8}, "HAC", {"maxlags": 8}),
        "precision": ({"weights": weights, "weight_kind": "precision"}, "HC2", None),
    }[kind]

    def peer():
        model = sm.WLS(y, design, weights) if kind == "precision" else sm.OLS(y, design)
        return model.fit(cov_type=cov_type, cov_kwds=settings).conf_int()

    versus(
        f"fit at β = 0 and conf_int, {kind}, {size}",
        lambda: robic.fit(X, y, beta=0, n_jobs=1, **ours).conf_int(),
        "statsmodels' least squares",
        peer,
    )


@sizes
def test_summary(versus, n, p):
    X, design, y, size = table(n, p)
    versus(
        f"default fit and summary, {size}",
        lambda: str(robic.fit(X, y, n_jobs=1).summary()),
        "statsmodels' least squares",
        lambda: str(sm.OLS(y, design).fit().summary()),
    )


@sizes
@pytest.mark.parametrize("call", ["wald_test", "predict_interval", "tail_probability"])
def test_a_finished_fit(versus, call, n, p):
    X, design, y, size = table(n, p)
    fit, ols = robic.fit(X, y), sm.OLS(y, design).fit()

    def peer_tails():
        predicted = ols.get_prediction(design)
        return 2 * stats.t.sf(abs(y - predicted.predicted_mean) / predicted.se_obs, ols.df_resid)

    ours, peer = {
        "wald_test": (
            lambda: fit.wald_test("x1 = x2"),
            lambda: ols.wald_test("x1 = x2", scalar=True),
        ),
        "predict_interval": (
            lambda: fit.predict_interval(X),
            lambda: ols.get_prediction(design).conf_int(obs=True),
        ),
        "tail_probability": (lambda: fit.tail_probability(X, y), peer_tails),
    }[call]
    versus(f"{call}, {size}", ours, "statsmodels' least squares", peer)


@sizes
def test_tails_of_counts(versus, n, p):
    """The peer ignores the error of the coefficients."""
    X, _, _, size = table(n, p)
    y = np.random.default_rng(1).poisson(np.exp(1 + 0.3 * X[:, 0]))
    fit = robic.fit(X, y, family="poisson")

    def peer():
        mean = fit.predict(X)
        return 2 * np.minimum(stats.poisson.cdf(y, mean), stats.poisson.sf(y - 1, mean))

    versus(
        f"tail_probability, poisson, {size}",
        lambda: fit.tail_probability(X, y),
        "SciPy's tails",
        peer,
    )
