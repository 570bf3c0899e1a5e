"""What the rule changes in a linear model's choice: its family, its rows, or a narrow winner.

At beta="auto" the kernels have done all but the move to a wider family. A guarded selection keeps
its criterion. The rule's account of the largest model gives it the family, and the remote outliers
to do without; and a winner that describes only a dense core takes its model's automatic fit.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from robic import _limits
from robic._method import Method, Start
from robic._typing import Floats, Indices, Mask
from robic.criteria import ICB
from robic.data.candidates import Candidates, from_predictors
from robic.data.data import Data
from robic.data.weights import without
from robic.engine import settings
from robic.engine.choice import Choice
from robic.engine.chunks import choose
from robic.engine.model import Model
from robic.engine.plan import ALL, Replicates, Search, Task, within
from robic.engine.rules import AUTO_BETA
from robic.engine.run import run
from robic.errors import CAPTURED, CONVERGED
from robic.families import Law
from robic.models.linear.assembly import predictor_of

# IC_B per row, in units of the winner's sigma, by which the grid's first fit trails the winner.
# It only saves time: where the winner is a dense core, that fit trails by more.
SCREEN_GAP = 0.02
LARGEST_SQUARE = 100  # of a residual, so that in many rows no single one shows a core

Parts = Iterator[tuple[Replicates, Choice]]


def _others(choice: Choice, taken: Indices) -> Parts:
    """The part of a choice that stays as it is."""
    if not len(taken):
        yield ALL, choice
    elif len(taken) < len(choice.winner):
        kept = np.delete(np.arange(len(choice.winner)), taken)
        yield kept, choice.replicates(kept)


def _widened(method: Method) -> Method:
    return method._replace(family=method.family.wide() or method.family)


def _settled(method: Method) -> Method:
    """It keeps its family, though sigma may still follow a trend."""
    return method if method.family.location_scale else method._replace(adapts_dispersion=False)


def in_best_family(model: Model, choice: Choice, n_jobs: int) -> Parts:
    """Of a choice at beta="auto". The kernels fit nothing where the wider family is better."""
    (moving,) = choice.scores.per_replicate["decision"]["widens"].nonzero()
    yield from _others(choice, moving)
    if len(moving):
        data, method = choice.data.replicates(moving), _widened(choice.method)
        for span, _, wide in choose(model, choice.task(n_jobs)._replace(data=data, method=method)):
            yield moving[span], wide


def _largest_model(data: Data, search: Search) -> Candidates:
    """Every candidate's columns, since a term left out looks like outliers or overdispersion.

    It stops short where there would be fewer than two rows for each.
    """
    most = min(max(data.y.shape[1] // 2 - 1, 1), _limits.MAX_COLUMNS)
    if not isinstance(search, Candidates):
        return from_predictors(data.schema, [range(min(data.schema.width, most))])
    columns = np.unique(search.columns[search.columns >= 0])
    return Candidates(search.schema, columns[None, :most], search.polynomial)


def _accounts(model: Model, task: Task) -> Iterator[tuple[Replicates, dict[str, Any]]]:
    """The rule's verdicts under the largest model, for each run of replicates."""
    largest = _largest_model(task.data, task.search)
    pilot = task._replace(search=largest, rules=(AUTO_BETA,), progress=False)
    return ((span, found.scores.per_replicate) for span, _, found in choose(model, pilot))


def by_family(model: Model, task: Task) -> Iterator[tuple[Replicates, Task]]:
    """Decided before a selection, so that all of a replicate's values are comparable."""
    widens = np.zeros(len(task.data.y), bool)
    for span, found in _accounts(model, task):
        widens[span] = found["decision"]["widens"]
    for method, mask in ((task.method, ~widens), (_widened(task.method), widens)):
        if mask.any():
            rows = ALL if mask.all() else np.flatnonzero(mask)
            yield rows, task._replace(data=task.data.replicates(rows), method=method)


def _without_remote_outliers(plain: Model, choice: Choice, n_jobs: int) -> Parts:
    """Where they may have captured the winner, makes the choice again without them."""
    suspects = np.flatnonzero(choice.of_winner(choice.scores.per_model["doubt"]) == CAPTURED)
    if not len(suspects):
        yield ALL, choice
        return
    task = choice.task(n_jobs)._replace(data=choice.data.replicates(suspects))
    remote = np.zeros(task.data.shape, bool)
    for span, found in _accounts(plain, task._replace(method=_settled(task.method))):
        remote[span] = found["set_aside"] & found["is_remote"]
    rows = np.flatnonzero(remote.any(1))
    yield from _others(choice, suspects[rows])
    if len(rows):
        data = task.data.replicates(rows)
        for span, _, again in run(plain, task._replace(data=without(data, remote[rows]))):
            again.scores.per_replicate["set_aside"] = remote[rows][span]
            again.data = data.replicates(span)
            yield suspects[rows][span], again


