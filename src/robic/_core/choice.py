"""The last step of every call: each replicate's winner among the scored models."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robic import _limits
from robic._core.backend import kernels
from robic._core.chunks import score_in_chunks
from robic._core.plan import make_plan
from robic._core.predictor import LinearPredictor
from robic._core.scores import Scores
from robic._core.separation import with_limits
from robic._input.candidates import Candidates
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Codes, Floats, Indices, Mask
from robic.criteria import AutoBeta, Criterion
from robic.errors import EXACT_FIT, INVALID


class Choice:
    """One criterion's outcome on R replicates. Where nothing is admissible, numbers are NaN."""

    def __init__(
        self, method: Method, criterion: Criterion, candidates: Candidates, scores: Scores
    ) -> None:
        self.method, self.criterion = method, criterion._for_results()
        self.candidates, self.scores = candidates, scores
        if len(candidates.columns) > 1 and (unusable := scores.data.unusable > 0).any():
            # A bad value in one column spoils its replicate for every model.
            scores.values[unusable] = scores.best[unusable] = np.inf
            scores.status[unusable] = INVALID
        self.contenders = scores.contenders(method.estimates_dispersion)
        if self.contenders is not None and (extent := candidates.extent) is not None:
            self.contenders = self.contenders._replace(terms=extent.sizes, breadth=extent.breadth)
        self.penalty = None if self.contenders is None else criterion.joint_penalty(self.contenders)
        # (R, M): each model's value at its best beta, standardised.
        self.totals = scores.best if self.penalty is None else scores.best + self.penalty
        self.winner = kernels.best_models(self.totals, scores.rank)

    def _of_winner(self, per_model: np.ndarray) -> np.ndarray:
        """(R, M, ...) becomes (R, ...)."""
        if per_model.shape[1] == 1:
            return per_model[:, 0]
        return per_model[np.arange(len(self.winner)), self.winner]

    @cached_property
    def failed(self) -> Mask:
        return self._of_winner(self.totals) == np.inf

    @property
    def model_index(self) -> Indices:
        """-1 for none."""
        return np.where(self.failed, -1, self.winner)

    @cached_property
    def _beta_index(self) -> Indices:
        return self._of_winner(self.scores.beta_index)

    @property
    def beta(self) -> Floats:
        if isinstance(self.criterion, AutoBeta):
            return np.where(self.failed, np.nan, self.decision["beta"])
        beta = np.where(self.failed, np.nan, np.take(self.criterion.betas, self._beta_index))
        if self.scores.refit_beta is None:
            return beta
        refit_beta = self._of_winner(self.scores.refit_beta)
        return np.where(np.isnan(refit_beta), beta, refit_beta)

    @property
    def overruled_beta(self) -> float | None:
        """On one data set: the criterion's own beta, if the winner was refitted at another."""
        refit_beta = self.scores.refit_beta
        if refit_beta is None or np.isnan(self._of_winner(refit_beta).item()):
            return None
        return self.criterion.betas[self._beta_index.item()]

    @property
    def decision(self) -> NDArray[np.void]:
        """(R,), where the plan is for one model and makes decisions."""
        assert self.scores.decision is not None
        return self.scores.decision[:, 0]

    @cached_property
    def status(self) -> Codes:
        codes = self.scores.status
        status = codes[np.arange(len(codes)), self.winner, self._beta_index]
        if not self.failed.any():
            return status
        # The failure with the lowest code says most. A converged fit here has no finite value.
        reason = np.where(codes > EXACT_FIT, codes, INVALID).min((1, 2))
        return np.where(self.failed, reason, status)

    @property
    def scale(self) -> Floats:
        """In the user's units."""
        if not self.method.family.location_scale:
            return np.where(self.failed, np.nan, 1.0)
        with np.errstate(over="ignore"):
            scale = self._of_winner(self.scores.dispersion) * self.scores.data.scaling[:, 1, -1]
        return np.where(self.failed, np.nan, np.where(self.status == EXACT_FIT, 0, scale))

    @property
    def alpha(self) -> Floats:
        alpha = self.method.family.alpha(self._of_winner(self.scores.dispersion))
        return np.where(self.failed, np.nan, alpha)

    def values(self) -> Floats:
        """(R, M, betas), in the user's units: NaN where not admissible, and -inf where exact."""
        values, data = self.scores.values, self.scores.data
        if self.penalty is not None:
            values = values + self.penalty[..., None]
        values = np.where(values == np.inf, np.nan, values)
        return self.criterion.in_user_units(values, self.method, data.log_unit, data.rows)

    @cached_property
    def averaging_weights(self) -> Floats | None:
        """(R, M), if the criterion averages."""
        if self.contenders is None:
            return None
        return self.criterion.averaging_weights(self.totals, self.winner, self.contenders.unit())

    def predictor(self, data: Problem) -> LinearPredictor:
        """Over all of the candidates' columns, with 0 for those that are absent.

        `data` holds just this choice's replicates. An average has the limits of its best model.
        """
        candidates, scores, weights = self.candidates, self.scores, self.averaging_weights
        count, width = len(self.winner), len(candidates.all_columns)
        each = np.arange(count)[:, None]
        # The tables' padding lands in a spare last column.
        if weights is None:
            coef = np.zeros((count, width + 1))
            coef[each, candidates.columns[self.winner]] = self._of_winner(scores.coef)
        else:
            # Sums each model's weighted coefficients into its columns, for all replicates at once.
            shares = np.where(weights[..., None] > 0, scores.coef, 0) * weights[..., None]
            places = each[..., None] * (width + 1) + candidates.columns % (width + 1)
            sums = np.bincount(places.ravel(), np.nan_to_num(shares).ravel(), count * (width + 1))
            coef = sums.astype(float).reshape(count, width + 1)
        coef[self.failed] = np.nan
        linear = LinearPredictor(
            candidates, candidates.all_columns, scores.data.scaling, coef[:, :width]
        )
        if data.cells is None:
            return linear
        return with_limits(linear, data, candidates.columns[self.winner])

    @property
    def reaches_max_size(self) -> Mask:
        """Where a larger model might have won, had the search been allowed one."""
        extent = self.candidates.extent
        if extent is None or not extent.is_capped:
            return np.zeros(len(self.winner), bool)
        return (extent.sizes[self.winner] >= extent.most) & ~self.failed

    def winners(self) -> "Winners":
        scores = self.scores.of_models(self.winner)
        return Winners(
            self.method, self.criterion, self.candidates, self.winner, scores, self.status,
            self.beta,
        )  # fmt: skip


