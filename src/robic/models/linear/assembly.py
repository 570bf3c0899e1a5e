"""Makes a `LinearFit`, or the predictor of many, of what the engine chose."""

import math
from dataclasses import replace

import numpy as np

from robic._typing import Floats
from robic.data.data import Data
from robic.engine.choice import Choice
from robic.engine.model import Model
from robic.errors import STATUSES
from robic.models.linear import diagnostics
from robic.models.linear.estimate import Estimate
from robic.models.linear.fit import LinearFit
from robic.models.linear.predictor import LinearPredictor
from robic.models.linear.separation import with_limits
from robic.models.linear.variance import Trend, VarianceModel
from robic.results.origin import Origin, Overruled


def variance_model(data: Data, scale_coef: Floats) -> VarianceModel | None:
    """The user's, unless the fit did without it."""
    reader = data.design.scale_reader
    return (
        None if reader is None or math.isnan(scale_coef[0]) else VarianceModel(scale_coef, reader)
    )


def _holds_scale(choice: Choice) -> bool:
    decision = choice.scores.per_model.get("decision")
    return decision is not None and bool(decision["holds_scale"].item())


def estimate_of(choice: Choice, model: int) -> Estimate:
    """Of an admissible model, on one data set."""
    data, method, scores = choice.data, choice.method, choice.scores
    own, columns = scores.per_model, choice.candidates.model(model)
    linear = LinearPredictor(
        choice.candidates, columns, scores.per_replicate["scaling"],
        own["coef"][:, model, : len(columns)],
    )  # fmt: skip
    if data.cells is not None:
        linear = with_limits(linear, data, method.family, columns[None])
    dispersion, variance = own["dispersion"].item(model), None
    if _holds_scale(choice):
        method = method._replace(known_scale=dispersion * linear.spread.item())
    if "scale_coef" in own and data.scale_x is not None:
        variance = variance_model(data, own["scale_coef"][0, model])
    elif "scale_coef" in own and not math.isnan(own["scale_coef"].item(0, model, 0)):
        index, knots = replace(linear, coef=own["trend"][:, model]), own["decision"]["knots"][0, 0]
        trend = Trend(index, knots["at"], knots["score"])
        variance = VarianceModel(own["scale_coef"][0, model], trend)
    rows, log_unit, _ = scores.summary.item()
    return Estimate(
        linear, data, method, choice.beta_of(model), dispersion, log_unit, rows, variance
    )


def linear_fit(kind: Model, choice: Choice, model: int) -> LinearFit:
    scores, estimate = choice.scores, estimate_of(choice, model)
    at = scores.beta_index.item(model)
    status, overruled = scores.status.item(0, model, at), None
    warnings, remarks = diagnostics.warnings_about(estimate, status, choice), list[str]()
    if (extent := choice.candidates.extent) is not None and choice.reaches_max_size.item():
        (warnings if extent.is_wide else remarks).append(
            f"the search ended at max_size={extent.kept + extent.most}, so a larger model may be "
            "better; raise max_size to see"
        )
    replaced = scores.per_model.get("overruled_dispersion")
    if replaced is not None and choice.rule.criterion and not math.isnan(replaced.item(model)):
        overruled = Overruled(choice.rule.criterion.betas[at], replaced.item(model))
    origin = Origin(
        kind, choice.candidates, model, choice.rule, choice.asked, warnings, remarks,
        _holds_scale(choice), overruled,
    )  # fmt: skip
    return LinearFit(estimate, STATUSES[status], origin)


def predictor_of(choice: Choice) -> LinearPredictor:
    """Of each replicate's winner or average, over all of the candidates' columns.

    Absent columns have 0. An average has the limits of its best model.
    """
    candidates, weights = choice.candidates, choice.averaging_weights
    count, width = len(choice.winner), len(candidates.all_columns)
    each, of_models = np.arange(count)[:, None], choice.scores.per_model["coef"]
    # The tables' padding lands in a spare last column.
    if weights is None:
        coef = np.zeros((count, width + 1))
        coef[each, candidates.columns[choice.winner]] = choice.of_winner(of_models)
    else:
        # Sums each model's weighted coefficients into its columns, for all replicates at once.
        shares = np.where(weights[..., None] > 0, of_models, 0) * weights[..., None]
        places = each[..., None] * (width + 1) + candidates.columns % (width + 1)
        sums = np.bincount(places.ravel(), np.nan_to_num(shares).ravel(), count * (width + 1))
        coef = sums.astype(float).reshape(count, width + 1)
    coef[choice.failed] = np.nan
    scaling = choice.scores.per_replicate["scaling"]
    linear = LinearPredictor(candidates, candidates.all_columns, scaling, coef[:, :width])
    if choice.data.cells is None:
        return linear
    return with_limits(linear, choice.data, choice.method.family, candidates.columns[choice.winner])
