"""Rules that users write: how to call one safely, and how to read what it returns."""

import copy
import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from statistics import NormalDist
from typing import Any

import numpy as np

from robic._typing import Floats
from robic.criteria import Averaged
from robic.data.arrays import as_frame, row_labels, to_floats
from robic.results import Fit, Selection
from robic.studies.bootstrap import Bootstrap
from robic.studies.labelled import by_label
from robic.studies.measures.estimates import CoefficientLayout, Coefficients
from robic.studies.records import NAMED_FAMILY, family_code
from robic.studies.rivals import statsmodels

Rival = Callable[..., Any]  # of (X, y), or of X alone where there is no response


class Unmatched(Exception):
    """A result has coefficients, but they are not certain to be the study's. It says why."""


def is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params")


def private_copy(rule: Rival) -> Rival:
    """A method of a fresh copy of the estimator, so that no replicate sees another's fit.

    Any other rule is returned as it is.
    """
    return copy.deepcopy(rule) if is_estimator(getattr(rule, "__self__", None)) else rule


def reported(result: Any) -> tuple[float, float, int, int]:
    """The sigma, beta, model index and family code that a result states; else NaN or -1."""
    # An estimator's plain attributes are its settings. What it found ends in an underscore.
    suffix = "_" * is_estimator(result)
    found = (getattr(result, name + suffix, None) for name in ("scale", "beta"))
    scale, beta = (float(value) if isinstance(value, Real) else math.nan for value in found)
    if statsmodels.is_result(result):
        scale = statsmodels.sigma(result.model, scale)
    index, fit = getattr(result, "model_index", None), robic_fit(result)
    family = NAMED_FAMILY if fit is None else family_code(fit.family, fit.origin.asked.family.name)
    return scale, beta, int(index) if isinstance(index, Integral) else -1, family


def robic_fit(result: Any) -> Fit | None:
    """The one that a result is or holds."""
    result = getattr(result, "selection_", result)
    result = result.best if isinstance(result, Selection) else result
    return result if isinstance(result, Fit) else None


def is_predictor(result: Any) -> bool:
    """Otherwise the result is coefficients."""
    return callable(getattr(result, "predict", result))


def predictions(predictor: Any, points: Floats) -> Floats:
    """(m,): by a function or an object with `predict`, at points (m, p)."""
    means = to_floats(getattr(predictor, "predict", predictor)(points.copy()), "a prediction")
    if means.size != len(points):
        raise ValueError(f"the prediction has shape {means.shape}, for {len(points)} test rows")
    return means.ravel()


def robic_estimates(result: Fit | Selection, level: float | None) -> Coefficients:
    """In the order of `result.names`. An average of models has no standard errors."""
    fit = result.best if isinstance(result, Selection) else result
    if level is None or isinstance(getattr(result, "criterion", None), Averaged):
        found = Coefficients.of(result.coef)
    else:
        found = Coefficients.with_errors(fit.errors, level)
    return found._replace(included=np.isin(result.names, fit.names) & ~np.isnan(found.coef))


def _in_order(values: Any, layout: CoefficientLayout, what: str) -> Floats:
    """By label where they have labels, and else as they come."""
    labelled = by_label(values)
    if labelled is None:
        return to_floats(values, what)
    if layout.is_only_numbered(labelled):
        return to_floats(list(labelled.values()), what)
    return layout.in_order(labelled, what)


def _labelled_like(values: Any, coef: Any) -> Any:
    """Values without labels of their own go with the coefficients, one by one."""
    labels = by_label(coef)
    if labels is None or by_label(values) is not None or np.shape(values) != (len(labels),):
        return values
    return dict(zip(labels, values, strict=True))


def _standard_errors(errors: Any, is_pair: bool) -> Any:
    """A pair may end with a covariance, as that of SciPy's curve_fit does."""
    if not is_pair or len(shape := np.shape(errors)) != 2 or not shape[0] == shape[1] > 1:
        return errors
    with np.errstate(invalid="ignore"):
        roots = np.sqrt(to_floats(errors, "a rule's covariance").diagonal())
    labels = row_labels(errors)
    if labels is None or list(labels) == list(range(len(roots))):
        return roots
    return dict(zip(labels, roots, strict=True))


def stated_estimates(
    result: Any, layout: CoefficientLayout, sizes: range, expected: str, level: float | None
) -> Coefficients:
    """From coefficients, whose number must be among `sizes`. Intervals are normal by default."""
    given, errors = _coefficients_and_errors(result, sizes)
    coef = _in_order(given, layout, "the rule's result")
    if coef.squeeze().ndim > 1:
        raise ValueError(f"the rule's coefficients must be a vector, not shape {coef.shape}")
    if coef.size not in sizes:
        raise ValueError(f"the rule returned {coef.size} coefficients; expected {expected}")
    if not np.isfinite(coef).all():
        raise ValueError("a coefficient is not finite")
    coef = coef.ravel()
    if errors is None or level is None:
        return Coefficients.of(coef)

    def in_order(values: Any) -> Floats:
        return _in_order(_labelled_like(values, given), layout, "a rule's standard errors").ravel()

    stderr = in_order(_standard_errors(errors, isinstance(result, tuple)))
    if stderr.size != coef.size or (stderr < 0).any():
        raise ValueError(f"the rule must give {coef.size} standard errors, none of them negative")
    if isinstance(result, Bootstrap):
        ends = np.column_stack([in_order(end) for end in result.conf_int(level).T])
        return Coefficients.of(coef, stderr, ends)
    margin = NormalDist().inv_cdf((1 - level) / 2) * stderr  # which is negative
    return Coefficients.of(coef, stderr, np.column_stack([coef + margin, coef - margin]))


def _coefficients_and_errors(result: Any, sizes: range) -> tuple[Any, Any]:
    if isinstance(result, Bootstrap):  # its `coef` has a row per replicate
        return dict(zip(result.names, result.estimate, strict=True)), result.stderr
    if isinstance(result, Mapping):
        return (result["coef"], result.get("stderr")) if "coef" in result else (result, None)
    # A Series or a frame has its labels as attributes.
    if hasattr(result, "coef") and (as_frame(result) is None or np.ndim(result.coef)):
        return result.coef, getattr(result, "stderr", None)
    if not isinstance(result, tuple | list) or len(result) != 2:
        return result, None
    first = result[0]
    # ([a], [b]) is a column of two coefficients, wherever two are wanted.
    if isinstance(first, Mapping) or (np.ndim(first) == 1 and (len(first) > 1 or 2 not in sizes)):
        return first, result[1]
    return result, None
