"""Makes a `Fit` of what the pipeline chose."""

import math
from dataclasses import replace

import numpy as np

from robic._core.choice import Choice, Winners
from robic._core.predictor import LinearPredictor
from robic._core.separation import with_limits
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Floats
from robic.criteria import AutoBeta
from robic.criteria.arguments import beta_rule
from robic.errors import STATUSES, Status, warn
from robic.results import diagnostics
from robic.results.estimate import Estimate
from robic.results.failures import raise_failure
from robic.results.linear_fit import LinearFit
from robic.results.origin import Origin
from robic.results.variance import Trend, VarianceModel


def _variance_model(
    data: Problem, choice: Choice, model: int, linear: LinearPredictor
) -> VarianceModel | None:
    scores = choice.scores
    if scores.scale_coef is None or math.isnan(scores.scale_coef.item(0, model, 0)):
        return None
    if data.scale_reader is not None:
        return VarianceModel(scores.scale_coef[0, model], data.scale_reader)
    assert scores.trend is not None
    index, knots = replace(linear, coef=scores.trend[:, model]), choice.decision["knots"][0]
    return VarianceModel(scores.scale_coef[0, model], Trend(index, knots["at"], knots["score"]))


def _holds_scale(choice: Choice) -> bool:
    return isinstance(choice.criterion, AutoBeta) and bool(choice.decision["holds_scale"].item())


def estimate_of(data: Problem, choice: Choice) -> Estimate:
    """The admissible winner on one data set."""
    scores, candidates, model = choice.scores, choice.candidates, choice.winner.item()
    columns, at = candidates.model(model), scores.beta_index.item(model)
    linear = LinearPredictor(
        candidates, columns, scores.data.scaling, scores.coef[:, model, : len(columns)]
    )
    if data.cells is not None:
        linear = with_limits(linear, data, columns[None])
    method, beta = choice.method, choice.criterion.betas[at]
    dispersion = scores.dispersion.item(model)
    if isinstance(choice.criterion, AutoBeta):
        beta = choice.decision["beta"].item()
    elif scores.refit_beta is not None:
        beta = choice.beta.item()
    if _holds_scale(choice):
        method = method._replace(known_scale=dispersion * linear.spread.item())
    rows, log_unit, _ = scores.data.numbers.item()
    variance = _variance_model(data, choice, model, linear)
    return Estimate(linear, data, method, beta, dispersion, log_unit, rows, variance)


def _quiet_fit(data: Problem, choice: Choice, named_family: str) -> LinearFit:
    """Its warnings are only among its notes."""
    scores, model = choice.scores, choice.winner.item()
    if choice.totals.item(model) == np.inf:
        raise_failure(data, choice)
    estimate = estimate_of(data, choice)
    status = scores.status.item(0, model, scores.beta_index.item(model))
    warnings = diagnostics.warnings_about(estimate, status, choice)
    remarks: list[str] = []
    if (extent := choice.candidates.extent) is not None and choice.reaches_max_size.item():
        (warnings if extent.is_wide else remarks).append(
            f"the search ended at max_size={extent.kept + extent.most}, so a larger model may be "
            "better; raise max_size to see"
        )
    origin = Origin(
        choice.criterion, named_family, _holds_scale(choice), warnings, tuple(remarks),
        choice.overruled_beta,
    )  # fmt: skip
    return LinearFit(estimate, data.reader(), STATUSES[status], origin)


def best_fit(data: Problem, choice: Choice, named_family: str) -> LinearFit:
    fit = _quiet_fit(data, choice, named_family)
    for message in fit._origin.warnings:
        warn(message)
    return fit


def candidate_fit(
    data: Problem,
    method: Method,
    linear: LinearPredictor,
    beta: float,
    dispersion: float,
    summary: np.void,
    scale_coef: Floats | None,
) -> LinearFit:
    """One that converged, for a function of a Fit to judge before anything is chosen."""
    variance = None
    if data.scale_reader is not None and scale_coef is not None and not math.isnan(scale_coef[0]):
        variance = VarianceModel(scale_coef, data.scale_reader)
    rows, log_unit, _ = summary.item()
    estimate = Estimate(linear, data, method, beta, dispersion, log_unit, rows, variance)
    origin = Origin(beta_rule(beta), method.family.name, False, [])
    return LinearFit(estimate, data.reader(), Status.CONVERGED, origin)


def fit_of(data: Problem, winners: Winners, replicate: int, named_family: str) -> LinearFit:
    """One replicate of a batch, which has warned already. `data` holds just the winners' ones."""
    return _quiet_fit(data.one(replicate), winners.alone(replicate), named_family)
