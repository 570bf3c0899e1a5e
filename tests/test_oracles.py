"""The tests' own oracles, and the generator of their reference values. Nothing here runs robic."""

import dispersion_reference as oracle
import make_reference_values as generator
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import read


def on_record(file, **fields):
    (found,) = (entry for entry in generator.recorded(file) if fields.items() <= entry.items())
    return found


@pytest.mark.parametrize(
    ("data", "divergence", "beta"),
    [
        ("stars", "dpd", 0.25), ("hbk", "gamma", 0.5), ("stackloss", "dpd", 0.5),
        ("carrots", "gamma", 0.25), ("lifetimes", "dpd", 0.5), ("epilepsy", "dpd", 0.0),
    ],
)  # fmt: skip
def test_the_generator_reproduces_the_values(data, divergence, beta):
    old = on_record("values.json", data=data, divergence=divergence, beta=beta)
    assert generator.difference(generator.entry(data, divergence, beta, halves=3), old) < 1e-7


@pytest.mark.parametrize("model", ["betabinomial", "gamma", "variance"])
def test_the_generator_reproduces_the_dispersion_values(model):
    old = on_record("dispersion_values.json", model=model, divergence="gamma")
    assert generator.difference(generator.dispersion_entry(model, "gamma", halves=1), old) < 1e-7


@pytest.mark.parametrize(
    "entry",
    generator.recorded("dispersion_values.json"),
    ids=lambda entry: f"{entry['model']}-{entry['divergence']}",
)
def test_the_dispersion_oracle_on_unscaled_columns(entry):
    names, table = read(f"{entry['data']}.csv")
    X, y = table[:, :-1], table[:, -1]
    options = {"family": entry["model"], "divergence": entry["divergence"]}
    if "trials" in names:
        X, options["trials"] = X[:, :-1], X[:, -1]
    theta = np.r_[entry["coef"], entry.get("scale_coef") or np.log(entry["dispersion"])]
    trace = oracle.trace(theta, X, y, entry["beta"], 1, **options)
    assert_allclose(trace, entry["trace"], rtol=1e-8)
    assert_allclose(2 * (oracle.rho(theta, X, y, 1, **options).sum() + trace), entry["ic"], 1e-8)


@pytest.mark.parametrize("alpha", [0.01, 0.3, 4])
def test_densities_and_their_integrals_are_scipys(alpha):
    eta, power, trials, counts = np.array([0.8]), 0.4, 25, np.arange(3000)
    mean, chance, spread = np.exp(eta[0]), special.expit(eta[0]), np.log(alpha)
    for family, law in {
        "negbin": stats.nbinom(1 / alpha, 1 / (1 + alpha * mean)),
        "betabinomial": stats.betabinom(trials, chance / alpha, (1 - chance) / alpha),
    }.items():
        y = counts[: trials + 1]
        assert_allclose(oracle.log_density(family, y, eta, spread, trials), law.logpmf(y), 1e-11)
        total = (law.pmf(counts) ** (1 + power)).sum()
        assert_allclose(oracle.mass(family, power, eta, spread, trials), total, 1e-11)
    law, y = stats.loggamma(1 / alpha, eta[0] + spread), np.array([0.01, 2, 30])
    assert_allclose(oracle.log_density("gamma", y, eta, spread), law.logpdf(np.log(y)), 1e-11)
    total = integrate.quad(lambda u: law.pdf(u) ** (1 + power), -150, 8, points=[-9, 0, 1, 2])[0]
    assert_allclose(oracle.mass("gamma", power, eta, spread), total, 1e-9)


@pytest.mark.parametrize("spread", [-25.0, -9.0, -2.7, 2.0])
def test_the_negative_binomial_keeps_its_digits_as_alpha_vanishes(spread):
    def exact(spread, y=7, mean=5):
        size = mpmath.exp(-spread)
        ways = mpmath.binomial(y + size - 1, y)
        return -mpmath.log(ways * (size / (size + mean)) ** size * (mean / (size + mean)) ** y)

    case = np.array([np.log(5), spread]), np.empty((1, 0)), np.array([7.0]), 0, "negbin"
    found = oracle.rho(*case)[0], oracle.gradients(*case)[0, 1], oracle.hessians(*case)[0, 1, 1]
    with mpmath.workdps(60):
        expected = [float(value) for value in mpmath.diffs(exact, mpmath.mpf(spread), 2)]
    assert_allclose(found, expected, rtol=1e-9, atol=1e-10)
