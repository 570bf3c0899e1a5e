"""A rival's fitted model: the coefficient of each term of X that it holds, and its predictions.

A coefficient counts only where its column is a term of X, and its link is the study's.
"""

from typing import Any, NamedTuple

import numpy as np

from robic._typing import Floats, Indices
from robic.data.arrays import to_floats
from robic.families import FAMILIES, Family
from robic.models.linear.fit import LinearFit, predictor_in
from robic.results import Selection
from robic.studies.data.holdout import Holdout
from robic.studies.data.source import Names
from robic.studies.measures.estimates import CoefficientLayout, Coefficients
from robic.studies.model_indices import RivalModel
from robic.studies.rivals import reading, statsmodels
from robic.studies.rivals.columns import (
    all_terms,
    frame_at,
    on_terms,
    statsmodels_frame_at,
    terms_in_design,
)
from robic.studies.rivals.reading import Unmatched

SAME_PREDICTION = 1e-5  # of the largest one; single precision stays within it
OTHER_DESIGN = "the rule's design is not a constant with columns or powers of X"


class TermEstimates(NamedTuple):
    """A model's estimates, and the term that each belongs to."""

    terms: Indices
    estimates: Coefficients

    def placed(self, layout: CoefficientLayout) -> Coefficients:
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


def _required_terms(design: Floats, x: Floats) -> Indices:
    if (terms := terms_in_design(design, x)) is None:
        raise ValueError(f"{OTHER_DESIGN}; return a prediction function that builds it")
    return terms


def _fitted_terms(result: LinearFit | Selection, x: Floats) -> Indices | None:
    """Of its coefficients. None if some are not of terms of X, as a spline's are not."""
    fit, linear = (
        result.best if isinstance(result, Selection) else result,
        predictor_in(result).linear,
    )
    terms = linear.columns.astype(np.intp) + (not linear.candidates.schema.intercept)
    given = fit.data.x[0]
    if linear.candidates.polynomial:
        own = terms_in_design(given, x)
        return terms if x.shape[1] == 1 and own is not None and own[0] == 1 else None
    if (every := terms_in_design(given, x)) is not None:
        return np.append(0, every)[terms]
    # The other candidates' columns may be anything.
    if (held := terms_in_design(given[:, terms[terms > 0] - 1], x)) is None:
        return None
    terms[terms > 0] = held
    return terms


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


def _given_to(estimator: Any, x: Floats, names: Names) -> Floats:
    """X, as an estimator takes it that was fitted to a frame with the names of its columns."""
    own = list(getattr(estimator, "feature_names_in_", ()))
    return x[:, list(map(names.index, own))] if names and own and {*own} <= {*names} else x


def predicted_means(result: Any, x: Floats, holdout: Holdout, names: Names = None) -> Floats:
    """(m,): at one replicate's test rows, by a predictor that was fitted to `x`, (n, p)."""
    points, fit = holdout.x[0], None if reading.is_estimator(result) else reading.robic_fit(result)
    rows: Any = (
        None if fit is None or fit.data.design.encoding is None else frame_at(fit.data, x, points)
    )
    if isinstance(fit, LinearFit):
        offset = holdout.offset if fit.reader.needs_offset else None
        trials = holdout.trials if fit.predictor.family.has_trials else None
        rows = rows or all_terms(points)[:, _required_terms(fit.data.x[0], x)]
        return result.predict(rows, offset=offset, trials=trials)
    if rows:
        return result.predict(rows)
    if not statsmodels.is_result(result):
        return reading.predictions(result, _given_to(result, points, names))

    model, options = result.model, dict[str, Any]()
    if any(getattr(model, name, None) is not None for name in ("offset", "exposure")):
        if holdout.offset is None:
            raise ValueError("the fit has an offset, so the test rows need one: pass offset=")
        options["offset"] = holdout.offset
    if statsmodels.is_formula(model) and terms_in_design(model.exog, x) is None:
        rows = statsmodels_frame_at(model, x, points)
    else:
        rows, options["transform"] = all_terms(points)[:, _required_terms(model.exog, x)], False
    means = to_floats(result.predict(rows, **options), "a prediction")
    gives_probabilities = type(getattr(model, "family", None)).__name__ == "Binomial"
    return means * holdout.trials if gives_probabilities and holdout.trials is not None else means


