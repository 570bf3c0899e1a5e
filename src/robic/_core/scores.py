"""Scores every candidate by every criterion, in chunks on threads, and chooses among them."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from robic._core import parallel, solve
from robic._core.solve import FACTS, Fits, GridEvidence, Plan, Replicates
from robic._input.candidates import Candidates
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Codes, Columns, Floats, Indices
from robic.criteria import Criterion
from robic.errors import EXACT_FIT, INVALID

CHUNK_WORK = 1e8  # about 25 ms
CHUNK_NUMBERS = 2**20  # in the kernels' output
SHARED_ROWS = 40_000  # from here, threads share the rows of one data set
PER_MODEL = ("values", "status", "best", "beta_index", "coef", "scale", "rank", "unit")


@dataclass(slots=True)
class Scores:
    """One criterion on some replicates and models. Everything is standardised."""

    values: Floats  # (R, M, betas): +inf where not admissible, -inf where exact
    status: Codes  # likewise
    best: Floats  # (R, M): this and the rest are at each model's best beta
    beta_index: Indices
    coef: Floats  # (R, M, widest)
    scale: Floats
    rank: Floats
    unit: Floats  # the trace of one coefficient, where the criterion asks for it
    replicates: Replicates


@dataclass(slots=True)
class Choice:
    """Per replicate. Where nothing is admissible the index is -1 and the numbers are NaN."""

    model_index: Indices
    beta_index: Indices
    status: Codes
    coef: Floats  # standardised, over all the candidates' columns
    scale: Floats  # standardised


def _score_grid(fits: Fits, candidates: Candidates, plan: Plan, number: int) -> Scores:
    criterion, grid = plan.criteria[number], plan.grids[number]
    replicates = Replicates(fits.frames, fits.facts)
    evidence = GridEvidence(fits, grid, plan.method, candidates, replicates)
    status = fits.status[:, :, grid.slots]
    values = np.fmin(criterion.values(evidence), np.inf)
    if status.any():
        values = np.where(status > EXACT_FIT, np.inf, np.where(status, -np.inf, values))
        smallest_beta = np.where(status == EXACT_FIT, criterion.betas, np.inf).argmin(2)
        beta_index = np.where(values.min(2) == -np.inf, smallest_beta, values.argmin(2))
    else:
        values = values if values.shape == status.shape else np.broadcast_to(values, status.shape)
        beta_index = values.argmin(2)

    count, models, stops = fits.status.shape
    cell = np.arange(grid.slots.start, fits.status.size, stops).reshape(count, models) + beta_index
    scale = unit = fits.marks[0].take(cell)
    if (need := criterion.unit_need) is not None:
        unit = np.take_along_axis(evidence.marks(need)[2], beta_index[..., None], 2)[..., 0]
    coef = fits.coef.reshape(fits.status.size, -1).take(cell, 0)
    rank = fits.facts[:, FACTS : FACTS + models]
    return Scores(values, status, values.min(2), beta_index, coef, scale, rank, unit, replicates)


def _score_chunk(
    data: Problem, candidates: Candidates, columns: Columns, plan: Plan, threads: int
) -> list[Scores]:
    fits = run_fits(data, candidates, columns, plan, threads)
    return [_score_grid(fits, candidates, plan, number) for number in range(len(plan.criteria))]


def run_fits(
    data: Problem, candidates: Candidates, columns: Columns, plan: Plan, n_jobs: int
) -> Fits:
    if data.y.shape[1] < SHARED_ROWS:
        return solve.run(data, candidates, columns, plan)
    with parallel.spare_threads(parallel.thread_count(n_jobs)) as enlist:
        return solve.run(data, candidates, columns, plan, enlist)


def _join_models(parts: Sequence[Scores]) -> Scores:
    if len(parts) == 1:
        return parts[0]
    joined = {
        name: np.concatenate([getattr(part, name) for part in parts], 1) for name in PER_MODEL
    }
    parts[0].replicates.unusable[:] = sum(part.replicates.unusable for part in parts)
    return Scores(**joined, replicates=parts[0].replicates)


def finish(scores: Scores, criterion: Criterion, method: Method) -> Scores:
    """The steps that need all of a replicate's models together."""
    if scores.best.shape[1] > 1 and (unusable := scores.replicates.unusable > 0).any():
        # A bad value in one column spoils its replicate for every model.
        scores.values[unusable] = scores.best[unusable] = np.inf
        scores.status[unusable] = INVALID
    if (price := criterion.price(scores.replicates.rows[:, 0])) is not None:
        unit = np.take_along_axis(scores.unit, scores.best.argmin(1)[:, None], 1)
        cost = price * np.nan_to_num(unit) * (scores.rank + method.free_scale)
        scores.values, scores.best = scores.values + cost[..., None], scores.best + cost
        scores.unit = np.broadcast_to(unit, cost.shape)
    return scores


