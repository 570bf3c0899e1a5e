"""Stepwise search. Replicates that stand on the same model take their next step together."""

from collections import defaultdict
from contextlib import closing
from typing import Any

import numpy as np

from robic import _limits
from robic._core.scores import Scores, score_in_chunks
from robic._core.solve import FACTS, Plan, Replicates
from robic._input.candidates import Candidates, SearchSpace
from robic._input.problem import Problem
from robic._typing import Floats, Indices
from robic.errors import INVALID, STATUSES, FitError
from robic.models import Stepwise

Terms = frozenset[int]


def _neighbours(space: SearchSpace, model: Terms, direction: str) -> list[Terms]:
    found = []
    for term in range(len(space.free)):
        if term not in model:
            if direction != "backward" and len(model) < space.most and space.parents[term] <= model:
                found.append(model | {term})
        elif (
            direction != "forward"
            and len(model) > space.least
            and not any(term in space.parents[other] for other in model)
        ):
            found.append(model - {term})
    return found


class StepwiseSearch:
    """The search of one criterion, on every replicate."""

    def __init__(
        self, data: Problem, search: Stepwise, plan: Plan, n_jobs: int, progress: bool | str
    ) -> None:
        self.data, self.plan, self.n_jobs, self.progress = data, plan, n_jobs, progress
        self.space, self.direction = SearchSpace(search, data.schema), search.direction
        self.visits: list[tuple[Indices, list[Terms], Scores]] = []
        self.seen: set[Terms] = set()
        # Per replicate: the lowest unfinished value so far, and the price of a parameter there.
        self.lowest, self.price = np.full(len(data.y), np.inf), np.zeros(len(data.y))

    def _check_rows(self, start: Terms) -> None:
        """Among models that cannot be fitted, a backward search would drop terms blindly."""
        weights, p = self.data.weights, len(self.space.candidates([start]).model(0))
        rows = self.data.y.shape[1] if weights is None else weights.sum(1).max()
        if rows <= p:
            raise FitError(
                f"too few rows for a backward search, which starts from all p = {p} coefficients: "
                f"n = {rows:g}; use direction='forward' or 'both'",
                STATUSES[INVALID],
            )

    def _score(self, who: Indices, models: list[Terms]) -> tuple[Floats, Floats]:
        """The unfinished value and the rank of each model, on each of the replicates."""
        self.seen.update(models)
        size = len(self.data.y) * len(self.seen) * max(self.plan.stops, len(max(models, key=len)))
        _limits.check_output(size, "the stepwise search", "pass fewer replicates at a time")
        data, candidates = self.data.replicates(who), self.space.candidates(models)
        chunks: Any = score_in_chunks(data, candidates, self.plan, self.n_jobs, self.progress)
        with closing(chunks):
            parts = [(who[span], models, scores) for span, (scores,) in chunks]
        self.visits += parts
        for some, _, scores in parts:
            price = self.plan.criteria[0].price(scores.replicates.rows[:, 0, 0])
            if price is not None:
                lowest, at = scores.best.min(1), scores.best.argmin(1)
                unit, new = scores.unit[np.arange(len(at)), at], lowest < self.lowest[some]
                self.lowest[some[new]] = lowest[new]
                self.price[some[new]] = np.nan_to_num(price * unit)[new]
        best, rank = zip(*((scores.best, scores.rank) for _, _, scores in parts), strict=True)
        return np.concatenate(best), np.concatenate(rank)

    def run(self) -> tuple[Candidates, Scores]:
        space, count = self.space, len(self.data.y)
        start = frozenset(range(len(space.free)) if self.direction == "backward" else ())
        if start and count:
            self._check_rows(start)
        standing = {start: np.arange(count)}
        value, rank = np.full(count, np.inf), np.zeros(count)
        if space.least <= len(start) <= space.most:
            value[:], rank[:] = (a[:, 0] for a in self._score(standing[start], [start]))
        while standing:
            moved = defaultdict(list)
            for model, who in standing.items():
                # Smaller models come first, so that they win ties.
                options = sorted(_neighbours(space, model, self.direction), key=len)
                if not options:
                    continue
                values, ranks = self._score(who, options)
                totals = values + self.price[who, None] * ranks
                step, reached = totals.argmin(1), totals.min(1)
                here = value[who] + self.price[who] * rank[who]
                shrinks = np.array([len(option) < len(model) for option in options])[step]
                ties = shrinks & (reached == here) & (reached < np.inf)
                better = (reached < here) | ties | (len(model) > space.most)
                value[who[better]] = values[better, step[better]]
                rank[who[better]] = ranks[better, step[better]]
                for option in np.unique(step[better]):
                    moved[options[option]].append(who[better & (step == option)])
            standing = {model: np.concatenate(parts) for model, parts in moved.items()}
        return self._gather()

    def _gather(self) -> tuple[Candidates, Scores]:
        """Every model that any replicate visited, by size."""
        allowed = (model for model in self.seen if len(model) <= self.space.most)
        models = sorted(allowed, key=lambda model: (len(model), sorted(model)))
        position = {model: index for index, model in enumerate(models)}
        candidates = self.space.candidates(models)
        shape, stops = (len(self.data.y), len(models)), self.plan.stops
        first = self.visits[0][2].replicates
        predictors = self.data.schema.width
        replicates = Replicates(
            np.empty((shape[0], *first.frames.shape[1:])), np.zeros((shape[0], FACTS + predictors))
        )
        merged = Scores(
            np.full((*shape, stops), np.inf), np.full((*shape, stops), INVALID, np.int8),
            np.full(shape, np.inf), np.zeros(shape, np.intp),
            np.zeros((*shape, candidates.columns.shape[1])), np.zeros(shape), np.zeros(shape),
            np.zeros(shape), replicates,
        )  # fmt: skip
        for who, visited, scores in self.visits:
            kept = [index for index, model in enumerate(visited) if model in position]
            cells = np.ix_(who, np.array([position[visited[index]] for index in kept], np.intp))
            for name in ("values", "status", "best", "beta_index", "scale", "rank", "unit"):
                getattr(merged, name)[cells] = getattr(scores, name)[:, kept]
            width = min(scores.coef.shape[2], merged.coef.shape[2])
            merged.coef[..., :width][cells] = scores.coef[:, kept, :width]
            replicates.frames[who] = scores.replicates.frames
            replicates.facts[who, :2] = scores.replicates.facts[:, :2]
            replicates.facts[who, FACTS:] = scores.replicates.rows_off_centre(predictors)
            replicates.unusable[who] += scores.replicates.unusable
        return candidates, merged
