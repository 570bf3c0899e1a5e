"""Data for the tests."""

from importlib.resources import files
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent / "data"
FAMILIES = ["gaussian", "poisson", "bernoulli", "binomial", "exponential"]
WIDE_FAMILIES = ["negbin", "betabinomial", "gamma"]
NARROW = {"negbin": "poisson", "betabinomial": "binomial", "gamma": "exponential"}
ALPHA = 0.3  # of the draws from those


def read(path):
    header, *lines = (DATA / path if isinstance(path, str) else path).read_text().splitlines()
    return header.split(","), np.loadtxt(lines, delimiter=",", ndmin=2)


def reference(name):
    """X, y and fit's options for a reference table, whose response is last."""
    shipped = files("robic.datasets") / f"{name}.csv"
    names, table = read(shipped if shipped.is_file() else f"reference/{name}.csv")
    if "trials" in names:
        return table[:, :-2], table[:, -1], {"trials": table[:, -2]}
    return table[:, :-1], table[:, -1], {}


def case(name):
    names, table = read(f"cases/{name}.csv")
    return np.delete(table, names.index("y"), 1), table[:, names.index("y")]


def flagged(fit):
    """Outlying rows, counting from 1."""
    return (np.flatnonzero(fit.outliers) + 1).tolist()


def cubic_sample(replicates, n=100, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(0.5, 0.3, (replicates, n))
    y = 6 * (x - 0.5) ** 3 - (x - 0.5) + rng.normal(0, 0.2, x.shape)
    y[:, : n // 10] += 3
    return x, y


def draw(family, n=120, p=2, seed=0, contamination=0.0):
    """X, y, the true coefficients and fit's options.

    "bernoulli" is the binomial without trials, and "variance" the Gaussian with a variance model.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    coef = np.r_[0.7, np.resize([0.8, -0.5], p) / np.sqrt(max(p / 2, 1))]
    eta = coef[0] + X @ coef[1:]
    options, bad = {"family": family}, slice(int(contamination * n))
    if family == "gaussian":
        y = eta + 0.5 * rng.normal(size=n)
        y[bad] += 8
    elif family == "poisson":
        y = rng.poisson(np.exp(eta)).astype(float)
        y[bad] += 60
    elif family == "exponential":
        y = rng.exponential(np.exp(eta))
        y[bad] = 60 * np.exp(eta[bad])
    elif family == "variance":
        y = eta + np.exp(-0.7 + 0.6 * X[:, 0]) * rng.normal(size=n)
        y[bad] += 30
        options = {"dispersion": X[:, :1]}
    elif family == "negbin":
        coef[0] += 1.5
        y = rng.poisson(np.exp(eta + 1.5) * rng.gamma(1 / ALPHA, ALPHA, n)).astype(float)
        y[bad] += 1000
    elif family == "gamma":
        y = np.exp(eta) * rng.gamma(1 / ALPHA, ALPHA, n)
        y[bad] = 60 * np.exp(eta[bad])
    elif family == "betabinomial":
        options["trials"] = trials = rng.integers(10, 40, n)
        chance = 1 / (1 + np.exp(-eta))
        y = rng.binomial(trials, rng.beta(chance / ALPHA, (1 - chance) / ALPHA)).astype(float)
        y[bad] = (trials * (eta < 0))[bad]
    else:
        trials = rng.integers(5, 30, n) if family == "binomial" else np.ones(n, int)
        y = rng.binomial(trials, 1 / (1 + np.exp(-eta))).astype(float)
        y[bad] = (trials * (eta < 0))[bad]
        options = {"family": "binomial"} | ({"trials": trials} if family == "binomial" else {})
    return X, y, coef, options


def at_rows(options, rows):
    """Options for some of the rows."""
    return {k: v[rows] if isinstance(v, np.ndarray) else v for k, v in options.items()}
