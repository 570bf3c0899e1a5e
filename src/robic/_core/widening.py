"""dispersion="auto" outside the Gaussian: which replicates move to the wide family.

The kernels screen each narrow fit cheaply. Only a doubted one is compared with the wide family,
each at its own automatic beta, so that outliers cannot pass for overdispersion.
"""

import numpy as np

from robic import _limits
from robic._core.choice import Choice, Job, Replicates, choose_in_chunks
from robic._input.candidates import Candidates, from_predictors
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Indices
from robic.criteria import Criterion
from robic.criteria.base import AUTO_BETA
from robic.models import Stepwise

CLEAR_GAIN = 9.0  # in twice a log-likelihood: three standard errors, for the one new parameter


def applies(data: Problem, method: Method, criterion: Criterion) -> bool:
    """Whether this call may move to a wider family at all."""
    family = method.family
    if family.has_dispersion or not (method.adapts_dispersion and criterion._is_guarded):
        return False
    if criterion.betas == (0.0,) or data.is_binary(family):
        return False  # a likelihood is as named, and binary responses cannot be overdispersed
    return family.wide() is not None


def _widened(method: Method) -> Method:
    return method._replace(family=method.family.wide() or method.family)


def _ignore(which: Replicates, number: int, choice: Choice) -> None:
    pass


def fit_automatically(data: Problem, model: Candidates, job: Job) -> Indices:
    """At beta="auto". Returns the replicates that move to the wide family.

    It delivers every narrow fit, and then the wide fits of those that move.
    """
    count = len(data.y)
    doubted, narrow_loss = np.empty(count, bool), np.empty(count)
    moved = [np.empty(0, np.intp)]

    def screen(which: Replicates, number: int, choice: Choice) -> None:
        decision = choice.decision
        doubted[which], narrow_loss[which] = decision["doubts_family"], decision["comparable_loss"]
        job.deliver(which, number, choice)

    def confirm(which: Replicates, number: int, choice: Choice) -> None:
        (gains,) = np.nonzero(narrow_loss[which] > choice.decision["comparable_loss"] + CLEAR_GAIN)
        if len(gains):
            moved.append(np.asarray(which)[gains])
            scores = choice.scores.replicates(gains)
            job.deliver(moved[-1], number, Choice(choice.method, AUTO_BETA, model, scores))

    choose_in_chunks(data, slice(0, count), model, job._replace(deliver=screen))
    if len(suspects := doubted.nonzero()[0]):
        wide = job._replace(method=_widened(job.method), deliver=confirm)
        choose_in_chunks(data, suspects, model, wide)
    return np.concatenate(moved)


def _pilot_model(data: Problem, search: Candidates | Stepwise) -> Candidates:
    """Every candidate's columns, since a term left out looks like overdispersion.

    It stops short where there would be fewer than two rows for each.
    """
    most = min(max(data.y.shape[1] // 2 - 1, 1), _limits.MAX_COLUMNS)
    if isinstance(search, Stepwise):
        return from_predictors(data.schema, [range(min(data.schema.width, most))])
    columns = np.unique(search.columns[search.columns >= 0])
    return Candidates(search.schema, columns[None, :most], search.polynomial)


def group_by_family(
    data: Problem, search: Candidates | Stepwise, method: Method, n_jobs: int
) -> list[tuple[Replicates, Method]]:
    """Decided once for each replicate, so that all of its criterion's values are comparable."""
    pilot = _pilot_model(data, search)
    moved = fit_automatically(data, pilot, Job((AUTO_BETA,), method, _ignore, n_jobs))
    if len(moved) in (0, len(data.y)):
        return [(slice(0, len(data.y)), _widened(method) if len(moved) else method)]
    return [(np.setdiff1d(np.arange(len(data.y)), moved), method), (moved, _widened(method))]
