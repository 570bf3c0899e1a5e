"""Rules that users write: how to call one safely, and how to read what it returns."""

import copy
import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from statistics import NormalDist
from typing import Any

import numpy as np

from robic._input.arrays import to_floats
from robic._typing import Floats
from robic.criteria import Averaged
from robic.resampling import Bootstrap
from robic.results import Fit, Selection
from robic.simulation.measures.estimates import Estimates

Rival = Callable[..., Any]  # of (X, y), or of X alone where there is no response


def is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params")


def is_statsmodels(result: Any) -> bool:
    return type(result).__module__.startswith("statsmodels.")


def private_copy(rule: Rival) -> Rival:
    """A method of a fresh copy of the estimator, so that no replicate sees another's fit.

    Any other rule is returned as it is.
    """
    return copy.deepcopy(rule) if is_estimator(getattr(rule, "__self__", None)) else rule


def reported(result: Any) -> tuple[float, float, int]:
    """The sigma, beta and model index that a result states; NaN or -1 for the others."""
    # An estimator's plain attributes are its settings. What it found ends in an underscore.
    suffix = "_" * is_estimator(result)
    found = (getattr(result, name + suffix, None) for name in ("scale", "beta"))
    scale, beta = (float(value) if isinstance(value, Real) else math.nan for value in found)
    if is_statsmodels(result):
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


def predictions(predictor: Any, points: Floats) -> Floats:
    """(m,): by a function or an object with `predict`, at points (m, p)."""
    means = to_floats(getattr(predictor, "predict", predictor)(points.copy()), "a prediction")
    if means.size != len(points):
        raise ValueError(f"the prediction has shape {means.shape}, for {len(points)} test rows")
    return means.ravel()


def robic_estimates(result: Fit | Selection, level: float | None) -> Estimates:
    """In the order of `result.names`. An average of models has no standard errors."""
    fit = result.best if isinstance(result, Selection) else result
    if level is None or isinstance(getattr(result, "criterion", None), Averaged):
        found = Estimates.of(result.coef)
    else:
        found = Estimates.of(fit.coef, fit.stderr, fit.conf_int(level))
    return found._replace(included=np.isin(result.names, fit.names) & ~np.isnan(found.coef))


def stated_estimates(result: Any, sizes: range, expected: str, level: float | None) -> Estimates:
    """From coefficients, whose number must be among `sizes`. Intervals are normal by default."""
    coef, stderr = _coefficients_and_errors(result, sizes)
    coef = to_floats(coef, "a rule's result")
    if coef.squeeze().ndim > 1:
        raise ValueError(f"the rule's coefficients must be a vector, not shape {coef.shape}")
    if coef.size not in sizes:
        raise ValueError(f"the rule returned {coef.size} coefficients; expected {expected}")
    if not np.isfinite(coef).all():
        raise ValueError("a coefficient is not finite")
    coef = coef.ravel()
    if stderr is None or level is None:
        return Estimates.of(coef)
    if isinstance(result, Bootstrap):
        return Estimates.of(coef, stderr, result.conf_int(level))
    stderr = to_floats(stderr, "a rule's standard errors")
    if stderr.shape == (len(coef), len(coef)) and isinstance(result, tuple) and len(coef) > 1:
        with np.errstate(invalid="ignore"):
            stderr = np.sqrt(stderr.diagonal())  # a covariance, as from scipy's curve_fit
    if stderr.size != coef.size or (stderr < 0).any():
        raise ValueError(f"the rule must give {coef.size} standard errors, none of them negative")
    margin = NormalDist().inv_cdf((1 - level) / 2) * stderr.ravel()  # which is negative
    return Estimates.of(coef, stderr.ravel(), np.column_stack([coef + margin, coef - margin]))


def _coefficients_and_errors(result: Any, sizes: range) -> tuple[Any, Any]:
    if isinstance(result, Bootstrap):  # its `coef` has a row per replicate
        return result.estimate, result.stderr
    if isinstance(result, Mapping) and "coef" in result:
        return result["coef"], result.get("stderr")
    if hasattr(result, "coef"):
        return result.coef, getattr(result, "stderr", None)
    is_pair = isinstance(result, tuple | list) and len(result) == 2 and np.ndim(result[0]) == 1
    # ([a], [b]) is a column of two coefficients, wherever two are wanted.
    if is_pair and (len(result[0]) > 1 or 2 not in sizes):
        return result[0], result[1]
    return result, None
