"""Rules that users write: how to call one safely, and how to read what it returns."""

import copy
import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from robic import _limits
from robic._input.arrays import to_floats
from robic._typing import Floats
from robic.results import Fit, Selection
from robic.simulation.holdout import Holdout

Rival = Callable[[Floats, Floats], Any]


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params")


def _is_statsmodels(result: Any) -> bool:
    return type(result).__module__.startswith("statsmodels.")


def private_copy(rule: Rival) -> Rival:
    """A method of a fresh copy of the estimator, so that no replicate sees another's fit.

    Any other rule is returned as it is.
    """
    return copy.deepcopy(rule) if _is_estimator(getattr(rule, "__self__", None)) else rule


def reported(result: Any) -> tuple[float, float, int]:
    """The sigma, beta and model index that a result states; NaN or -1 for the others."""
    # An estimator's plain attributes are its settings. What it found ends in an underscore.
    suffix = "_" * _is_estimator(result)
    found = (getattr(result, name + suffix, None) for name in ("scale", "beta"))
    scale, beta = (float(value) if isinstance(value, Real) else math.nan for value in found)
    if _is_statsmodels(result):
        lineage = {kind.__name__ for kind in type(result.model).__mro__}
        if "QuantReg" in lineage:
            scale = math.nan  # its `scale` is always 1
        elif "RLM" not in lineage:
            scale = math.sqrt(scale)  # a variance, or a dispersion
    index = getattr(result, "model_index", None)
    return scale, beta, int(index) if isinstance(index, Integral) else -1


def is_predictor(result: Any) -> bool:
    """Otherwise the result is coefficients."""
    return callable(getattr(result, "predict", result))


def predicted_means(result: Any, x: Floats, holdout: Holdout) -> Floats:
    """(m,): at one replicate's test rows, by a predictor that was fitted to `x`, (n, p)."""
    points = holdout.x[0].copy()
    if isinstance(result, Fit | Selection):
        fit = result.best if isinstance(result, Selection) else result
        offset = holdout.offset if fit._reader.needs_offset else None
        trials = holdout.trials if fit._predictor.family.has_trials else None
        predicted = result.predict(points, offset=offset, trials=trials)
    elif _is_statsmodels(result):
        predicted = _statsmodels_means(result, x, holdout)
    else:
        predicted = getattr(result, "predict", result)(points)
    means = to_floats(predicted, "a prediction")
    if means.size != len(points):
        raise ValueError(f"the prediction has shape {means.shape}, for {len(points)} test rows")
    return means.ravel()


def _statsmodels_means(result: Any, x: Floats, holdout: Holdout) -> Floats:
    model, options = result.model, {}
    if any(getattr(model, name, None) is not None for name in ("offset", "exposure")):
        if holdout.offset is None:
            raise ValueError("the fit has an offset, so the test rows need one: pass offset=")
        options["offset"] = holdout.offset
    means = result.predict(_test_design(model.exog, x, holdout.x[0]), transform=False, **options)
    gives_probabilities = type(getattr(model, "family", None)).__name__ == "Binomial"
    return means * holdout.trials if gives_probabilities and holdout.trials is not None else means


def _test_design(design: Floats, x: Floats, points: Floats) -> Floats:
    """The rows at `points` of a design that holds a constant, and columns or powers of `x`."""

    def terms(values: Floats) -> Floats:
        if values.shape[1] != 1:
            return np.column_stack([np.ones(len(values)), values])
        with np.errstate(over="ignore"):
            return values ** np.arange(_limits.MAX_DEGREE + 1)

    if np.array_equal(design, x):
        return points.copy()
    if len(design) == len(x):
        known = terms(x).T
        # Powers by repeated multiplication differ from these in the last digits.
        matches = np.array([np.isclose(known, column, 1e-12, 0).all(1) for column in design.T])
        if matches.any(1).all():
            return terms(points)[:, matches.argmax(1)]
    else:  # the rule left rows out
        constant = (design == 1).all(0) & (design.shape[1] > x.shape[1])
        if set(map(tuple, design[:, ~constant])) <= set(map(tuple, x)):
            rows = np.ones((len(points), design.shape[1]))
            rows[:, ~constant] = points
            return rows
    raise ValueError(
        "the statsmodels design is not a constant with columns or powers of X; "
        "return a prediction function that builds it"
    )
