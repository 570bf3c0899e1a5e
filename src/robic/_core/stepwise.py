"""Stepwise search. Replicates that stand on the same model take their next step together."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from robic import _limits
from robic._core.chunks import score_in_chunks
from robic._core.plan import Plan, make_plan
from robic._core.scores import DataSummary, Scores
from robic._input.candidates import Candidates, from_search
from robic._input.problem import Problem
from robic._input.search_space import SearchSpace
from robic._typing import Floats, Indices
from robic.criteria import BIC
from robic.criteria.base import Contenders
from robic.criteria.consistent import wide_share
from robic.errors import INVALID, STATUSES, FitError
from robic.models import Stepwise

Terms = frozenset[int]  # a model, as the free units of the `SearchSpace` that it holds
# What the search knows of a model, along the last axis of its arrays: the criterion's value at the
# best beta, and the three sizes that a joint penalty may charge for.
VALUE, PARAMETERS, TRACE, TERMS = FACTS = range(4)
# The full model is tried only with so many rows for each coefficient. In fewer, it can beat a good
# model by overfitting a core of the rows.
ROWS_TO_TRY_ALL = 5


class TooFewRows(FitError):
    """For the model that a backward search starts from."""


def _neighbours(space: SearchSpace, model: Terms, direction: str) -> list[Terms]:
    """The models one step away. An interaction comes after its parents, and leaves before them."""
    found = []
    may_grow = direction != "backward" and len(model) < space.most
    needed = space.parents_of(model)
    for term in range(space.breadth):
        if term not in model:
            if may_grow and (term not in space.parents or space.parents[term] <= model):
                found.append(model | {term})
        elif direction != "forward" and len(model) > space.least and term not in needed:
            found.append(model - {term})
    return found


class StepwiseSearch:
    """The search of one criterion, on every replicate."""

    def __init__(
        self, data: Problem, search: Stepwise, plan: Plan, n_jobs: int, progress: bool | str
    ) -> None:
        data = replace(data, is_batch=False)  # few replicates take the same step
        self.data, self.plan, self.n_jobs, self.progress = data, plan, n_jobs, progress
        self.space, self.direction = SearchSpace(search, data.schema), search.direction
        self.visits: list[tuple[Indices, list[Terms], Scores]] = []
        self.seen: set[Terms] = set()
        # Per replicate: the model that it stands on, and the one of lowest value that it has seen,
        # which a joint penalty may refer to.
        self.current = np.zeros((len(data.y), len(FACTS)))
        self.current[:, VALUE] = np.inf
        self.lowest = self.current.copy()
        self.rows = np.zeros((len(data.y), 1))

    def _check_rows(self, start: Terms) -> None:
        """Among models that cannot be fitted, a backward search would drop terms blindly."""
        weights, p = self.data.weights, len(from_search(self.space, [start]).model(0))
        rows = self.data.y.shape[1] if weights is None else weights.sum(1).max()
        if rows <= p:
            raise TooFewRows(
                f"too few rows for a backward search, which starts from all p = {p} coefficients: "
                f"n = {rows:g}; use direction='forward' or 'both'",
                STATUSES[INVALID],
            )

    def _score(self, who: Indices, models: list[Terms]) -> Floats:
        """Fits the models on the replicates `who`. Returns (replicates, models, FACTS)."""
        self.seen.update(models)
        size = len(self.data.y) * len(self.seen) * max(self.plan.slots, len(max(models, key=len)))
        _limits.check_output(size, "the stepwise search", "pass fewer replicates at a time")
        found = np.zeros((len(who), len(models), len(FACTS)))
        found[..., TERMS] = list(map(len, models))

        def keep(span: slice, scored: list[Scores]) -> None:
            (scores,) = scored
            scores.decision = scores.trend = None  # no step needs them
            self.visits.append((who[span], models, scores))
            self.rows[who[span], 0] = scores.data.rows
            found[span, :, VALUE], found[span, :, PARAMETERS] = scores.best, scores.rank
            if scores.coefficient_trace is not None:
                found[span, :, TRACE] = scores.coefficient_trace

        data, candidates = self.data.replicates(who), from_search(self.space, models)
        score_in_chunks(data, candidates, self.plan, self.n_jobs, self.progress, keep)
        return found

    def _totals(self, who: Indices, options: Floats) -> tuple[Floats, Floats]:
        """The whole criterion of the current model, and of each option."""
        table = np.concatenate([self.lowest[who, None], self.current[who, None], options], 1)
        value, parameters, trace, terms = table.transpose(2, 0, 1)
        self.lowest[who] = table[np.arange(len(who)), value.argmin(1)]
        contenders = Contenders(value, parameters, trace, self.rows[who], terms, self.space.breadth)
        penalty = self.plan.criteria[0].joint_penalty(contenders)
        totals = value if penalty is None else value + penalty
        return totals[:, 1], totals[:, 2:]

    def run(self) -> None:
        space, count = self.space, len(self.data.y)
        start = frozenset(range(space.breadth) if self.direction == "backward" else ())
        if start and count:
            self._check_rows(start)
        if space.least <= len(start) <= space.most:
            self.current[:] = self._score(np.arange(count), [start])[:, 0]
        self._walk(start, np.arange(count))
        if self.direction == "both" and space.most == space.breadth:
            self._try_all_terms()

    def _try_all_terms(self) -> None:
        """Walks again from the full model, where that beats the one reached.

        While several strong terms are absent, most rows are outliers of every small model. A
        bounded loss then hardly gains from any one term, so the first walk can stop at once.
        """
        space = self.space
        p = space.schema.intercept + len(space.columns)
        has_missed = self.current[:, TERMS] < space.breadth - 1
        (who,) = np.nonzero(has_missed & (self.rows[:, 0] >= ROWS_TO_TRY_ALL * p))
        if not len(who) or len(space.columns) > _limits.MAX_COLUMNS:
            return
        full = frozenset(range(space.breadth))
        scored = self._score(who, [full])
        here, totals = self._totals(who, scored)
        if (better := totals[:, 0] < here).any():
            self.current[who[better]] = scored[better, 0]
            self._walk(full, who[better])

    def _likeliest_step(self, who: Indices, model: Terms, options: list[Terms]) -> Indices:
        """Where every robust fit has failed, as it does while strong terms are absent.

        Returns the position of the larger option that lowers BIC most, or -1 if none does.
        """
        steps = [-1] if len(model) >= self.space.least else []
        steps += [at for at, option in enumerate(options) if len(option) > len(model)]
        models = [model if at < 0 else options[at] for at in steps]
        values, data = np.empty((len(who), len(models))), self.data.replicates(who)

        def keep(span: slice, scored: list[Scores]) -> None:
            values[span] = scored[0].best

        plan = make_plan(self.plan.method, data, (BIC(),))
        score_in_chunks(data, from_search(self.space, models), plan, self.n_jobs, False, keep)
        return np.array(steps)[values.argmin(1)]

    def _walk(self, start: Terms, replicates: Indices) -> None:
        """Steps until none of them can improve. `standing` has the replicates on each model."""
        space, standing = self.space, {start: replicates}
        while standing:
            moved = defaultdict(list)
            for model, who in standing.items():
                # Smaller models come first, so that they win ties.
                options = sorted(_neighbours(space, model, self.direction), key=len)
                if not options:
                    continue
                scored = self._score(who, options)
                here, totals = self._totals(who, scored)
                step, reached = totals.argmin(1), totals.min(1)
                shrinks = np.array([len(option) < len(model) for option in options])[step]
                ties = shrinks & (reached == here) & (reached < np.inf)
                better = (reached < here) | ties | (len(model) > space.most)
                if (lost := ~better & (here == np.inf)).any():
                    step[lost] = self._likeliest_step(who[lost], model, options)
                    better |= lost & (step >= 0)
                self.current[who[better]] = scored[better, step[better]]
                for option in np.unique(step[better]):
                    moved[options[option]].append(who[better & (step == option)])
            standing = {model: np.concatenate(parts) for model, parts in moved.items()}

    def gather(self, seen: set[Terms]) -> tuple[Candidates, Scores]:
        """The models `seen` by any search, by size. Those that a replicate missed are invalid."""
        allowed = (model for model in seen if len(model) <= self.space.most)
        models = sorted(allowed, key=lambda model: (len(model), sorted(model)))
        position = {model: index for index, model in enumerate(models)}
        candidates = from_search(self.space, models)
        assert candidates.extent is not None
        is_wide = bool(wide_share(self.space.breadth, self.rows).any())
        candidates = replace(candidates, extent=candidates.extent._replace(is_wide=is_wide))
        count, width, first = len(self.data.y), candidates.columns.shape[1], self.visits[0][2]

        unvisited = {"values": np.inf, "best": np.inf, "status": INVALID}
        merged = {
            name: np.full(
                (count, len(models), *((width,) if name == "coef" else array.shape[2:])),
                unvisited.get(name, 0), array.dtype,
            )
            for name, array in first.per_model().items()
        }  # fmt: skip
        data = DataSummary(
            *(np.zeros((count, *array.shape[1:]), array.dtype) for array in first.data.arrays())
        )
        for who, visited, scores in self.visits:
            kept = [index for index, model in enumerate(visited) if model in position]
            cells = np.ix_(who, np.array([position[visited[index]] for index in kept], np.intp))
            for name, array in scores.per_model().items():
                if name == "coef":
                    merged[name][..., : array.shape[2]][cells] = array[:, kept, :width]
                else:
                    merged[name][cells] = array[:, kept]
            unusable = data.unusable[who] | scores.data.unusable
            for whole, part in zip(data.arrays(), scores.data.arrays(), strict=True):
                whole[who] = part
            data.unusable[who] = unusable
        return candidates, Scores(**merged, data=data)
