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
    if family.has_dispersion or not method.adapts_dispersion or criterion.betas == (0.0,):
        return False
    if data.is_binary(family):
        return False  # binary responses cannot be overdispersed
    return family.wide() is not None


def _widened(method: Method) -> Method:
    return method._replace(family=method.family.wide() or method.family)


def _ignore(which: Replicates, number: int, choice: Choice) -> None:
    pass


def _screen_and_confirm(data: Problem, model: Candidates, job: Job) -> Indices:
    """Returns the replicates that move to the wide family.

    It delivers every narrow fit. Under beta="auto" the wide fits of the comparison are also the
    ones that were asked for, so it delivers those of the replicates that move.
    """
    criteria, method, deliver, n_jobs, progress = job
    count, is_automatic = len(data.y), criteria[0] == AUTO_BETA
    doubted, narrow_loss = np.empty(count, bool), np.empty(count)

    def screen(which: Replicates, number: int, choice: Choice) -> None:
        decision = choice.decision
        doubted[which], narrow_loss[which] = decision["doubts_family"], decision["comparable_loss"]
        deliver(which, number, choice)

    choose_in_chunks(data, slice(0, count), model, Job(criteria, method, screen, n_jobs, progress))
    (suspects,) = doubted.nonzero()
    if not len(suspects):
        return suspects

    def keep_loss(which: Replicates, number: int, choice: Choice) -> None:
        narrow_loss[which] = choice.decision["comparable_loss"]

    moved = []

    def confirm(which: Replicates, number: int, choice: Choice) -> None:
        (gains,) = np.nonzero(narrow_loss[which] > choice.decision["comparable_loss"] + CLEAR_GAIN)
        moved.append(np.asarray(which)[gains])
        if is_automatic and len(gains):
            scores = choice.scores.replicates(gains)
            deliver(moved[-1], number, Choice(choice.method, AUTO_BETA, model, scores))

    if not is_automatic:  # the screened fits were at the user's beta
        choose_in_chunks(data, suspects, model, Job((AUTO_BETA,), method, keep_loss, n_jobs))
    wide = Job((AUTO_BETA,), _widened(method), confirm, n_jobs, progress)
    choose_in_chunks(data, suspects, model, wide)
    return np.concatenate(moved)


def fit_one_model(data: Problem, model: Candidates, job: Job) -> None:
    """At a given or automatic beta, where the fit that was asked for is also the one screened."""
    moved = _screen_and_confirm(data, model, job)
    if len(moved) and job.criteria[0] != AUTO_BETA:
        choose_in_chunks(data, moved, model, job._replace(method=_widened(job.method)))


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
    moved = _screen_and_confirm(data, pilot, Job((AUTO_BETA,), method, _ignore, n_jobs))
    if len(moved) in (0, len(data.y)):
        return [(slice(0, len(data.y)), _widened(method) if len(moved) else method)]
    return [(np.setdiff1d(np.arange(len(data.y)), moved), method), (moved, _widened(method))]
