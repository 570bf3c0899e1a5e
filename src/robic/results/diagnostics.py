"""The errors and warnings of a fit or selection on one data set."""

import sys
import warnings
from typing import NoReturn

import numpy as np

from robic._input.candidates import Candidates
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Codes, Floats
from robic.errors import COLLAPSED, CONVERGED, INVALID, SEPARATED, STATUSES, FitError, FitWarning
from robic.results.predictor import LinearPredictor
from robic.results.tables import model_text

UNCHECKABLE = 2  # among so few rows there is no majority to expose an outlier


def warn(message: str) -> None:
    """Points at the user's line, however deep the call."""
    level = 1
    while sys._getframe(level).f_globals.get("__name__", "").startswith("robic."):
        level += 1
    warnings.warn(message, FitWarning, stacklevel=level + 1)


def _why(code: int, method: Method, rows: float, p: int, weighted: bool) -> str:
    if code == INVALID and rows > p:
        return "every column of the model is zero, so there is nothing to fit"
    if code == INVALID:
        return (
            f"too few rows: n = {rows:g} for p = {p} coefficients, and n must exceed p"
            + "; weights are frequencies, so n is their total" * weighted
        )
    if code == COLLAPSED and method.scale:
        return (
            f"the fit collapsed: most rows lie beyond 3 times scale={method.scale:g}; "
            "try a larger scale, or let it be estimated"
        )
    if code == COLLAPSED:
        return (
            f"the fit collapsed onto a minority of the rows (n = {rows:g}, p = {p}); "
            "try a lower beta or fewer columns"
        )
    if code == SEPARATED:
        return (
            "the data is separated: some coefficients run to infinity, as when a predictor splits "
            "the classes or a group has only zero counts; drop or merge that predictor, or try a "
            "lower beta if a few rows are all that prevent the separation"
        )
    if code == CONVERGED:
        return "the criterion overflows at every fit; use a robust one, such as ICB()"
    return "the fit did not converge; try another beta or start, and look for extreme values in X"


def raise_failure(
    data: Problem, candidates: Candidates, method: Method, status: Codes, rows: float
) -> NoReturn:
    data.check_values(method.family)
    code, p = int(status.min()), int((candidates.columns >= 0).sum(1).min())
    raise FitError(_why(code, method, rows, p, data.weights is not None), STATUSES[code])


def _rare_levels(curve: LinearPredictor, data: Problem, off_centre: Floats) -> list[str]:
    """Columns that vary in very few rows, and factors whose reference level has very few."""
    schema = data.schema
    if schema.formula_terms is None and min(off_centre.tolist(), default=np.inf) > UNCHECKABLE:
        return []
    x, used = data.x[0], curve.candidates.predictors(curve.columns)
    levels = {
        schema.name(column): x[:, column] != curve.frames[0, 0, column]
        for column in used
        if off_centre[column] <= UNCHECKABLE
    }
    for term in schema.formula_terms or ():
        if len(term.columns) > 1 and len(term.factors) == 1 and term.columns[0] in used:
            levels[str(term.label)] = ~x[:, term.columns].any(1)
    weights = np.ones(len(x)) if data.weights is None else data.weights[0]
    most = min(UNCHECKABLE, weights.sum() / 3)
    return [name for name, rows in levels.items() if 0 < weights[rows].sum() <= most]


def warn_about_fit(
    curve: LinearPredictor, data: Problem, beta: float, exact: bool, rank: float, off_centre: Floats
) -> None:
    candidates = curve.candidates
    if rank < len(curve.columns):
        names = ", ".join(map(repr, candidates.names(curve.columns[np.isnan(curve.coef)])))
        warn(f"aliased with earlier columns, and so left out (coefficient NaN): {names}")
    if beta and (rare := _rare_levels(curve, data, off_centre)):
        warn(
            f"at most {UNCHECKABLE} rows determine a coefficient of {', '.join(map(repr, rare))}, "
            "so an outlier among them cannot be told from the truth"
        )
    if exact:
        weights = None if data.weights is None else data.weights[0]
        totals = np.bincount(np.unique(data.y[0], return_inverse=True)[1], weights)
        if totals.sum() / 2 < totals.max() < totals.sum():
            warn(
                f"{totals.max():g} of {totals.sum():g} rows have a tied response, which makes the "
                "fit exact; a continuous model is doubtful for this data"
            )


def warn_about_skipped(candidates: Candidates, status: Codes, rows: float) -> None:
    skipped = np.flatnonzero(status[:, 0] == INVALID)
    if len(skipped):
        listed = "; ".join(
            f"{model_text(candidates.label(index))} (p = {len(candidates.model(index))})"
            for index in skipped[:5]
        )
        warn(
            f"skipped {len(skipped)} of {len(candidates)} models with too few rows "
            f"(n = {rows:g}): {listed}" + "; ..." * (len(skipped) > 5)
        )
