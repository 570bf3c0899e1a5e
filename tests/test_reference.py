"""Answers that were computed without robic."""

import json

import numpy as np
import numpy_reference as oracle
import pytest
from numpy.testing import assert_allclose
from support import DATA, flagged, read, reference

import robic

ENTRIES = json.loads((DATA / "values.json").read_text())
NIST = json.loads((DATA / "nist/certified.json").read_text())
BETAS = [0, 0.02, 0.05, 0.1, 0.25, 0.5, 1]


@pytest.mark.parametrize(
    "entry", ENTRIES, ids=lambda e: f"{e['data']}-{e['divergence']}-{e['beta']}"
)
def test_reference_values(entry):
    X, y, options = reference(entry["data"])
    options |= {"family": entry["family"], "divergence": entry["divergence"]}
    fit = robic.fit(X, y, beta=entry["beta"], dispersion=False, **options)
    assert fit.status == "converged"
    if entry["data"] == "epilepsy" and entry["beta"]:
        # This loss has several minima, and robic's is lower than the one on record.
        def loss(theta):
            return oracle.rho(np.array(theta), X, y, entry["beta"], **options).sum()

        assert loss(fit.coef) < loss(entry["coef"])
        assert_allclose(
            oracle.gradients(fit.coef, X, y, entry["beta"], **options).sum(0), 0, atol=1e-7
        )
        options["start"] = np.round(entry["coef"], 2)
        fit = robic.fit(X, y, beta=entry["beta"], **options)
    assert_allclose(fit.coef, entry["coef"], rtol=1e-6)
    assert_allclose(fit.scale, entry.get("scale", 1), rtol=1e-6)
    assert_allclose(np.sqrt(fit.cov("sandwich").diagonal()), entry["sandwich_stderr"], rtol=1e-6)
    for B, value in entry["ic"].items():
        assert_allclose(fit.ic(float(B)), value, rtol=1e-6)
        assert_allclose(fit.trace(float(B)), entry["trace"][B], rtol=1e-6)
        criterion = robic.ICB(float(B), [entry["beta"]])
        assert_allclose(robic.select(X, y, criterion=criterion, **options).values, value, rtol=1e-6)


def test_newcomb_table():
    fits = [robic.fit(None, reference("newcomb")[1], beta=beta) for beta in BETAS]
    means = [26.2121, 26.7437, 27.4377, 27.5990, 27.6369, 27.5223, 27.2946]
    scales = [10.6636, 8.9206, 5.9906, 5.3927, 5.0356, 4.9001, 4.6727]
    efficiencies = [100, 99.94, 99.66, 98.76, 94.06, 83.81, 64.95]
    assert_allclose([fit.coef[0] for fit in fits], means, atol=5e-5)
    assert_allclose([fit.scale for fit in fits], scales, atol=5e-5)
    assert_allclose([100 * fit.efficiency for fit in fits], efficiencies, atol=5e-3)


def test_poisson_table():
    counts = [0] * 23 + [1] * 7 + [2] * 3 + [91]
    means = [robic.fit(None, counts, family="poisson", beta=beta).predict()[0] for beta in BETAS]
    assert_allclose(means, [3.0588, 0.3945, 0.3931, 0.3917, 0.3858, 0.3747, 0.3648], atol=5e-5)


def test_exponential_efficiency():
    times = reference("lifetimes")[1]
    found = [robic.fit(None, times, family="exponential", beta=beta).efficiency for beta in BETAS]
    assert_allclose(found, [1, 0.9985, 0.9910, 0.9677, 0.8584, 0.6838, 0.5094], atol=5e-5)


def test_mle_start_follows_the_giant_stars():
    fit = robic.fit(*reference("stars")[:2], beta=0.5, start="mle")
    assert_allclose([*fit.coef, fit.scale], [7.0045, -0.4526, 0.6085], atol=5e-5)


def test_default_fit_flags_the_known_outliers():
    found = {name: flagged(robic.fit(*reference(name)[:2])) for name in ("stars", "phones", "hbk")}
    assert set(found["stars"]) >= {11, 20, 30, 34} and len(found["stars"]) <= 6
    assert set(found["phones"]) >= set(range(15, 21)) and len(found["phones"]) <= 10
    assert found["hbk"] == list(range(1, 11))


@pytest.mark.parametrize("name", NIST)
def test_nist_least_squares(name):
    table, degree = read(f"nist/{name}.csv")[1], NIST[name]["degree"]
    models = robic.polynomials([degree]) if degree else None
    selection = robic.select(table[:, 1:], table[:, 0], models, robic.AIC())
    assert_allclose(selection.coef, NIST[name]["coefficients"], rtol=1e-8)


@pytest.mark.parametrize(("rule", "beta"), [(robic.HScore(), 0.09), (robic.WarwickJones(), 0.23)])
def test_published_choices_of_beta(rule, beta):
    assert robic.fit(None, reference("newcomb")[1], beta=rule).beta == beta
