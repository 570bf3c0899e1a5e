"""`covariance` and `covariance_many`: `fit` and `fit_many` for the multivariate normal."""

from typing import Any

from robic.api.batch import Settings, choose_many
from robic.api.fitting import fit_once
from robic.criteria import Criterion
from robic.data.options import Options
from robic.engine.rules import beta_rule
from robic.models.normal import Covariance, Covariances, MultivariateNormal

NORMAL = MultivariateNormal()


def covariance(
    X: Any,
    beta: float | str | Criterion = "auto",
    divergence: str = "dpd",
    *,
    start: str = "robust",
    weights: Any = None,
    weight_kind: str = "auto",
    missing: str = "raise",
    cluster: Any = None,
    hac: int | None = None,
    n_jobs: int = -1,
) -> Covariance:
    """Estimate the location and covariance of rows that include outliers, and flag those.

    Parameters
    ----------
    X : array of shape (n, p) or (n,), or frame
        More rows than columns, and at most 500 columns.
    beta : float, "auto" or a criterion, default "auto"
        The robustness level; 0 gives the mean and the maximum likelihood covariance. "auto" sets
        the outliers aside, and fits the rest at a mild level that suits p.
        A criterion such as `ICB()`, or a function of a `Covariance`, chooses from its grid.
    divergence : {"dpd", "gamma"}, default "dpd"
    start : {"robust", "mle", "lowest"}, default "robust"
        Which minimum is the estimate: that reached from a high-breakdown search, that from the
        mean and covariance of all the rows, or the one with less loss. beta="auto" takes the first.
    weights : array of shape (n,) or str, optional
        A string names a column of X.
    weight_kind : {"auto", "frequency", "sampling"}, default "auto"
        As for `fit`.
    missing : {"raise", "drop"}, default "raise"
        What to do with a row that has a missing value.
    cluster, hac, n_jobs
        As for `fit`.

    Returns
    -------
    Covariance

    Raises
    ------
    FitError
        If there are too few rows, or the given beta has no minimum that describes most of them.

    Warns
    -----
    FitWarning
        If columns are constant or collinear, or most rows lie on a plane.

    Examples
    --------
    >>> robic.covariance(robic.datasets.hbk()).outlier_labels
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]
    """
    options = Options(
        divergence=divergence, start=start, weights=weights, weight_kind=weight_kind,
        missing=missing, cluster=cluster, hac=hac,
    )  # fmt: skip
    return fit_once(NORMAL, X, None, beta, options, n_jobs)


def covariance_many(
    X: Any,
    beta: float | str | Criterion = "auto",
    divergence: str = "dpd",
    *,
    start: str = "robust",
    weights: Any = None,
    weight_kind: str = "auto",
    missing: str = "raise",
    cluster: Any = None,
    hac: int | None = None,
    by: Any = None,
    keep_data: bool | str = "auto",
    n_jobs: int = -1,
    progress: bool | str = "auto",
) -> Covariances:
    """Estimate the location and covariance of each of R data sets.

    A replicate that fails holds NaN and its status, and the batch warns once.

    Parameters
    ----------
    X : array of shape (R, n, p), list of arrays or of frames, or one table with `by`
    beta, divergence, start, weight_kind, missing, hac
        As for `covariance`.
    weights, cluster, by, keep_data
        As for `fit_many`.
    n_jobs : int, default -1
        Threads; -1 is one per core. The result does not depend on it.
    progress : bool or "auto", default "auto"
        "auto" shows a bar for long jobs in a terminal or notebook.

    Returns
    -------
    Covariances

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 100, 3))
    >>> robic.covariance_many(X).covariance.shape
    (1000, 3, 3)
    >>> list(robic.covariance_many(robic.datasets.carrots(), by="block", beta=0.1).table())
    ['block', 'column', 'location', 'stderr', 'low', 'high', 'scale']
    """
    options = Options(
        divergence=divergence, start=start, weights=weights, weight_kind=weight_kind,
        missing=missing, cluster=cluster, hac=hac,
    )  # fmt: skip
    settings = Settings(by, keep_data, n_jobs, progress)
    return Covariances(*choose_many(NORMAL, X, None, (beta_rule(beta),), options, settings))
