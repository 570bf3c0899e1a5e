"""What is kept of a choice on many replicates: each one's winner, but not its rivals."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from robic._backend import kernels, parallel
from robic._typing import Codes, Floats, Indices
from robic.data.weights import without
from robic.engine.choice import Choice
from robic.engine.model import Estimates, Model, require_data
from robic.engine.plan import Task
from robic.errors import CONVERGED, EXACT_FIT
from robic.families.base import OUTLIER_TAIL
from robic.inference.intervals import StandardErrors
from robic.inference.student import bounded_dof, residual_dof
from robic.models.linear.assembly import estimate_of, predictor_of
from robic.models.linear.fit import LinearFit
from robic.models.linear.inference import Inference
from robic.models.linear.plan import losses_of
from robic.models.linear.separation import without_limit_rows
from robic.models.linear.solve import lent_threads
from robic.models.linear.whitening import whitened, whitened_scaling


class Finished(NamedTuple):
    """As `Finished` in the kernels: contiguous arrays with a row per replicate."""

    model: Indices
    status: Codes
    scaling: Floats
    user_scaling: Floats
    log_unit: Floats
    coef: Floats
    dispersion: Floats
    beta_index: Indices
    betas: Floats  # the distinct ones
    scale_coef: Floats | None


class LinearEstimates(Estimates):
    def __init__(self, kind: Model, choice: Choice) -> None:
        self._task: Task | None = choice.task()
        self._kind, self._method = kind, choice.method
        self._candidates, self._winner = choice.candidates, choice.winner
        self._status, self._beta = choice.status, choice.beta
        self._scores = scores = replace(choice.scores.of_models(choice.winner))
        self._linear = linear = predictor_of(choice)

        family, dispersion = choice.method.family, scores.per_model["dispersion"][:, 0]
        self.coef, self.family = linear.coefficients(), family.name
        self.is_average = choice.averaging_weights is not None
        scale: Any = 1.0
        if family.location_scale:
            with np.errstate(over="ignore"):
                scale = np.where(self._status == EXACT_FIT, 0, dispersion * linear.spread[:, 0])
        self.scale = np.where(choice.failed, np.nan, scale)
        self.dispersion = np.where(choice.failed, np.nan, family.alpha(dispersion))

    def forget_data(self) -> None:
        self._task, self._scores.per_replicate = None, {}

    def means(self, x: Floats, offset: Any, trials: Any, which: Indices | None = None) -> Floats:
        linear = self._linear if which is None else self._linear.replicates(which)
        return self._method.family.mean(linear.eta(x, offset), trials)

    def _alone(self, replicate: int) -> Choice:
        """As if there had been no other replicate, and no other candidate."""
        task = require_data(self._task)
        scores = self._scores.replicates(slice(replicate, replicate + 1))
        if self._status[replicate] > EXACT_FIT:
            scores = replace(scores, status=np.full_like(scores.status, self._status[replicate]))
        own, candidates = task.data.one(replicate), self._candidates.only(self._winner[replicate])
        return Choice(task._replace(data=own), task.rules[0], candidates, scores)

    def result(self, replicate: int) -> LinearFit:
        return self._kind.best(self._alone(replicate))

    def _finished(self) -> Finished:
        scores, beta = self._scores, np.where(self._status == CONVERGED, self._beta, 0)
        own, betas, scaling = scores.per_model, np.unique(beta), self._linear.scaling
        arrays = (
            self._winner, self._status, scaling, scaling, scores.log_unit, own["coef"][:, 0],
            own["dispersion"], betas.searchsorted(beta), betas,
            own["scale_coef"][:, 0] if "scale_coef" in own else None,
        )  # fmt: skip
        return Finished._make(None if a is None else np.ascontiguousarray(a) for a in arrays)

    def errors(self, n_jobs: int = 1) -> StandardErrors:
        """Only data sets with many rows can use more threads."""
        data = require_data(self._task).data
        data = fitted = without(data, self._scores.per_replicate.get("set_aside"))
        method, status, linear, candidates = (
            self._method,
            self._status,
            self._linear,
            self._candidates,
        )
        finished, polynomial = self._finished(), candidates.polynomial
        if linear.directions is not None:
            fitted = without_limit_rows(data, linear.directions)
        if data.precision is not None:
            fitted, polynomial = whitened(data, candidates, finished.scaling), False
            finished = finished._replace(scaling=whitened_scaling(candidates, finished.scaling))
        with lent_threads(data, n_jobs) as enlist:
            stderr, dof, sure_inliers = kernels.standard_errors(
                losses_of(method, data.trials is not None), fitted, polynomial, candidates,
                method.known_scale, finished, OUTLIER_TAIL, enlist, parallel.check_cancelled,
            )  # fmt: skip
        stderr[status > EXACT_FIT] = np.nan
        if linear.limits is not None:
            stderr[linear.limits != 0] = np.nan
        stderr[(status == EXACT_FIT)[:, None] & np.isnan(linear.coef)] = np.nan

        all_rows = data.row_counts(data.shape[1] if data.weights is None else data.weights.sum(1))
        rows = np.where(self._beta == 0, all_rows, sure_inliers)
        most = residual_dof(rows[:, None], self._scores.rank)
        if not method.family.location_scale:
            # Only a lower bound on the inliers is known. That settles it, unless the cap is met.
            capped = (~(dof <= most) & ~np.isnan(stderr)).any(1) & (rows < all_rows)
            capped |= False if linear.directions is None else linear.directions.any((1, 2))
            for replicate in np.flatnonzero(capped & (status == CONVERGED)).tolist():
                estimate = estimate_of(self._alone(replicate), 0)
                most[replicate] = Inference(estimate, False).residual_dof
        return StandardErrors(self.coef, stderr, bounded_dof(dof, most))
