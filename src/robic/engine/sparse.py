"""The sparse search: the kernels propose each replicate's candidates, which are judged as usual."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from robic import _limits
from robic._backend import kernels, parallel
from robic._method import Method
from robic._typing import Columns, Floats
from robic.criteria.consistent import log_choices
from robic.data.candidates import Candidates, from_search
from robic.data.column_sets import Sparse
from robic.data.data import Data
from robic.data.search_space import SearchSpace
from robic.engine.choice import Placed
from robic.engine.plan import Task

# With fewer rows for each term, a robust fit of chosen columns can pass through most of the rows.
ROWS_PER_TERM = 3
# The kernels' criterion is a rough copy of the judge's, so the sizes around its best are proposed.
FEWER_TERMS, MORE_TERMS = 3, 2
# On the scale of a deviance. Any other model that lies further behind is not worth its fits.
RIVAL_MARGIN = 12.0
NOTABLE_COPIES = 1.1  # per row; fewer hardly change what a term gains by chance
SHARED_CELLS = 2**22  # from here a scan of X outlasts the start of a thread


def _copies_per_row(data: Data) -> float:
    """How many times over each observation is counted, by its weight or as copies of its row.

    Copies multiply what a useless term gains by chance, by sum(w^2) / sum(w) over the distinct
    rows. But if equal predictors ever come with different responses, as in a table of frequencies,
    the copies are independent observations, and this is 1.
    """
    x, y = data.x[0], data.y[0]
    if data.weights is None and any(len(np.unique(v)) == len(y) for v in (y, *x.T[:1])):
        return 1.0
    weights = data.frequencies()
    with np.errstate(over="ignore", invalid="ignore"):
        # Only equal rows agree in this arbitrary sum. BLAS might round them differently.
        keys = np.einsum("ij,j->i", x, np.sin(np.arange(1, x.shape[1] + 1)))
        live = weights > 0
        rows, which = np.unique(keys[live] + 1j * y[live], return_inverse=True)
    if not len(rows) or len(rows) > len(np.unique(rows.real)):
        return 1.0
    copies = np.bincount(which, weights[live])
    ratio = float(np.average(copies, weights=copies / copies.max()))
    return ratio if NOTABLE_COPIES < ratio < np.inf else 1.0


def _most_terms(data: Data, search: Sparse, space: SearchSpace) -> int:
    """Free ones, in one model."""
    most = min(space.most, _limits.MAX_COLUMNS)
    if search.max_size is not None:
        return most
    rows = data.y.shape[1] if data.weights is None else np.count_nonzero(data.weights)
    return min(most, max(int(rows) // ROWS_PER_TERM, 1))


def _guiding_family(data: Data, method: Method) -> "kernels.KernelFamily":
    """The wide one, if the data can show a dispersion."""
    family = method.family
    if data.is_binary(family):
        return family.kernel(data.trials is not None)
    return (family.wide() or family).kernel(data.trials is not None)


def _relative_precision(data: Data) -> tuple[Floats, float]:
    """Each row's over the median one, and that median, since the kernels expect values near 1."""
    if data.precision is None:
        return np.empty(0), 1.0
    precision = data.precision[0]
    live = precision if data.weights is None else precision[data.weights[0] > 0]
    typical = float(np.median(live)) if len(live) else 1.0
    return precision / typical, typical


def _worth_fitting(values: Floats, supports: Columns) -> list[frozenset[int]]:
    """The best of each size near the best of all, and any close rivals. The best comes first."""
    order = np.argsort(values, kind="stable")[: np.count_nonzero(values < np.inf)]
    found = [frozenset(row) - {-1} for row in supports[order].tolist()]
    wanted = {len(found[0]) + step for step in range(-FEWER_TERMS, MORE_TERMS + 1)} if found else ()
    chosen, sizes = [], set()
    for model, value in zip(found, values[order].tolist(), strict=True):
        is_best_of_size = len(model) not in sizes
        if (is_best_of_size and len(model) in wanted) or value < values[order[0]] + RIVAL_MARGIN:
            chosen.append(model)
        sizes.add(len(model))
    return chosen


def _with_parents(space: SearchSpace, model: frozenset[int]) -> frozenset[int]:
    while missing := space.parents_of(model) - model:
        model |= missing
    return model


def propose(
    data: Data, search: Sparse, space: SearchSpace, method: Method, n_jobs: int
) -> tuple[Candidates, bool]:
    """One replicate's candidates, by size, and whether it has a value that cannot be fitted."""
    most, family = _most_terms(data, search, space), _guiding_family(data, method)
    _limits.integer(space.starts[0], "the number of kept columns", 0, _limits.MAX_COLUMNS)
    if (copies := _copies_per_row(data)) > 1:
        weights = np.ones(data.y.shape) if data.weights is None else data.weights
        data = data._replace(weights=weights / copies)
    rows, terms = data.y.size if data.weights is None else data.weights.sum(), np.arange(most + 2)
    column_charge = max(np.log(max(rows, 1)), 1.0)
    size_charges = terms * column_charge + 2 * log_choices(space.breadth, terms)
    threads = parallel.thread_count(n_jobs) if data.x.size >= SHARED_CELLS else 1
    precision, typical = _relative_precision(data)
    known_scale = (method.known_scale or 0.0) / np.sqrt(typical)
    with parallel.spare_threads(threads) as enlist:
        values, supports, unusable = kernels.propose_supports(
            family, data, precision, known_scale, space.starts, space.columns, size_charges,
            column_charge, _limits.MAX_COLUMNS + data.schema.intercept, enlist,
            parallel.check_cancelled,
        )  # fmt: skip
    found = _worth_fitting(values, supports)
    if copies > 1:  # the judge counts every copy, and so would take any larger model
        found = [model for model in found if len(model) <= len(found[0])]
    models = {_with_parents(space, model) for model in found}
    models.add(frozenset())
    models = {model for model in models if space.least <= len(model) <= most}
    ordered = sorted(models or [frozenset([0])], key=lambda model: (len(model), sorted(model)))
    candidates = from_search(space, ordered)
    assert candidates.extent is not None
    extent = candidates.extent._replace(most=most, is_wide=True)
    return replace(candidates, extent=extent), unusable


def choose_sparsely(
    task: Task, search: Sparse, judge: Callable[[Task], Iterator[Placed]]
) -> Iterator[Placed]:
    """Each replicate has its own candidates, and so its own choices."""
    schema, count = task.data.schema, len(task.data.y)
    space, own_jobs = SearchSpace(search, schema), task.n_jobs if count == 1 else 1

    def choose(replicate: int) -> list[Placed]:
        which = slice(replicate, replicate + 1)
        one = task.data.replicates(which)._replace(is_batch=False)
        candidates, unusable = propose(one, search, space, task.method, own_jobs)
        used = np.zeros(schema.width, bool)
        used[candidates.columns[candidates.columns >= schema.intercept] - schema.intercept] = True
        # The fits would not notice a bad value in a column that they leave out.
        judged = one._replace(used_columns=used, y=one.y * np.nan if unusable else one.y)
        own = task._replace(data=judged, search=candidates, n_jobs=own_jobs, progress=False)
        placed: list[Placed] = [(which, number, choice) for _, number, choice in judge(own)]
        for _, _, choice in placed:
            choice.data, choice.search = one._replace(is_batch=task.data.is_batch), search
        return placed

    threads = min(parallel.thread_count(task.n_jobs), count)
    results: Any = parallel.threaded_map(choose, range(count), threads)
    with closing(results):
        for placed in results:
            yield from placed
