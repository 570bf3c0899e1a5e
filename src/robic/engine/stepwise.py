"""Stepwise search. Replicates that stand on the same model take their next step together."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from robic import _limits
from robic._typing import Floats, Indices
from robic.criteria import BIC
from robic.criteria.base import Contenders
from robic.criteria.consistent import wide_share
from robic.data.candidates import Candidates, from_search
from robic.data.column_sets import Stepwise
from robic.data.search_space import SearchSpace
from robic.engine.choice import Choice, Placed
from robic.engine.chunks import score_in_chunks
from robic.engine.model import Model
from robic.engine.plan import ALL, Task
from robic.engine.rules import ByCriterion
from robic.engine.scores import Scores, combined
from robic.errors import INVALID, STATUSES, FitError

Terms = frozenset[int]  # a model, as the free units of the `SearchSpace` that it holds
# What the search knows of a model, along the last axis of its arrays: the criterion's value at the
# best beta, and the three sizes that a joint penalty may charge for.
VALUE, PARAMETERS, TRACE, TERMS = FACTS = range(4)
# The full model is tried only with so many rows for each coefficient. In fewer, it can beat a good
# model by overfitting a core of the rows.
ROWS_TO_TRY_ALL = 5
UNVISITED = {"values": np.inf, "best": np.inf, "status": INVALID}  # any other score is 0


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

    def __init__(self, model: Model, task: Task) -> None:
        """The task has one rule."""
        data = task.data._replace(is_batch=False)  # few replicates take the same step
        (rule,), search = task.rules, task.search
        assert isinstance(search, Stepwise) and rule.criterion is not None
        self.model, self.task, self.data, self.criterion = model, task, data, rule.criterion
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
        size = len(self.data.y) * len(self.seen) * max(len(self.criterion.betas), *map(len, models))
        _limits.check_output(size, "the stepwise search", "pass fewer replicates at a time")
        found = np.zeros((len(who), len(models), len(FACTS)))
        found[..., TERMS] = list(map(len, models))

        task = self.task._replace(data=self.data.replicates(who))
        for span, _, (scores,) in score_in_chunks(
            self.model, task, from_search(self.space, models)
        ):
            self.visits.append((who[span], models, scores))
            self.rows[who[span], 0] = scores.rows
            found[span, :, VALUE], found[span, :, PARAMETERS] = scores.best, scores.rank
            found[span, :, TRACE] = scores.per_model.get("coefficient_trace", 0.0)
        return found

    def _totals(self, who: Indices, options: Floats) -> tuple[Floats, Floats]:
        """The whole criterion of the current model, and of each option."""
        table = np.concatenate([self.lowest[who, None], self.current[who, None], options], 1)
        value, parameters, trace, terms = table.transpose(2, 0, 1)
        self.lowest[who] = table[np.arange(len(who)), value.argmin(1)]
        contenders = Contenders(value, parameters, trace, self.rows[who], terms, self.space.breadth)
        penalty = self.criterion.joint_penalty(contenders)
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
        values = np.empty((len(who), len(models)))
        task = self.task._replace(
            data=self.data.replicates(who), rules=(ByCriterion(BIC()),), progress=False
        )
        for span, _, (scores,) in score_in_chunks(
            self.model, task, from_search(self.space, models)
        ):
            values[span] = scores.best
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

    def gather(self) -> tuple[Candidates, Scores]:
        """The models that were seen, by size. Those that a replicate missed are invalid."""
        allowed = (model for model in self.seen if len(model) <= self.space.most)
        models = sorted(allowed, key=lambda model: (len(model), sorted(model)))
        position = {model: index for index, model in enumerate(models)}
        candidates = from_search(self.space, models)
        assert candidates.extent is not None
        is_wide = bool(wide_share(self.space.breadth, self.rows).any())
        candidates = replace(candidates, extent=candidates.extent._replace(is_wide=is_wide))
        count, width = len(self.data.y), candidates.columns.shape[1]
        places = []  # of each visit: the models that are allowed, and their cells
        for who, visited, _ in self.visits:
            kept = [index for index, model in enumerate(visited) if model in position]
            columns = np.array([position[visited[index]] for index in kept], np.intp)
            places.append((kept, np.ix_(who, columns)))

        def of_models(name: str, arrays: list[Any]) -> Any:
            trailing = (width,) if name == "coef" else arrays[0].shape[2:]
            whole = np.full(
                (count, len(models), *trailing), UNVISITED.get(name, 0), arrays[0].dtype
            )
            for (kept, cells), array in zip(places, arrays, strict=True):
                if name == "coef":
                    whole[..., : array.shape[2]][cells] = array[:, kept, :width]
                else:
                    whole[cells] = array[:, kept]
            return whole

        def of_data(name: str, arrays: list[Any]) -> Any:
            whole = np.zeros((count, *arrays[0].shape[1:]), arrays[0].dtype)
            for (who, _, _), array in zip(self.visits, arrays, strict=True):
                whole[who] = array
            return whole

        merged = combined([scores for _, _, scores in self.visits], of_models, of_data)
        for who, _, scores in self.visits:
            merged.summary["unusable"][who] |= scores.summary["unusable"]
        return candidates, merged


def choose_stepwise(model: Model, task: Task) -> Iterator[Placed]:
    """Each rule takes its own steps."""
    for number, rule in enumerate(task.rules):
        search = StepwiseSearch(model, task._replace(rules=(rule,)))
        search.run()
        yield ALL, number, Choice(task, rule, *search.gather())