def chunk_shape(n: int, candidates: Candidates, plan: Plan) -> tuple[int, int]:
    """The most replicates and models per chunk. Only the latter can affect rounding."""
    models, width = candidates.columns.shape
    work = (plan.stops + 10) * (n + 100) * (width * width + 50) / 8
    fits = min(CHUNK_WORK / work, CHUNK_NUMBERS / (plan.stops * (width + 10)))
    per_chunk = max(int(fits), 8)  # enough that a short chain of models shares its basis
    return max(int(fits) // models, 1), min(per_chunk, models)


def score_in_chunks(
    data: Problem, candidates: Candidates, plan: Plan, n_jobs: int, progress: bool | str = False
) -> Iterator[tuple[slice, list[Scores]]]:
    """Yields some replicates and each criterion's unfinished scores, in order. Close it after."""
    (count, n), models = data.y.shape, len(candidates)
    if models > 1 and not all(criterion.compares_models for criterion in plan.criteria):
        raise ValueError("WarwickJones chooses beta for one model; it cannot compare models")
    step, model_step = chunk_shape(n, candidates, plan)
    if 0 < count <= step and models == model_step:
        yield slice(0, count), _score_chunk(data, candidates, candidates.columns, plan, n_jobs)
        return

    # Equal spans, a whole number per thread, so that no thread is left to finish alone.
    threads = parallel.thread_count(n_jobs)
    pieces = min(-(-count // (step * threads)) * threads, count)
    spans = [slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]
    tables = [candidates.columns[i : i + model_step] for i in range(0, models, model_step)]
    chunks = ((span, table) for span in spans for table in tables)
    threads = min(threads, len(spans) * len(tables))

    def job(chunk: tuple[slice, Columns]) -> list[Scores]:
        return _score_chunk(data.replicates(chunk[0]), candidates, chunk[1], plan, 1)

    results: Any = parallel.threaded_map(job, chunks, threads)
    with closing(results), parallel.progress_bar(progress, count * models, "models") as advance:
        for span in spans:
            parts = []
            for table in tables:
                parts.append(next(results))
                advance(len(table) * (span.stop - span.start))
            yield span, list(map(_join_models, zip(*parts, strict=True)))


def best_models(scores: Scores) -> Indices:
    """Among exact fits the smallest model wins."""
    index = scores.best.argmin(1)
    if scores.best.min() == -np.inf:
        exact = scores.best == -np.inf
        index = np.where(exact.any(1), np.where(exact, scores.rank, np.inf).argmin(1), index)
    return index


def model_weights(best: Floats, winner: Indices, unit: Floats) -> Floats:
    """exp(-distance from the winner / 2 unit), normalised. An exact winner takes all."""
    each = np.arange(len(best))
    with np.errstate(all="ignore"):
        weights = np.exp((best[each, winner, None] - best) / (2 * unit[:, None]))
    weights[~np.isfinite(weights)] = 0
    weights[each, winner] = 1
    return weights / weights.sum(1, keepdims=True)


def choose(scores: Scores, candidates: Candidates, averaged: bool) -> Choice:
    each, winner = np.arange(len(scores.best)), best_models(scores)
    beta_index = scores.beta_index[each, winner]
    status, scale = scores.status[each, winner, beta_index], scores.scale[each, winner]
    width = len(candidates.all_columns)
    if averaged:
        weights = model_weights(scores.best, winner, scores.unit[each, winner])
        shares = np.where(weights[..., None] > 0, scores.coef, 0) * weights[..., None]
        places = each[:, None, None] * (width + 1) + candidates.columns % (width + 1)
        sums = np.bincount(places.ravel(), np.nan_to_num(shares).ravel(), len(each) * (width + 1))
        coef: Floats = sums.astype(float).reshape(-1, width + 1)
    else:
        coef = np.zeros((len(each), width + 1))  # the padding lands in the spare column
        coef[each[:, None], candidates.columns[winner]] = scores.coef[each, winner]
    coef = coef[:, :width]

    failed = scores.best[each, winner] == np.inf
    if failed.any():
        # The failure with the lowest code says most. A converged fit here has no finite value.
        reason = np.where(scores.status > EXACT_FIT, scores.status, INVALID).min((1, 2))
        status = np.where(failed, reason, status)
        winner[failed], coef[failed], scale[failed] = -1, np.nan, np.nan
    return Choice(winner, beta_index, status, coef, scale)