def _require_link(link: str, family: Family) -> None:
    if link != family.link:
        raise Unmatched(
            f"its link is the {link}, but that of the study's family={family.name!r} is the "
            f"{family.link}"
        )


def _require_response(own: Floats, y: Floats, family: Family) -> None:
    """A transform of y is a link that the rule does not state. Trimming a few values is none."""
    if family.link == "identity" and np.isin(own, y).mean() < 0.5:
        raise Unmatched("its response is not y")


def estimated_terms(
    result: Any, x: Floats, y: Floats, names: Names, family: Family, level: float | None
) -> TermEstimates | None:
    """With the result's own intervals, if there is a `level`.

    None for a model of another form, such as a forest or a spline. Raises `Unmatched`.
    """
    if statsmodels.is_result(result):
        known = _of_statsmodels(result, x, family, level)
        _require_response(result.model.endog, y, family)
        return known
    if not isinstance(fit := reading.robic_fit(result), LinearFit):
        return _of_estimator(result, x, names, family)
    _require_link(FAMILIES[fit.family].link, family)
    _require_response(fit.data.y, y, family)
    result = getattr(result, "selection_", result)
    terms = _fitted_terms(result, x)
    if terms is None and fit.data.design.encoding is None:
        raise Unmatched(OTHER_DESIGN)
    return None if terms is None else TermEstimates(terms, reading.robic_estimates(result, level))


def _of_statsmodels(
    result: Any, x: Floats, family: Family, level: float | None
) -> TermEstimates | None:
    model = result.model
    if (link := statsmodels.link(model)) is None:
        raise Unmatched(f"the parameters of {type(model).__name__} state no link to the mean")
    _require_link(link, family)
    if (terms := terms_in_design(model.exog, x)) is None:
        if statsmodels.is_formula(model):
            return None
        raise Unmatched(OTHER_DESIGN)
    found = Coefficients.of(result.params)
    if level is not None and hasattr(result, "bse"):  # a regularised fit has none
        found = Coefficients.of(result.params, result.bse, result.conf_int(alpha=1 - level))
    return TermEstimates(terms, found.part(slice(len(terms))))  # a dispersion may follow


def _linear_step(estimator: Any, rows: Floats) -> tuple[Any, Floats]:
    """The estimator at the end of any searches, pipelines and selectors, and its own design."""
    if hasattr(estimator, "best_estimator_"):
        return _linear_step(estimator.best_estimator_, rows)
    if hasattr(estimator, "steps"):
        design = estimator[:-1].transform(rows) if len(estimator) > 1 else rows
        return _linear_step(estimator[-1], design)
    if hasattr(estimator, "estimator_"):
        design = estimator.transform(rows) if hasattr(estimator, "transform") else rows
        return _linear_step(estimator.estimator_, design)
    return estimator, rows


@np.errstate(all="ignore")
def _of_estimator(result: Any, x: Floats, names: Names, family: Family) -> TermEstimates | None:
    """From scikit-learn's `coef_` and `intercept_`. Those state no link, so they must give the
    estimator's own predictions through the study's."""
    x = x[np.isfinite(x).all(1)]
    rows = _given_to(result, x, names)
    inner, design = _linear_step(result, rows)
    if not hasattr(inner, "coef_"):
        return None
    slopes, intercept = np.ravel(inner.coef_), np.ravel(getattr(inner, "intercept_", 0.0))
    design = design.toarray() if hasattr(design, "toarray") else design
    if np.shape(design) == (len(x), len(slopes)) and len(intercept) == 1:
        coef = np.append(0.0, slopes) if design is x else on_terms(slopes, np.asarray(design), x)
        coef[0] += intercept[0]
        if hasattr(result, "predict_proba"):
            own = result.predict_proba(rows)[:, -1]
        else:
            own = reading.predictions(result, rows)
        error = np.abs(family.mean(all_terms(x)[:, : len(coef)] @ coef, 1.0) - own).max()
        if error <= SAME_PREDICTION * np.abs(own).max():
            return TermEstimates(np.arange(len(coef)), Coefficients.of(coef))
    raise Unmatched(
        f"its coef_ and intercept_ do not give its predictions through the {family.link} link, on "
        "the columns of X"
    )
