"""Every public call, family, divergence and size, beside the fits that a user would run instead."""

from functools import partial

import numpy as np
import pandas as pd
import peers
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import HuberRegressor, LogisticRegression
from support import FAMILIES, draw

import robic
from robic.sklearn import DivergenceClassifier, DivergenceRegressor

pytestmark = pytest.mark.filterwarnings("ignore")
SIZES = [(101, 3), (20_011, 5)]


@pytest.mark.parametrize(("n", "p"), SIZES)
@pytest.mark.parametrize("divergence", ["dpd", "gamma"])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("call", ["fit", "select", "fit_many", "select_many", "simulate"])
def test_calls(versus, call, family, divergence, n, p):
    """A selection fits p nested models at 10 betas. Its peer fits each model once."""
    X, y, truth, options = draw(family, n, p, contamination=0.05)
    peer_name, peer = peers.one_fit(X, y, **options)
    options |= {"divergence": divergence, "n_jobs": 1}
    count = 64 if n < 1000 else 2
    many = np.array([X] * count), np.array([y] * count)
    scenario = robic.scenarios.Linear(
        truth,
        n=n,
        contamination=0.05,
        family=options["family"],
        trials=20 if family == "binomial" else 1,
    )
    ours, fits = {
        "fit": (partial(robic.fit, X, y, beta=0.5, **options), 1),
        "select": (partial(robic.select, X, y, robic.nested(), **options), p),
        "fit_many": (partial(robic.fit_many, *many, beta=0.5, **options), count),
        "select_many": (partial(robic.select_many, *many, robic.nested(), **options), count * p),
        "simulate": (
            partial(
                robic.simulate,
                scenario,
                robic.nested(),
                replicates=count,
                divergence=divergence,
                n_jobs=1,
            ),
            count * p,
        ),
    }[call]
    versus(f"{call}, {family}, {divergence}, n = {n:,}", ours, f"{fits} {peer_name}", peer, fits)


@pytest.mark.parametrize(
    ("n", "p", "contamination"),
    [
        (257, 8, 0.1),
        (257, 9, 0.1),
        (499, 13, 0.1),
        (1499, 20, 0.1),
        (100, 3, 0.4),
        (10_001, 10, 0.4),
        (5000, 120, 0.02),
    ],
)
def test_awkward_shapes(versus, n, p, contamination):
    X, y, _, _ = draw("gaussian", n, p, contamination=contamination)
    ours = partial(robic.fit, X, y, beta=0.5, n_jobs=1)
    versus(f"fit, n = {n:,}, p = {p}, {contamination:.0%} outliers", ours, "RLM", peers.rlm(X, y))


def test_choosing_beta_on_large_data(versus):
    X, y, _, _ = draw("gaussian", 10**6, 20, contamination=0.1)
    versus(
        "fit choosing β, n = 1,000,000, p = 20",
        partial(robic.fit, X, y, n_jobs=1),
        "lstsq",
        peers.lstsq(X, y),
    )


def test_a_shared_design(versus):
    X, y, _, _ = draw("gaussian", 100, 3, contamination=0.1)
    Y = y + np.random.default_rng(0).normal(0, 0.2, (2000, 100))
    ours = partial(robic.fit_many, X, Y, beta=0.5, n_jobs=1)
    versus("fit_many, a shared X, n = 100", ours, "2000 RLM", peers.rlm(X, y), 2000)


def test_stepwise(versus):
    X, y, _, _ = draw("gaussian", 300, 4, contamination=0.1)
    X = np.c_[X, np.random.default_rng(1).normal(size=(300, 26))]
    ours = partial(robic.select, X, y, robic.stepwise(), robic.ConsistentICB(), n_jobs=1)
    visited = len(ours().models)
    versus("stepwise, 30 columns, n = 300", ours, f"{visited} RLM", peers.rlm(X[:, :3], y), visited)


@pytest.mark.parametrize(("n", "p"), SIZES)
@pytest.mark.parametrize("interface", ["frame", "formula", "summary", "regressor", "classifier"])
def test_interfaces(versus, interface, n, p):
    X, y, _, _ = draw("gaussian", n, p, contamination=0.1)
    frame = pd.DataFrame(X).add_prefix("x")
    whole, formula = frame.assign(y=y, g=np.arange(n) % 4), "y ~ x0 * x1 + C(g)"
    tukey, labels = sm.robust.norms.TukeyBiweight(), y > 1
    jobs = {
        "frame": (lambda: robic.fit(frame, whole.y, beta=0.5), "RLM", peers.rlm(frame, whole.y)),
        "formula": (
            lambda: robic.fit(formula, whole, beta=0.5), "RLM",
            lambda: smf.rlm(formula, whole, M=tukey).fit(),
        ),
        "summary": (
            lambda: repr(robic.fit(X, y, beta=0.5)), "RLM",
            lambda: repr(peers.rlm(X, y)().summary()),
        ),
        "regressor": (
            lambda: DivergenceRegressor(0.5).fit(X, y).predict(X), "HuberRegressor",
            lambda: HuberRegressor().fit(X, y).predict(X),
        ),
        "classifier": (
            lambda: DivergenceClassifier(0.5).fit(X, labels).predict(X), "LogisticRegression",
            lambda: LogisticRegression().fit(X, labels).predict(X),
        ),
    }  # fmt: skip
    versus(f"{interface}, n = {n:,}", *jobs[interface])
