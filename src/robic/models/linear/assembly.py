"""Makes a `LinearFit`, or the predictor of many, of what the engine chose."""

import math
from typing import Any

import numpy as np

from robic._typing import Floats
from robic.data.data import Data
from robic.engine.choice import Choice
from robic.engine.model import Model
from robic.errors import CONVERGED, STATUSES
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


def _of_rows(choice: Choice, name: str) -> Any:
    """One of the rule's verdicts on each row."""
    found = choice.scores.per_replicate[name]
    is_whole = found.shape[1] == choice.data.shape[1]  # a batch holds the dropped rows too
    return found[0] if is_whole else found[0, choice.data.row_info.kept_rows]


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
    if "scale_coef" in own:
        variance = variance_model(data, own["scale_coef"][0, model])
    rows, log_unit, _ = scores.summary.item()
    estimate = Estimate(
        linear, data, method, choice.beta_of(model), dispersion, log_unit, rows, variance
    )
    if "set_aside" in scores.per_replicate:
        estimate.set_aside = _of_rows(choice, "set_aside")
        estimate.total_weight = data.total_weight()
    if (decision := scores.per_replicate.get("decision")) is not None:
        if scores.status.item(0, model, scores.beta_index.item(model)) == CONVERGED:
            estimate.outlier_probability = _of_rows(choice, "outlier_probability")
        if not math.isnan((trend := decision.item()[-1])[-1]):
            estimate.trend = Trend(*trend)
    return estimate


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
    if "overruled" in scores.per_replicate and (criterion := choice.rule.criterion) is not None:
        overruled = Overruled(criterion.betas[at], scores.per_replicate["overruled"].item())
    origin = Origin(
        kind, choice.candidates, model, choice.rule, choice.asked, warnings, remarks,
        overruled,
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
