"""Prints the tables of docs/covariance.md: the loss under clouds, and the shares flagged."""

import warnings

import numpy as np
import statsmodels.api as sm
from scipy.stats import chi2
from sklearn import datasets
from sklearn.covariance import MinCovDet

import robic

WIDTHS = 2, 3, 5, 10, 20, 50
CLOUD_SHARE = 0.2
# The distance of the cloud's centre, in radii of the 99% ellipsoid, and its standard deviation.
CLOUDS = [(radii, spread) for radii in (1.5, 2, 5) for spread in (0.1, 1, 3)]
SAMPLES = (20, 2), (40, 2), (25, 5), (100, 5), (60, 20), (400, 20)
SCIKIT_LEARN_TABLES = "diabetes", "iris", "wine", "breast_cancer"
STATSMODELS_TABLES = "ccard", "fair", "modechoice", "star98"


def mean_loss(location, covariance):
    """Kullback-Leibler, of each estimate from the standard normal law."""
    precision, p = np.linalg.inv(covariance), location.shape[1]
    bias = np.einsum("ri,rij,rj->r", location, precision, location)
    return np.mean(precision.trace(0, 1, 2) + bias - p + np.linalg.slogdet(covariance)[1]) / 2


def loss_ratio(rng, n, p, cloud):
    """Over the loss of the good rows' sample covariance. The columns are mixed at random."""
    replicates = max(400_000 // (n * p), 12)
    X, bad = rng.normal(size=(replicates, n, p)), 0
    if cloud:
        bad = int(CLOUD_SHARE * n)
        X[:, :bad] *= cloud[1]
        X[:, :bad, 0] += cloud[0] * np.sqrt(chi2.isf(0.01, p))
    mixing = rng.normal(size=(replicates, p, p))
    fits, back = robic.covariance_many(X @ mixing), np.linalg.inv(mixing)
    loss = mean_loss((fits.location[:, None] @ back)[:, 0], back.mT @ fits.covariance @ back)
    return loss / mean_loss(X[:, bad:].mean(1), np.array([np.cov(x[bad:].T) for x in X]))


def print_table(heading, rows):
    for row in (heading, ["---"] * len(heading), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def print_losses(rng, rows_per_column):
    heading = [f"n = {rows_per_column}p", "Clean", *(f"{r:g}, {s:g}" for r, s in CLOUDS)]
    rows = [
        [f"p = {p}"]
        + [f"{loss_ratio(rng, rows_per_column * p, p, cloud):.2f}" for cloud in [None, *CLOUDS]]
        for p in WIDTHS
    ]
    print_table(heading, rows)


def print_levels(rng):
    flagged, covered = ["Rows flagged, % (0.27)"], ["Coverage of the location, % (95)"]
    for n, p in SAMPLES:
        fits = robic.covariance_many(rng.normal(size=(100_000 // n, n, p)))
        low, high = np.moveaxis(fits.conf_int(), -1, 0)
        flagged.append(f"{100 * fits.outliers.mean():.2f}")
        covered.append(f"{100 * np.mean((low < 0) & (high > 0)):.1f}")
    print_table(["Clean data", *(f"{n} × {p}" for n, p in SAMPLES)], [flagged, covered])


def print_real_tables():
    tables = {name: getattr(datasets, f"load_{name}")().data for name in SCIKIT_LEARN_TABLES}
    for name in STATSMODELS_TABLES:
        tables[name] = getattr(sm.datasets, name).load_pandas().data.to_numpy(float)
    ours, theirs = ["`robic.covariance`"], ["`MinCovDet`"]
    with warnings.catch_warnings(action="ignore"):
        for X in tables.values():
            distances = MinCovDet(random_state=0).fit(X).dist_
            ours.append(f"{100 * robic.covariance(X).outliers.mean():.0f}")
            theirs.append(f"{100 * np.mean(distances > chi2.isf(0.0027, X.shape[1])):.0f}")
    print_table(["Rows flagged, %", *tables], [ours, theirs])


if __name__ == "__main__":
    generator = np.random.default_rng(2024)
    print_losses(generator, 20)
    print_losses(generator, 100)
    print_levels(generator)
    print_real_tables()
