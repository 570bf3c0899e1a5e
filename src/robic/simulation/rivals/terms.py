"""Which terms of X a rival's fitted model holds, their coefficients, and its predictions.

Term 0 is the constant. Term k is the k-th column of X, or the k-th power of a lone predictor.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from robic import _limits
from robic._input.arrays import to_floats
from robic._options import Options
from robic._typing import Floats, Indices
from robic.families.base import bisect
from robic.results import Fit, Selection
from robic.results.linear_fit import LinearFit
from robic.simulation.data.holdout import Holdout
from robic.simulation.measures.estimates import Estimates, Layout
from robic.simulation.model_indices import RivalModel
from robic.simulation.rivals import reading
from robic.simulation.rivals.formulas import frame_at, is_statsmodels_formula, statsmodels_frame_at

# These two are shares of the largest linear predictor.
ROUNDING = 1e-11  # a probed term that adds less is absent
NONLINEAR = 1e-5  # a fit that misses by more is not linear; single precision stays within it
LARGEST_ETA = 750.0  # exp is 0 or infinite beyond it


class Terms(NamedTuple):
    """A model's estimates, and the term that each belongs to."""

    terms: Indices
    estimates: Estimates

    def placed(self, layout: Layout) -> Estimates:
        positions = self.terms - (not layout.intercept)
        inside = (positions >= 0) & (positions < len(layout.names))
        unmeasured = self.terms[~inside & self.estimates.included]
        if 0 in unmeasured:
            raise ValueError("the rule fits an intercept, but the study has intercept=False")
        if len(unmeasured):
            raise ValueError(
                f"the rule fits x^{unmeasured.max()}, which the study does not measure; "
                f"pass robic.polynomials({unmeasured.max()}) as the models"
            )
        return layout.placed(self.estimates.part(inside), positions[inside])


def _all_terms(x: Floats) -> Floats:
    """(rows, terms): the value of every term in each row of x."""
    if x.shape[1] != 1:
        return np.column_stack([np.ones(len(x)), x])
    with np.errstate(over="ignore"):
        return x ** np.arange(_limits.MAX_DEGREE + 1)


def _terms_in_design(design: Floats, x: Floats) -> Indices:
    """The term in each column of a design that a rule built from `x`."""
    columns = np.arange(1, x.shape[1] + 1)
    if np.array_equal(design, x):
        return columns
    if len(design) == len(x):
        known = _all_terms(x).T
        # Powers by repeated multiplication differ from these in the last digits.
        matches = np.array([np.isclose(known, column, 1e-12, 0).all(1) for column in design.T])
        if matches.any(1).all():
            return matches.argmax(1)
    else:  # the rule left rows out
        constant = (design == 1).all(0) & (design.shape[1] > x.shape[1])
        if set(map(tuple, design[:, ~constant])) <= set(map(tuple, x)):
            return np.where(constant, 0, np.cumsum(~constant))
        known = _all_terms(x).T
        matches = np.array([[np.isin(column, term).all() for term in known] for column in design.T])
        if (matches.sum(1) == 1).all():
            return matches.argmax(1)
    raise ValueError(
        "the rule's design is not a constant with columns or powers of X; "
        "return a prediction function that builds it"
    )


def _best(result: Any) -> Any:
    return result.best if isinstance(result, Selection) else result


def _terms_given_to(fit: LinearFit, x: Floats) -> Indices:
    """Of the predictors that one of robic's fits was given."""
    given = fit._estimate.data.x[0]
    try:
        return _terms_in_design(given, x)
    except ValueError:
        if given.shape[1] != x.shape[1] or fit._reader.encoding is not None:
            raise
        return np.arange(1, x.shape[1] + 1)  # X's own, with some values imputed or clipped


def _fitted_terms(result: LinearFit | Selection, x: Floats) -> Indices | None:
    """Of its coefficients. None if some are not of terms of X, as a spline's are not."""
    fit, linear = _best(result), result._predictor.linear
    terms = linear.columns.astype(np.intp) + (not linear.candidates.schema.intercept)
    try:
        if fit._reader.encoding is not None and not linear.candidates.polynomial:
            # The other candidates' columns may be anything.
            held = fit._data.x[0][:, terms[terms > 0] - 1]
            terms[terms > 0] = _terms_in_design(held, x) if held.size else 0
            return terms
        given = _terms_given_to(fit, x)
    except ValueError:
        return None
    if not linear.candidates.polynomial:
        return np.append(0, given)[terms]
    return terms if x.shape[1] == 1 and given[0] == 1 else None


def chosen_model(selection: Selection, x: Floats, by_degree: bool) -> RivalModel:
    """A line or a constant in one predictor has both names; `by_degree` prefers the degree."""
    fit = selection.best
    terms = _fitted_terms(fit, x) if isinstance(fit, LinearFit) else None
    if terms is None:
        return None
    used = sorted(set(terms.tolist()) - {0})
    if x.shape[1] != 1 or (used in ([], [1]) and not by_degree):
        return tuple(term - 1 for term in used)
    return len(used) if used == list(range(1, len(used) + 1)) else None


def _formula_rows(fit: Fit, x: Floats, points: Floats) -> Any:
    """Points (m, p) as a frame, for a fit of a formula to `x`. None for any other fit."""
    if fit._data.encoding is None:
        return None
    return frame_at(fit._data, _all_terms(x), _all_terms(points))


