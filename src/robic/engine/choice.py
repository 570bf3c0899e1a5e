"""The last step of every call: each replicate's winner among the scored models."""

from functools import cached_property
from typing import Any

import numpy as np

from robic._backend import kernels
from robic._typing import Codes, Floats, Indices, Mask
from robic.criteria.base import Contenders
from robic.data.candidates import Candidates
from robic.engine.plan import Replicates, Task
from robic.engine.rules import BetaRule
from robic.engine.scores import Scores
from robic.errors import INVALID


class Choice:
    """One rule's outcome on R replicates. Where nothing is admissible, numbers are NaN."""

    contenders: Contenders | None = None  # where the criterion has a use for them
    penalty: Floats | None = None  # (R, M): its joint penalty

    def __init__(self, task: Task, rule: BetaRule, candidates: Candidates, scores: Scores) -> None:
        """The task's data holds just these replicates."""
        self.data, self.search, _, self.method, self.asked, _, _ = task
        self.rule, self.candidates, self.scores = rule.for_results(), candidates, scores
        if len(candidates.columns) > 1 and (unusable := scores.summary["unusable"] > 0).any():
            # A bad value in one column spoils its replicate for every model.
            scores.values[unusable] = scores.best[unusable] = np.inf
            scores.status[unusable] = INVALID
        self.totals = scores.best  # (R, M): each model's value at its best beta, standardised
        if rule.criterion is not None and "coefficient_trace" in scores.per_model:
            self.contenders = self._contenders()
            if (penalty := rule.criterion.joint_penalty(self.contenders)) is not None:
                self.penalty, self.totals = penalty, scores.best + penalty
        self.winner = kernels.best_models(self.totals, scores.rank)

    def _contenders(self) -> Contenders:
        scores, extent = self.scores, self.candidates.extent
        parameters = scores.rank.astype(float) + scores.dispersions
        found = Contenders(
            scores.best, parameters, scores.per_model["coefficient_trace"], scores.rows[:, None]
        )
        return found._replace(terms=extent.sizes, breadth=extent.breadth) if extent else found

    def task(self, n_jobs: int = 1) -> Task:
        """What makes this choice again."""
        return Task(self.data, self.search, (self.rule,), self.method, self.asked, n_jobs)

    def replicates(self, which: Replicates) -> "Choice":
        task = self.task()._replace(data=self.data.replicates(which))
        return Choice(task, self.rule, self.candidates, self.scores.replicates(which))

    def one(self, replicate: int) -> "Choice":
        """As a single call would hold it."""
        task, scores = self.task()._replace(data=self.data.one(replicate)), self.scores
        if len(self.winner) > 1:
            scores = scores.replicates(slice(replicate, replicate + 1))
        return Choice(task, self.rule, self.candidates, scores)

    def of_winner(self, per_model: Any) -> Any:
        """(R, M, ...) becomes (R, ...)."""
        if per_model.shape[1] == 1:
            return per_model[:, 0]
        return per_model[np.arange(len(self.winner)), self.winner]

    @cached_property
    def _outcomes(self) -> tuple[Mask, Codes]:
        scores, plain = self.scores, np.ascontiguousarray
        return kernels.outcomes(
            plain(self.totals), plain(scores.status), plain(scores.beta_index), self.winner
        )

    @property
    def failed(self) -> Mask:
        return self._outcomes[0]

    @property
    def status(self) -> Codes:
        return self._outcomes[1]

    @property
    def model_index(self) -> Indices:
        """-1 for none."""
        return np.where(self.failed, -1, self.winner)

    @cached_property
    def beta(self) -> Floats:
        if (each := self.scores.per_model.get("beta")) is None:
            rule: Any = self.rule  # the others have a grid
            each = np.array(rule.betas)[self.scores.beta_index]
        return np.where(self.failed, np.nan, self.of_winner(each))

    def beta_of(self, model: int) -> float:
        """On one data set."""
        if (settled := self.scores.per_model.get("beta")) is not None:
            return settled.item(model)
        rule: Any = self.rule
        return rule.betas[self.scores.beta_index.item(model)]

    def in_user_units(self, values: Floats, rows: Floats) -> Floats:
        if (criterion := self.rule.criterion) is None:
            return values
        return criterion.in_user_units(values, self.method, self.scores.log_unit, rows)

    def values(self) -> Floats:
        """(R, M, betas), in the user's units: NaN where not admissible, and -inf where exact."""
        values = self.scores.values
        if self.penalty is not None:
            values = values + self.penalty[..., None]
        return self.in_user_units(np.where(values == np.inf, np.nan, values), self.scores.rows)

    @cached_property
    def averaging_weights(self) -> Floats | None:
        """(R, M), if the criterion averages."""
        if self.contenders is None or (criterion := self.rule.criterion) is None:
            return None
        return criterion.averaging_weights(self.totals, self.winner, self.contenders.unit())

    @property
    def reaches_max_size(self) -> Mask:
        """Where a larger model might have won, had the search been allowed one."""
        extent = self.candidates.extent
        if extent is None or not extent.is_capped:
            return np.zeros(len(self.winner), bool)
        return (extent.sizes[self.winner] >= extent.most) & ~self.failed


Placed = tuple[Replicates, int, Choice]  # some replicates, the number of a rule, and its choice
