"""`fit_many` and `select_many`: many data sets, of one shape or in groups of unequal size."""

from collections.abc import Mapping
from typing import Any, NamedTuple, overload

from robic import _limits
from robic._backend import parallel
from robic.criteria.function import CriterionLike
from robic.data.column_sets import Stepwise
from robic.data.copies import copied, copy_size
from robic.data.data import Data
from robic.data.formula_arguments import frame_for_formulas, is_formula_list
from robic.data.groups import Stack
from robic.data.options import Options, read_options, takes_options
from robic.engine.model import Model
from robic.engine.plan import ALL
from robic.engine.rules import BetaRule, beta_rule, criterion_rules
from robic.engine.run import new_task, run_stacks
from robic.models.arguments import model_set, one_model, read_batch
from robic.results import Fits, Selections
from robic.results.collector import Collector, warn_once


class Settings(NamedTuple):
    """The arguments that only batches have, or that change no result."""

    by: Any
    keep_data: bool | str
    n_jobs: int
    progress: bool | str


def _keeps_data(data: Data, keep_data: bool | str) -> bool:
    if keep_data not in ("auto", True, False):
        raise ValueError(f"keep_data must be 'auto', True or False, not {keep_data!r}")
    if keep_data == "auto":
        return sum(map(copy_size, data.arrays().values())) <= _limits.MAX_OUTPUT
    return bool(keep_data)


def choose_many(
    model: Model,
    X: Any,
    Y: Any,
    rules: tuple[BetaRule, ...],
    options: Options,
    settings: Settings,
    keeps_values: bool = False,
) -> list[Collector]:
    """Each rule's choices on a batch. It warns once about them all."""
    n_jobs, method = parallel.check_n_jobs(settings.n_jobs), model.method(options)
    parallel.check_progress(settings.progress)
    groups, data, stacks = read_batch(model, X, Y, settings.by, options)
    keeps_data, task = (
        _keeps_data(data, settings.keep_data),
        new_task(model, data, method, rules, n_jobs),
    )
    collectors = [
        Collector(model, task, rule, groups, keeps_values=keeps_values, keeps_data=keeps_data)
        for rule in rules
    ]
    if data.is_batch:  # the stacks of groups are copies already
        stacks = [Stack(ALL, copied(data, n_jobs) if keeps_data else data)] if len(data.y) else []
    progress = settings.progress
    if isinstance(task.search, Stepwise):  # it chooses only at its end, so it shows its own steps
        task, progress = task._replace(progress=progress), False
    with parallel.progress_bar(progress, len(groups.labels), f"{groups.unit}s") as advance:
        for which, number, choice in run_stacks(model, task, stacks):
            collectors[number].add(which, choice)
            advance(len(choice.winner) * (number == len(rules) - 1))
    for collector in collectors:
        collector.finish()
    warn_once(collectors, stacks)
    return collectors


@takes_options
def fit_many(
    X: Any,
    Y: Any,
    *,
    model: Model | None = None,
    beta: float | str | CriterionLike = "auto",
    by: Any = None,
    keep_data: bool | str = "auto",
    n_jobs: int = -1,
    progress: bool | str = "auto",
    **options: Any,
) -> Fits:
    """Fit one model to each of R data sets.

    A replicate that fails holds NaN and its status, and the batch warns once.

    Parameters
    ----------
    X : array of shape (R, n, p), (n, p) or (n,), frame, None, list, or str
        The predictors of each replicate, or those that all share. Data sets of unequal size come
        as a list of arrays or of frames. Or a formula.
    Y : array of shape (R, n), list of arrays, or str
        The responses of each replicate, or the name of their column. After a formula, a list of
        frames.
    by : str, list of str, or array of shape (n,), optional
        X and Y are then one long data set, as for `fit`, and its groups are the replicates: this
        names the columns that tell them apart, or holds each row's label. The groups are sorted.
    keep_data : bool or "auto", default "auto"
        Whether the result holds a copy of the data, which standard errors and `fits[i]` need.
        "auto" copies up to 4 GiB.
    progress : bool or "auto", default "auto"
        "auto" shows a bar for long jobs in a terminal or notebook.
    model, beta, n_jobs, **options
        As for `fit`. `weights`, `offset`, `trials` and `cluster` may also have shape (R, n), or
        be lists where the data is.

    Returns
    -------
    Fits

    Examples
    --------
    >>> Y = np.random.default_rng(0).normal(size=(1000, 50))
    >>> robic.fit_many(np.arange(50), Y, beta=0.3).coef.shape
    (1000, 2)
    >>> carrots = robic.datasets.carrots()
    >>> fits = robic.fit_many(
    ...     "damaged ~ logdose", carrots, by="block", family="binomial", trials="trials"
    ... )
    >>> list(fits.table())
    ['block', 'term', 'coef', 'stderr', 'low', 'high', 't', 'p']
    """
    if is_formula_list(X) and len(X) > 1:
        raise TypeError("fit_many takes one formula; robic.select_many chooses among several")
    settings, checked = Settings(by, keep_data, n_jobs, progress), read_options("fit_many", options)
    if not (kind := one_model(model)).has_response:
        raise TypeError("fit_many needs a model with a response; see robic.covariance_many")
    return Fits(*choose_many(kind, X, Y, (beta_rule(beta),), checked, settings))


@overload
def select_many(
    X: Any, Y: Any, models: Any = None, criterion: CriterionLike | None = ..., **options: Any
) -> Selections: ...
@overload
def select_many(
    X: Any, Y: Any, models: Any, criterion: Mapping[str, CriterionLike], **options: Any
) -> dict[str, Selections]: ...
@takes_options
def select_many(
    X: Any,
    Y: Any,
    models: Any = None,
    criterion: CriterionLike | Mapping[str, CriterionLike] | None = None,
    *,
    by: Any = None,
    keep_data: bool | str = "auto",
    n_jobs: int = -1,
    progress: bool | str = "auto",
    **options: Any,
) -> Selections | dict[str, Selections]:
    """Choose a model and a beta on each of R data sets.

    Parameters
    ----------
    X, Y, by, keep_data, n_jobs, progress, **options
        As for `fit_many`. X may also be a list of formulas, which are then the candidates.
    models, criterion
        As for `select`.

    Returns
    -------
    Selections, or a dict of them

    Examples
    --------
    >>> Y = np.random.default_rng(0).normal(size=(1000, 50))
    >>> robic.select_many(np.arange(50), Y, robic.polynomials([0, 1, 2])).values.shape
    (1000, 3, 10)
    """
    if is_formula_list(models):
        X, Y, models = models, frame_for_formulas(X, Y, models), None
    if not (model := model_set(models)).has_response:
        raise TypeError("select_many needs a model with a response; see robic.covariance_many")
    rules = criterion_rules(model.default_rule if criterion is None else criterion)
    settings, checked = (
        Settings(by, keep_data, n_jobs, progress),
        read_options("select_many", options),
    )
    collected = choose_many(model, X, Y, rules, checked, settings, keeps_values=True)
    results = list(map(Selections, collected))
    if not isinstance(criterion, Mapping):
        return results[0]
    return dict(zip(criterion, results, strict=True))
