"""A model that robic has never heard of works in every call. SciPy's own law is the oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from toy_model import Lifetimes

import robic

TOYS = [Lifetimes(1), Lifetimes(3)]
LAWS = [
    robic.Density(stats.weibull_min, fixed={"c": toy.shape, "loc": 0}, name=toy.name)
    for toy in TOYS
]
CRITERION = robic.ICB(betas=[0.1, 0.5])


def draw(rng):
    y = 10 * rng.weibull(3, 60)
    y[:4] += 30
    return None, y


Y = np.array([draw(np.random.default_rng(seed))[1] for seed in range(4)])


@pytest.mark.parametrize("divergence", ["dpd", "gamma"])
def test_a_selection(divergence):
    toy, law = (robic.select(None, Y[0], m, CRITERION, divergence=divergence) for m in (TOYS, LAWS))
    assert (toy.model, toy.beta) == (law.model, law.beta)
    assert toy.model == "shape 3"
    assert_allclose(toy.values, law.values, rtol=1e-5)
    assert_allclose(toy.best.coef, law.best.coef, rtol=1e-5)
    assert toy.best.outlier_labels == law.best.outlier_labels
    assert "life" in repr(toy.best) and "shape 3" in repr(toy)


def test_a_batch_and_its_groups():
    fits = robic.fit_many(None, Y, model=TOYS[1], beta=0.3)
    singles = [robic.fit(None, y, model=TOYS[1], beta=0.3) for y in Y]
    assert_allclose(fits.conf_int(), [fit.conf_int() for fit in singles])
    assert_allclose(fits.coef, robic.fit_many(None, Y, model=LAWS[1], beta=0.3).coef, rtol=1e-5)
    groups = robic.select_many(None, Y.ravel()[5:], TOYS, by=np.repeat(list("abcd"), 60)[5:])
    assert groups.overview()["model"] == ["shape 3"] * 4
    assert groups.n.tolist() == [55, 60, 60, 60]


def test_a_bootstrap():
    toy, law = (robic.fit(None, Y[0], model=m[1], beta=0.3) for m in (TOYS, LAWS))
    assert_allclose(robic.bootstrap(toy, 20).coef, robic.bootstrap(law, 20).coef, rtol=1e-5)
    assert robic.bootstrap(robic.select(None, Y[0], TOYS, CRITERION), 10).inclusion[1] == 1


def test_a_study():
    rules = {"MLE": 0.0, "robust": 0.5, "chosen": CRITERION, "default": "auto"}
    study = robic.simulate(draw, TOYS[1], rules, measures="all", truth=[10], replicates=20)
    bias = dict(zip(study.coefficients()["rule"], study.coefficients()["bias"], strict=True))
    assert bias["MLE"] > 5
    assert max(abs(bias[rule]) for rule in ("robust", "chosen", "default")) < 0.5
