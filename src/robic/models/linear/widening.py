"""dispersion="auto" outside the Gaussian: which replicates move to the wide family.

The kernels screen each narrow fit cheaply. Only a doubted one is compared with the wide family,
each at its own automatic beta, so that outliers cannot pass for overdispersion.
"""

from collections.abc import Iterator

import numpy as np

from robic import _limits
from robic._method import Method
from robic.data.candidates import Candidates, from_predictors
from robic.data.data import Data
from robic.engine.choice import Choice
from robic.engine.chunks import choose
from robic.engine.model import Model
from robic.engine.plan import ALL, Replicates, Search, Task, within
from robic.engine.rules import AUTO_BETA, BetaRule

CLEAR_GAIN = 9.0  # in twice a log-likelihood: three standard errors, for the one new parameter


def applies(data: Data, method: Method, rule: BetaRule) -> bool:
    """Whether this call may move to a wider family at all."""
    family = method.family
    if family.has_dispersion or not (method.adapts_dispersion and rule.is_guarded):
        return False
    if (rule.criterion and rule.criterion.betas == (0.0,)) or data.is_binary(family):
        return False  # a likelihood is as named, and binary responses cannot be overdispersed
    return family.wide() is not None


def in_automatic_form(task: Task) -> Task:
    """With the family that beta="auto" fits in the name of its own."""
    family = task.method.family.automatic_form()
    if family is task.method.family:
        return task
    return task._replace(method=task.method._replace(family=family))


def _widened(task: Task, which: Replicates) -> Task:
    family = task.method.family
    method = task.method._replace(family=family.wide() or family)
    return task._replace(data=task.data.replicates(which), method=method)


def reviewed(model: Model, narrow: Choice, n_jobs: int) -> Iterator[tuple[Replicates, Choice]]:
    """At beta="auto": the wide fits of the replicates that move, and the others' narrow ones."""
    decision = narrow.scores.per_model["decision"][:, 0]
    (suspects,), stays = decision["doubts_family"].nonzero(), np.ones(len(decision), bool)
    if len(suspects):
        for span, _, wide in choose(model, _widened(narrow.task(n_jobs), suspects)):
            own, loss = suspects[span], wide.scores.per_model["decision"]["comparable_loss"][:, 0]
            (gains,) = np.nonzero(decision["comparable_loss"][own] > loss + CLEAR_GAIN)
            if len(gains):
                stays[own[gains]] = False
                yield own[gains], wide if len(gains) == len(own) else wide.replicates(gains)
    if not len(suspects) or stays.all():
        yield ALL, narrow
    elif len(kept := np.flatnonzero(stays)):
        yield kept, narrow.replicates(kept)


def _pilot_model(data: Data, search: Search) -> Candidates:
    """Every candidate's columns, since a term left out looks like overdispersion.

    It stops short where there would be fewer than two rows for each.
    """
    most = min(max(data.y.shape[1] // 2 - 1, 1), _limits.MAX_COLUMNS)
    if not isinstance(search, Candidates):
        return from_predictors(data.schema, [range(min(data.schema.width, most))])
    columns = np.unique(search.columns[search.columns >= 0])
    return Candidates(search.schema, columns[None, :most], search.polynomial)


def by_family(model: Model, task: Task) -> list[tuple[Replicates, Task]]:
    """Decided once for each replicate, so that all of its criterion's values are comparable."""
    pilot = task._replace(
        search=_pilot_model(task.data, task.search), rules=(AUTO_BETA,), progress=False
    )
    moves = np.zeros(len(task.data.y), bool)
    for span, _, narrow in choose(model, in_automatic_form(pilot)):
        for which, choice in reviewed(model, narrow, task.n_jobs):
            moves[within(span, which)] = choice.method.family.has_dispersion
    if moves.all() or not moves.any():
        return [(ALL, _widened(task, ALL) if moves.any() else task)]
    kept, moved = np.flatnonzero(~moves), np.flatnonzero(moves)
    return [(kept, task._replace(data=task.data.replicates(kept))), (moved, _widened(task, moved))]