class Winners(NamedTuple):
    """What a batch keeps of a `Choice`: enough to rebuild each replicate's chosen fit."""

    method: Method
    criterion: Criterion
    candidates: Candidates
    model: Indices  # (R,), into the candidates; arbitrary where nothing is admissible
    scores: Scores  # of that model alone
    status: Codes
    beta: Floats

    def replicates(self, which: slice) -> "Winners":
        return self._replace(
            model=self.model[which], scores=self.scores.replicates(which),
            status=self.status[which], beta=self.beta[which],
        )  # fmt: skip

    def alone(self, replicate: int) -> Choice:
        """As if there had been no other replicate, and no other candidate."""
        scores = self.scores.replicates(slice(replicate, replicate + 1))
        if self.status[replicate] > EXACT_FIT:
            scores = replace(scores, status=np.full_like(scores.status, self.status[replicate]))
        candidates = self.candidates.only(self.model[replicate])
        return Choice(self.method, self.criterion, candidates, scores)


Replicates = slice | Indices
# Takes some replicates, the number of a criterion, and that criterion's choice on them.
Deliver = Callable[[Replicates, int, Choice], None]


class Job(NamedTuple):
    """What stays the same through the pipeline: how to fit and judge, and where the choices go."""

    criteria: tuple[Criterion, ...]
    method: Method
    deliver: Deliver
    n_jobs: int = 1
    progress: bool | str = False


def choose_in_chunks(data: Problem, which: Replicates, candidates: Candidates, job: Job) -> None:
    """On `which` replicates: all of them, as a slice, or a list."""
    criteria, method, deliver, n_jobs, progress = job
    plan = make_plan(method, data, criteria)
    if (count := len(candidates.columns)) > 1:
        _limits.check_output(count * plan.slots, "the values", "use fewer models or betas")

    def choose(span: slice, scored: list[Scores]) -> None:
        own = span if isinstance(which, slice) else which[span]
        for number, scores in enumerate(scored):
            deliver(own, number, Choice(plan.method, criteria[number], candidates, scores))

    some = data if isinstance(which, slice) else data.replicates(which)
    score_in_chunks(some, candidates, plan, n_jobs, progress, choose)