@np.errstate(all="ignore")  # a row may be missing, or hold a fill value
def _mean_square(winners: Choice, rows: Mask | bool) -> Floats:
    """Of each winner's Pearson residuals, in these rows."""
    data, family, linear = winners.data, winners.method.family, predictor_of(winners)
    eta = linear.eta(data.x, 0.0 if data.offset is None else data.offset)
    dispersion = winners.of_winner(winners.scores.per_model["dispersion"])[:, None]
    if family.location_scale:
        squares = ((data.y - eta) / (dispersion * linear.spread)) ** 2
        squares *= 1 if data.precision is None else data.precision
    else:
        law = Law(eta, 1.0 if data.trials is None else data.trials, dispersion)
        squares = (data.y - family.mean(eta, law.trials)) ** 2 / family.variance(law)
    weights = np.ones(eta.shape) * rows * (1 if data.weights is None else data.weights)
    return (weights * np.nan_to_num(squares).clip(max=LARGEST_SQUARE)).sum(1) / weights.sum(1)


def _may_be_cores(choice: Choice) -> Indices:
    """Under the default criterion, in a family that can narrow: by its dispersion, or separation.

    A start that the user gave is followed as published.
    """
    method, scores = choice.method, choice.scores
    is_default = isinstance(choice.rule.criterion, ICB) and method.start is Start.ROBUST
    can_narrow = method.estimates_dispersion or method.family.has_trials
    if not (is_default and can_narrow and choice.data.scale_x is None):
        return np.empty(0, np.intp)
    if not method.family.location_scale:
        return np.flatnonzero(_mean_square(choice, True) > settings.SETTINGS.core)
    cell = np.arange(len(choice.winner)), choice.winner
    unit = scores.per_model["dispersion"][cell] ** method.divergence.unit_exponent(ICB.B)
    with np.errstate(invalid="ignore", over="ignore"):  # where every fit failed, or is exact
        gap = (scores.values[*cell, 0] - scores.best[cell]) * unit
    return np.flatnonzero(np.isfinite(gap) & (gap > SCREEN_GAP * scores.rows))


def _are_cores(winners: Choice, automatic: Choice) -> Mask:
    """They are far too narrow for the rule's good rows. Under a trend, for all of the rows."""
    found = automatic.scores.per_replicate
    has_trend = np.isfinite(found["decision"]["trend"]["slope"])
    squares = _mean_square(winners, ~found["set_aside"] | has_trend[:, None])
    return (squares > settings.SETTINGS.core) & (automatic.status == CONVERGED)


def _overruled(choice: Choice, automatic: Choice) -> Choice:
    """Its values stay, and its one winning model takes the automatic fit."""
    kept, own, winner = choice.scores.per_model, automatic.scores.per_model, choice.winner[0]
    assert choice.rule.criterion is not None
    fits = {name: kept[name].copy() for name in ("coef", "dispersion")}
    fits["beta"] = np.take(choice.rule.criterion.betas, choice.scores.beta_index)
    fits["coef"][:, winner, : own["coef"].shape[2]] = own["coef"][:, 0]
    fits["dispersion"][:, winner], fits["beta"][:, winner] = (
        own["dispersion"].T[0],
        own["beta"].T[0],
    )
    shared = automatic.scores.per_replicate | {"overruled": choice.of_winner(kept["dispersion"])}
    scores = replace(choice.scores, per_model=kept | fits, per_replicate=shared)
    return Choice(choice.task(), choice.rule, choice.candidates, scores)


def _without_cores(model: Model, choice: Choice, n_jobs: int) -> Parts:
    suspects, cores = _may_be_cores(choice), [np.empty(0, np.intp)]
    for winner in np.unique(choice.winner[suspects]).tolist() if len(suspects) else ():
        rows = suspects[choice.winner[suspects] == winner]
        data, alone = choice.data.replicates(rows), choice.candidates.only(winner)
        task = Task(data, alone, (AUTO_BETA,), _settled(choice.method), choice.asked, n_jobs)
        for span, _, automatic in choose(model, task):
            if len(own := np.flatnonzero(_are_cores(choice.replicates(rows[span]), automatic))):
                cores.append(rows[span][own])
                yield cores[-1], _overruled(choice.replicates(cores[-1]), automatic.replicates(own))
    yield from _others(choice, np.concatenate(cores))


def guarded(plain: Model, choice: Choice, n_jobs: int) -> Parts:
    """Of a choice by a guarded criterion. The `plain` model reviews nothing."""
    for outer, sound in _without_remote_outliers(plain, choice, n_jobs):
        for inner, final in _without_cores(plain, sound, n_jobs):
            yield within(outer, inner), final
