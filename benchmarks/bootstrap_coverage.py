"""Prints the table of docs/bootstrap.md: the coverage of intervals after a search.

python benchmarks/bootstrap_coverage.py [data sets] [words that a row's name must hold]
"""

import sys
import warnings
from functools import partial

import numpy as np
from scipy.signal import lfilter

import robic

REPLICATES = 199  # of each bootstrap; with this many, 2.5% falls on the fifth value
WEAK = np.array([0.5, 0.6, 0.25, 0.12, 0])  # of an intercept and four correlated predictors
SUBSETS = robic.all_subsets()
CURVES = [
    robic.Curve(lambda x, top, half: top * x / (half + x), start=[3, 1], name="hyperbola"),
    robic.Curve(lambda x, top, rate: -top * np.expm1(-rate * x), start=[3, 1], name="exponential"),
]
GUMBEL = robic.Density(
    lambda y, mode, scale: (mode - y) / scale - np.exp((mode - y) / scale) - np.log(scale),
    start=[1, 2],
)


def cubic(rng, n=100):
    x, coef = rng.normal(0.5, 0.3, n), np.array([-0.25, 3.5, -9, 6, 0, 0])
    y = np.polynomial.polynomial.polyval(x, coef) + rng.normal(0, 0.2, n)
    y[: n // 10] += 3
    return robic.select(x, y, robic.polynomials(range(1, 6))), coef


def predictors(rng, n):
    """Each pair has a correlation of a half."""
    X = (rng.normal(size=(n, 4)) + rng.normal(size=(n, 1))) / np.sqrt(2)
    return X, WEAK[0] + X @ WEAK[1:]


def gaussian(rng, n=100, search=SUBSETS, criterion=None, spread=0.0, leverage=0.0):
    X, mean = predictors(rng, n)
    y = mean + np.exp(spread * X[:, 0]) * rng.normal(size=n)
    y[: n // 10] += 15
    X[: n // 10, 1] += leverage
    return robic.select(X, y, search, criterion or robic.ICB()), WEAK


def clustered(rng, clusters=35, size=4):
    cluster = np.arange(clusters).repeat(size)
    X = (predictors(rng, clusters)[0][cluster] + predictors(rng, len(cluster))[0]) / np.sqrt(2)
    noise = (rng.normal(size=clusters)[cluster] + rng.normal(size=len(cluster))) / np.sqrt(2)
    y = WEAK[0] + X @ WEAK[1:] + noise + 15 * (rng.random(len(cluster)) < 0.1)
    return robic.select(X, y, SUBSETS, cluster=cluster), WEAK


def among_noise(rng, search, predictors_in_all, n=100):
    X, mean = predictors(rng, n)
    X = np.hstack([X, rng.normal(size=(n, predictors_in_all - 4))])
    y = mean + rng.normal(size=n)
    y[: n // 10] += 15
    return robic.select(X, y, search), np.pad(WEAK, (0, predictors_in_all - 4))


def autocorrelated(rng, n=150):
    """The predictors and the noise each have a correlation of a half from row to row."""
    series = np.column_stack([predictors(rng, n)[0], rng.normal(size=n)])
    series = lfilter([np.sqrt(0.75)], [1, -0.5], series, axis=0)
    X, noise = series[:, :4], series[:, 4]
    y = WEAK[0] + X @ WEAK[1:] + noise + 15 * (rng.random(n) < 0.1)
    return robic.select(X, y, SUBSETS, hac=4), WEAK


def weighted(rng, kind, n=100):
    X, mean = predictors(rng, n)
    weights = rng.lognormal(0, 0.7, n)
    y = mean + rng.normal(size=n) / (np.sqrt(weights) if kind == "precision" else 1)
    y[: n // 10] += 15
    return robic.select(X, y, SUBSETS, weights=weights, weight_kind=kind), WEAK


def one_fit(rng, n, spread=0.0):
    X, mean = predictors(rng, n)
    y = mean + np.exp(spread * X[:, 0]) * rng.normal(size=n)
    y[: n // 10] += 15
    return robic.fit(X, y), WEAK


def curves(rng, n=40):
    """The second curve is wrong, so its parameters have no truth."""
    x = rng.uniform(0.1, 4, n)
    y = 3 * x / (1 + x) + rng.normal(0, 0.15, n)
    y[: n // 10] += 2
    return robic.select(x, y, CURVES, robic.ICB(betas=[0.3, 0.7])), np.array([3, 1, np.nan, np.nan])


def density(rng, n=100):
    y = rng.gumbel(1, 2, n)
    y[: n // 10] += 40
    return robic.fit(None, y, model=GUMBEL), np.array([1, 2])


def other(rng, family, sample, shift, n=100):
    X, eta = predictors(rng, n)
    y = sample(rng, np.exp(eta)).astype(float)
    y[: n // 10] += shift
    # A short grid and few models, since these fits cost many times a Gaussian one.
    return robic.select(X, y, robic.nested(), robic.ICB(betas=[0.3, 0.7]), family=family), WEAK


DESIGNS = {
    "the cubic, among degrees 1 to 5": cubic,
    "all subsets, n = 100": gaussian,
    "all subsets, n = 40": partial(gaussian, n=40),
    "all subsets, sd ∝ exp(0.5x₁)": partial(gaussian, spread=0.5),
    "all subsets, outliers of high leverage": partial(gaussian, leverage=5),
    "all subsets, by `ConsistentICB`": partial(gaussian, criterion=robic.ConsistentICB()),
    "all subsets, 35 clusters of 4 rows": clustered,
    "all subsets, autocorrelation, `hac=4`, n = 150": autocorrelated,
    "all subsets, sampling weights": partial(weighted, kind="sampling"),
    "all subsets, precision weights": partial(weighted, kind="precision"),
    "`stepwise()`, 8 predictors": partial(
        among_noise, search=robic.stepwise(), predictors_in_all=8
    ),
    "`sparse()`, 150 predictors": partial(
        among_noise, search=robic.sparse(), predictors_in_all=150
    ),
    "nested, Poisson": partial(other, family="poisson", sample=lambda r, m: r.poisson(m), shift=40),
    "nested, gamma": partial(
        other, family="gamma", sample=lambda r, m: r.gamma(2, m / 2), shift=200
    ),
    "nested, binary, clean": partial(
        other, family="binomial", sample=lambda r, m: r.random(len(m)) < m / (1 + m), shift=0
    ),
    "one fit, n = 40": partial(one_fit, n=40),
    "one fit, sd ∝ exp(0.5x₁)": partial(one_fit, n=100, spread=0.5),
    "two curves, n = 40": curves,
    "one fit of Gumbel's density": density,
}


def intervals(result, rng):
    """Plain, percentile and default. A plain interval for a term that was left out is [0, 0]."""
    boot = robic.bootstrap(result, REPLICATES, rng, n_jobs=1)
    fit = result.best if isinstance(result, robic.Selection) else result
    plain = np.zeros((len(boot.names), 2))
    plain[np.nan_to_num(boot.estimate) != 0] = fit.conf_int()
    return plain, boot.conf_int(kind="percentile"), boot.conf_int()


def row(design, count):
    rng, hits, widths = np.random.default_rng(0), [], []
    for _ in range(count):
        result, truth = design(rng)
        judged = np.flatnonzero(~np.isnan(truth))
        low, high = np.moveaxis(intervals(result, rng), -1, 0)[..., judged]
        hits.append((low <= truth[judged]) & (truth[judged] <= high))
        _, percentile, default = high - low
        widths.extend(default[percentile > 0] / percentile[percentile > 0])
    ranges = [f"{100 * rates.min():.0f}–{100 * rates.max():.0f}" for rates in np.mean(hits, 0)]
    return [*ranges, f"{np.median(widths):.2f}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", robic.FitWarning)
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    print(
        "| | Plain | Percentile | Default | Its width over the percentile's |\n" + "|---" * 5 + "|"
    )
    for name, design in DESIGNS.items():
        if any(word in name for word in sys.argv[2:] or [""]):
            print(f"| {name} | {' | '.join(row(design, count))} |", flush=True)
