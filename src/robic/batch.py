"""`fit_many` and `select_many`: many data sets, of one shape or in groups of unequal size."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from robic import _limits
from robic._core import parallel, pipeline
from robic._core.choice import Choice, Job, Replicates
from robic._core.copies import copy_arrays, copy_size
from robic._core.stacks import run_stacks
from robic._input.data_sets import many_data_sets
from robic._input.formula_arguments import frame_for_formulas, is_formula, is_formula_list
from robic._input.groups import Groups, Stack, are_listed, grouped_data
from robic._input.problem import Problem
from robic._options import Options, read_options, takes_options
from robic.criteria import Criterion
from robic.criteria.arguments import as_criteria, beta_rule, default_criterion
from robic.criteria.function import CriterionLike
from robic.models import Models, Search, as_models, as_parametric, one_parametric
from robic.results import Fits, Selections
from robic.results.collector import Collector, warn_once

if TYPE_CHECKING:
    from robic.parametric.model import Model


class Settings(NamedTuple):
    """The arguments that only batches have, or that change no result."""

    by: Any
    keep_data: bool | str
    n_jobs: int
    progress: bool | str


def _keeps_data(data: Problem, keep_data: bool | str) -> bool:
    if keep_data not in ("auto", True, False):
        raise ValueError(f"keep_data must be 'auto', True or False, not {keep_data!r}")
    if keep_data == "auto":
        return sum(map(copy_size, data.arrays().values())) <= _limits.MAX_OUTPUT
    return bool(keep_data)


def _read(
    X: Any, Y: Any, by: Any, options: Options, models: Models | None
) -> tuple[Groups, Problem, list[Stack]]:
    """What the replicates are called, all of the data, and its stacks of equal-sized data sets."""
    if by is not None or are_listed(X, Y):
        return grouped_data(X, Y, by, options, models)
    if is_formula(X) or isinstance(Y, str):
        raise ValueError("one table is a batch only with by=, which names the column of its groups")
    data = many_data_sets(X, Y, options)
    count = len(data.y)
    return Groups(("replicate",), range(count), "replicate"), data, [Stack(slice(0, count), data)]


def _run(
    call: str,
    X: Any,
    Y: Any,
    models: Models | None,
    criteria: tuple[Criterion, ...],
    settings: Settings,
    given: dict[str, Any],
) -> list[Selections]:
    options, n_jobs = read_options(call, given), parallel.check_n_jobs(settings.n_jobs)
    method = options.method()
    parallel.check_progress(settings.progress)
    groups, data, stacks = _read(X, Y, settings.by, options, models)
    keeps_data = _keeps_data(data, settings.keep_data)
    candidates = None if isinstance(models, Search) else pipeline.candidates_of(data, models)
    collectors = [
        Collector(
            groups, data.reader(), candidates, criterion, method.family,
            keeps_values=call == "select_many", keeps_data=keeps_data, n_jobs=n_jobs,
        )
        for criterion in criteria
    ]  # fmt: skip

    def deliver(stack: Stack, within: Replicates, number: int, choice: Choice) -> None:
        collectors[number].add(stack, within, choice)

    if not data.is_batch:
        run_stacks(stacks, models, criteria, method, n_jobs, settings.progress, deliver)
    elif len(data.y):
        if keeps_data:
            copy_arrays(data, n_jobs)
        job = Job(criteria, method, partial(deliver, stacks[0]), n_jobs, settings.progress)
        pipeline.run(data, models, job)
    results = [collector.finish() for collector in collectors]
    warn_once(results, stacks, method.family, [collector.capped for collector in collectors])
    return results


def _run_parametric(
    call: str,
    X: Any,
    Y: Any,
    models: "Sequence[Model]",
    criteria: tuple[Criterion, ...],
    settings: Settings,
    given: dict[str, Any],
) -> list[Selections]:
    from robic.parametric.batch import run_batch
    from robic.parametric.inputs import checked_method, oriented

    options, n_jobs = read_options(call, given), parallel.check_n_jobs(settings.n_jobs)
    method, layout = checked_method(models, options), None
    parallel.check_progress(settings.progress)
    if settings.keep_data not in ("auto", True):
        raise ValueError(f"keep_data must be 'auto' or True for a {models[0].kind}")
    if not are_listed(X, Y):
        X, layout = oriented(X, Y)
    groups, data, stacks = _read(X, Y, settings.by, options, None)
    if data.is_batch:
        copy_arrays(data, n_jobs)
    return run_batch((groups, data, stacks), layout, models, criteria, method, settings.progress)


@takes_options
def fit_many(
    X: Any,
    Y: Any,
    *,
    model: "Model | None" = None,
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
    settings = Settings(by, keep_data, n_jobs, progress)
    rule = (beta_rule(beta),)
    if model is None:
        (result,) = _run("fit_many", X, Y, None, rule, settings, options)
    else:
        models = one_parametric(model)
        (result,) = _run_parametric("fit_many", X, Y, models, rule, settings, options)
    return Fits(*(getattr(result, field.name) for field in fields(Fits)))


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
    criteria = as_criteria(default_criterion(models) if criterion is None else criterion)
    settings = Settings(by, keep_data, n_jobs, progress)
    if is_formula_list(models):
        X, Y, models = models, frame_for_formulas(X, Y, models), None
    if parametric := as_parametric(models):
        results = _run_parametric("select_many", X, Y, parametric, criteria, settings, options)
    else:
        models = None if models is None else as_models(models)
        results = _run("select_many", X, Y, models, criteria, settings, options)
    if not isinstance(criterion, Mapping):
        return results[0]
    return dict(zip(criterion, results, strict=True))
