"""The errors and warnings of a fit or selection on one data set."""

from typing import NoReturn

import numpy as np

from robic._input.candidates import Candidates
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Codes, Floats
from robic.errors import COLLAPSED, CONVERGED, INVALID, SEPARATED, STATUSES, FitError, warn
from robic.results.predictor import LinearPredictor
from robic.results.tables import model_text

UNCHECKABLE = 2  # among so few rows there is no majority to expose an outlier
LISTED = 5  # items of a list in a message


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


def _separating(data: Problem, candidates: Candidates, method: Method) -> list[str]:
    """The levels and columns that separate the data on their own."""
    y, live = data.y[0], True if data.weights is None else data.weights[0] > 0
    most = np.inf if not method.family.has_trials else 1 if data.trials is None else data.trials[0]
    above, below = (y > 0) & live, (y < most) & live  # the rows off each end of the support
    if not (above.any() and below.any()):
        return [f"the response {data.response!r} does not vary"]
    found = []
    for name, values in (data.categories or {}).items():
        counts = (
            np.bincount(values.codes, rows, len(values.categories)) for rows in (above, below)
        )
        for level, some_above, some_below in zip(values.categories, *counts, strict=True):
            if bool(some_above) != bool(some_below):
                outcome = "successes" if some_above else "zeros"
                found.append(f"level {level!r} of {name!r} has only {outcome}")
    used = candidates.predictors(np.unique(candidates.columns[candidates.columns >= 0]))
    for column in () if found else used:
        high, low = data.x[0, above, column], data.x[0, below, column]
        varies = min(high.min(), low.min()) < max(high.max(), low.max())
        if varies and (high.min() >= low.max() or high.max() <= low.min()):
            found.append(f"column {data.schema.label(column)!r} splits the responses")
    return found


def raise_failure(
    data: Problem, candidates: Candidates, method: Method, status: Codes, rows: float
) -> NoReturn:
    data.check_values(method.family)
    code, p = int(status.min()), int((candidates.columns >= 0).sum(1).min())
    causes = _separating(data, candidates, method) if code == SEPARATED else []
    if code == INVALID:
        levels = {name: len(values.categories) for name, values in (data.categories or {}).items()}
        causes = [f"{name!r} has {count} levels" for name, count in levels.items()]
    message = _why(code, method, rows, p, data.weights is not None)
    if causes:
        message += ". Here " + "; ".join(causes[:LISTED]) + "; ..." * (len(causes) > LISTED)
    raise FitError(message, STATUSES[code])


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
    weights = np.ones(len(x)) if data.weights is None else data.weights[0]
    most = min(UNCHECKABLE, weights.sum() / 3)
    rare = [name for name, rows in levels.items() if 0 < weights[rows].sum() <= most]
    for term in schema.formula_terms or ():
        values = (data.categories or {}).get(str(term.label))
        named = any(schema.name(column) in rare for column in term.columns)
        if values is not None and not named and set(term.columns) <= set(used):
            totals = np.bincount(values.codes, weights)
            if totals[totals > 0].min(initial=np.inf) <= most:
                rare.append(str(term.label))
    return rare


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
            for index in skipped[:LISTED]
        )
        warn(
            f"skipped {len(skipped)} of {len(candidates)} models with too few rows "
            f"(n = {rows:g}): {listed}" + "; ..." * (len(skipped) > LISTED)
        )
