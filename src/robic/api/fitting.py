"""`fit` and `select`: one data set."""

from collections.abc import Mapping
from typing import Any, overload

import numpy as np

from robic._backend import parallel
from robic.criteria.function import CriterionLike
from robic.data.copies import copied
from robic.data.formula_arguments import frame_for_formulas, is_formula_list
from robic.data.options import Options, read_options, takes_options
from robic.engine.choice import Choice
from robic.engine.model import Model
from robic.engine.rules import BetaRule, beta_rule, criterion_rules
from robic.engine.run import new_task, run
from robic.models.arguments import model_set, one_model, read_one
from robic.results import Fit, Selection


def choose_once(
    model: Model,
    X: Any,
    y: Any,
    rules: tuple[BetaRule, ...],
    options: Options,
    n_jobs: int,
    progress: bool | str = False,
) -> list[Choice]:
    """Each rule's choice on one data set, with its own copy of that."""
    n_jobs, method = parallel.check_n_jobs(n_jobs), model.method(options)
    task = new_task(model, read_one(model, X, y, options), method, rules, n_jobs, progress)
    choices: list[Any] = list(rules)
    for _, number, choice in run(model, task):
        choices[number] = choice
    # The kernels have freed their workspace by now, so the copy does not raise the peak memory.
    given = kept = None
    for choice in choices:
        if (
            given is None
            or choice.data.x is not given.x
            or choice.data.weights is not given.weights
        ):
            given, kept = choice.data, copied(choice.data, n_jobs)
        choice.data = kept
    return choices


def fit_once(model: Model, X: Any, y: Any, beta: Any, options: Options, n_jobs: int) -> Any:
    (choice,) = choose_once(model, X, y, (beta_rule(beta),), options, n_jobs)
    result = model.best(choice)
    result.origin.warn()
    return result


@takes_options
def fit(
    X: Any,
    y: Any,
    *,
    model: Model | None = None,
    beta: float | str | CriterionLike = "auto",
    n_jobs: int = -1,
    **options: Any,
) -> Fit:
    """Fit one model robustly.

    Parameters
    ----------
    X : array of shape (n, p) or (n,), frame, None, or str
        The predictors, or a formula.
    y : array of shape (n,), str, or frame
        The response, or the name of its column in X. After a formula, the data.
    model : Curve or Density, optional
        By default the mean is linear in X. A density takes X=None.
    beta : float, "auto" or a criterion, default "auto"
        The robustness level: 0 is maximum likelihood. "auto" sets the outliers aside, and fits the
        rest at a mild one. `ICB()` gives Okuno and Shimodaira's choice. Any function of a
        `Fit` is a criterion too, and is minimised. A number, a published criterion and your own
        give exactly their estimator, in the family named.
    n_jobs : int, default -1
        Threads; -1 is one per core. It never changes a result.
    family : str, default "gaussian"
        "gaussian", "poisson", "binomial" or "exponential"; or one with a dispersion alpha:
        "negbin", "betabinomial" or "gamma".
    divergence : {"dpd", "gamma"}, default "dpd"
        The density power divergence, or the gamma-divergence.
    intercept : bool, default True
        Whether to add one.
    scale : float, optional
        A known sigma. By default it is estimated.
    start : {"robust", "lowest", "mle"} or array, default "robust"
        The estimate is the local minimum reached from here. "lowest" tries every start, and takes
        the least loss. An array holds the coefficients, and then `Fit.scale_coef` or log(alpha)
        where those are estimated.
    weights, offset, trials : array of shape (n,), float or str, optional
        The rows' weights, a term added to the linear predictor, and the binomial denominator. With
        a frame, each may name a column. A response of rates takes its exposure as `weights`, and
        one of proportions takes `trials`.
    weight_kind : {"auto", "frequency", "sampling", "precision"}, default "auto"
        Frequencies count repeats of a row. Sampling weights say how much of a population it stands
        for, and their scale changes nothing. Precision weights are inverse to its variance. "auto"
        takes whole numbers for frequencies, and any others for sampling weights.
    cluster : array of shape (n,) or str, optional
        Labels of any type, or the name of their column. Standard errors, intervals and tests then
        allow for any correlation among the rows of one label.
    hac : int, optional
        They allow for correlation between rows up to so many apart, by Newey and West's estimate.
        The rows must be in the order of time.
    missing : {"raise", "drop"}, default "raise"
        What to do with rows that hold NaN, null or masked values.
    dispersion : "auto", False, str or array of shape (n,) or (n, q), default "auto"
        Under robic's own rules for beta, "auto" moves from the Poisson, binomial or exponential to
        the family with a dispersion where that describes the data better. With beta="auto" it
        lets a Gaussian sigma follow the mean likewise. False does neither. A formula such as
        "~ x", or an array, holds the predictors of a Gaussian log(sigma); an intercept is added.

    Returns
    -------
    Fit

    Raises
    ------
    FitError
        If there is no admissible minimum.

    Examples
    --------
    >>> hbk = robic.datasets.hbk()
    >>> robic.fit(hbk, "y").outlier_labels
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    """
    if type(X) is not np.ndarray and is_formula_list(X) and len(X) > 1:
        raise TypeError("fit takes one formula; robic.select chooses among several")
    return fit_once(one_model(model), X, y, beta, read_options("fit", options), n_jobs)


@overload
def select(
    X: Any, y: Any, models: Any = None, criterion: CriterionLike | None = ..., **options: Any
) -> Selection: ...
@overload
def select(
    X: Any, y: Any, models: Any, criterion: Mapping[str, CriterionLike], **options: Any
) -> dict[str, Selection]: ...
@takes_options
def select(
    X: Any,
    y: Any,
    models: Any = None,
    criterion: CriterionLike | Mapping[str, CriterionLike] | None = None,
    *,
    n_jobs: int = -1,
    progress: bool | str = "auto",
    **options: Any,
) -> Selection | dict[str, Selection]:
    """Fit every candidate model at every beta of the criterion, and choose both.

    Parameters
    ----------
    X, y
        As for `fit`. X may also be a list of formulas, which are then the candidates.
    models : optional
        `polynomials(...)`, `nested()`, `all_subsets()`, `stepwise()`, `sparse()`, a list of lists
        of column numbers or names, or a list of formulas, curves or densities. By default, only
        the model with every column.
    criterion : a criterion, or a dict of them, optional
        By default `ICB()`, or with `sparse()`, `ExtendedICB()`. Among densities the default allows
        for a pole. Any function of a `Fit` is a criterion too, and is minimised. The criteria of a
        dict share the fits. The default and robic's own criteria may widen the family, and do
        without remote outliers. Any other criterion is computed as published.
    progress : bool or "auto", default "auto"
        "auto" shows a bar for long searches in a terminal or notebook.
    n_jobs, **options
        As for `fit`.

    Returns
    -------
    Selection, or a dict of them

    Raises
    ------
    FitError
        If no candidate has an admissible minimum.

    Examples
    --------
    >>> phones = robic.datasets.phones()
    >>> robic.select(phones["year"], phones["calls"], robic.polynomials([0, 1])).model
    1
    """
    parallel.check_progress(progress)
    if is_formula_list(models):
        X, y, models = models, frame_for_formulas(X, y, models), None
    model = model_set(models)
    rules = criterion_rules(model.default_rule if criterion is None else criterion)
    choices = choose_once(model, X, y, rules, read_options("select", options), n_jobs, progress)
    selections = [Selection(model, choice) for choice in choices]
    for selection in selections:
        selection.best.origin.warn()
    if not isinstance(criterion, Mapping):
        return selections[0]
    return dict(zip(criterion, selections, strict=True))