def predicted_means(result: Any, x: Floats, holdout: Holdout) -> Floats:
    """(m,): at one replicate's test rows, by a predictor that was fitted to `x`, (n, p)."""
    points = holdout.x[0]
    if isinstance(fit := _best(result), LinearFit):
        offset = holdout.offset if fit._reader.needs_offset else None
        trials = holdout.trials if fit._predictor.family.has_trials else None
        rows = _formula_rows(fit, x, points) or _all_terms(points)[:, _terms_given_to(fit, x)]
        return result.predict(rows, offset=offset, trials=trials)
    if isinstance(fit, Fit) and (rows := _formula_rows(fit, x, points)):
        return result.predict(rows)
    if not reading.is_statsmodels(result):
        return reading.predictions(result, points)

    model, options = result.model, dict[str, Any]()
    if any(getattr(model, name, None) is not None for name in ("offset", "exposure")):
        if holdout.offset is None:
            raise ValueError("the fit has an offset, so the test rows need one: pass offset=")
        options["offset"] = holdout.offset
    try:
        rows, options["transform"] = _all_terms(points)[:, _terms_in_design(model.exog, x)], False
    except ValueError:
        if not is_statsmodels_formula(model):
            raise
        rows = statsmodels_frame_at(model, _all_terms(x), _all_terms(points))
    means = to_floats(result.predict(rows, **options), "a prediction")
    gives_probabilities = type(getattr(model, "family", None)).__name__ == "Binomial"
    return means * holdout.trials if gives_probabilities and holdout.trials is not None else means


def estimated_terms(
    result: Any, x: Floats, layout: Layout, options: Options, level: float | None
) -> Terms | None:
    """With the result's own intervals, if there is a `level`. None for a model of another form."""
    result = getattr(result, "selection_", result)  # robic's estimators hold one
    if isinstance(_best(result), LinearFit):
        terms = _fitted_terms(result, x)
        return None if terms is None else Terms(terms, reading.robic_estimates(result, level))
    if reading.is_statsmodels(result):
        try:
            terms = _terms_in_design(result.model.exog, x)
        except ValueError:
            if is_statsmodels_formula(result.model):
                return None
            raise
        found = Estimates.of(result.params)
        if level is not None and hasattr(result, "bse"):  # a regularised fit has none
            found = Estimates.of(result.params, result.bse, result.conf_int(alpha=1 - level))
        return Terms(terms, found.part(slice(len(terms))))  # a dispersion may follow
    # Predictions come first, since some estimators' `coef_` is that of a centred X.
    return _probed(result, x, layout, options) or _of_estimator(result, x)


def _of_estimator(result: Any, x: Floats) -> Terms | None:
    """From scikit-learn's `coef_` and `intercept_`."""
    slopes, intercept = getattr(result, "coef_", ()), getattr(result, "intercept_", 0.0)
    if np.size(slopes) == x.shape[1] > 0 and np.size(intercept) == 1:
        coef = np.append(intercept, slopes)
        return Terms(np.arange(len(coef)), Estimates.of(coef))
    return None


@np.errstate(all="ignore")
def _probed(result: Any, x: Floats, layout: Layout, options: Options) -> Terms | None:
    """From predictions alone, as of a pipeline. None unless they are linear in the layout's terms.

    The coefficients come from as many points, and must then predict the training rows.
    """
    if options.offset is not None or np.ndim(options.trials):
        return None  # its predictions hold those of the test rows
    if x.shape[1] > _limits.MAX_COLUMNS:
        return None  # the points would take the square of that
    if layout.by_degree:
        degree, reach = len(layout.names) - layout.intercept, np.abs(x).max() or 1.0
        nodes = chebyshev.chebpts1(degree + 1)
        points, units = reach * nodes[:, None], reach ** np.arange(degree + 1)
    else:
        centre, steps = x.mean(0), np.where(x.std(0) > 0, x.std(0), 1.0)
        points, units = np.vstack([centre, centre + np.diag(steps)]), np.append(1, steps)
    try:
        eta = _linear_predictor(result, np.vstack([points, x]), options)
    except Exception:  # it need not predict anywhere but at the test rows
        return None
    if not np.isfinite(eta).all():
        return None
    probed, expected, size = eta[: len(points)], eta[len(points) :], np.abs(eta).max()

    if layout.by_degree:
        effects = np.linalg.solve(polynomial.polyvander(nodes, degree), probed)
    else:
        rises = probed[1:] - probed[0]
        effects = np.append(probed[0] - rises @ (centre / steps), rises)
    coef = np.where(np.abs(effects) > ROUNDING * size, effects, 0) / units
    if np.abs(_all_terms(x)[:, : len(coef)] @ coef - expected).max() > NONLINEAR * size:
        return None
    return Terms(np.arange(len(coef)), Estimates.of(coef))


def _linear_predictor(result: Any, points: Floats, options: Options) -> Floats:
    """The result's predictions, on the scale of the study's link."""
    family = options.method().family
    if family.has_trials and hasattr(result, "decision_function"):  # `predict` gives labels
        return reading.predictions(result.decision_function, points)
    means = reading.predictions(result, points)
    if family.location_scale:
        return means
    bound, trials = np.full(len(means), LARGEST_ETA), options.trials or 1.0
    eta = bisect(lambda eta: family.mean(eta, trials) >= means, -bound, bound)
    return np.where(np.abs(eta) < LARGEST_ETA - 1, eta, np.nan)  # no eta gives such a mean
