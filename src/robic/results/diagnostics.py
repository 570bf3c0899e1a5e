"""The errors and warnings of a fit or selection on one data set."""

from typing import NoReturn

import numpy as np

from robic._core.choice import Choice
from robic._core.predictor import LinearPredictor
from robic._input.candidates import Candidates
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Codes, Floats
from robic.errors import (
    CAPTURED,
    COLLAPSED,
    CONVERGED,
    EXACT_FIT,
    INVALID,
    SEPARATED,
    STATUSES,
    FitError,
)
from robic.families.counts import Counts
from robic.results.adequacy import TIED_SHARE, tied_response
from robic.results.estimate import Estimate
from robic.results.tables import model_text
from robic.results.variance import VarianceModel

UNCHECKABLE = 2  # among so few rows there is no majority to expose an outlier
LISTED = 5  # items of a list in a message


def _listed(items: list[str], count: int) -> str:
    """The first few of `count` items."""
    return "; ".join(items[:LISTED]) + ("; ..." if count > LISTED else "")


def _frequencies(data: Problem) -> Floats:
    return np.ones(data.y.shape[1]) if data.weights is None else data.weights[0]


def _why_invalid(data: Problem, rows: float, p: int) -> str:
    live = np.count_nonzero(_frequencies(data))
    q = 0 if data.scale_x is None else data.scale_x.shape[2]
    if live <= p < rows:
        return f"too few rows: only {live} have a positive weight, for p = {p} coefficients"
    if q and p < rows <= p + q + 1:
        return (
            f"too few rows: n = {rows:g} for p = {p} coefficients and {q + 1} of the dispersion "
            "model; use fewer columns in either"
        )
    if rows > p:
        return "every column of the model is zero, so there is nothing to fit"
    hint = "" if data.weights is None else "; weights are frequencies, so n is their total"
    return f"too few rows: n = {rows:g} for p = {p} coefficients, and n must exceed p{hint}"


def _dispersion_hint(data: Problem) -> str:
    if data.scale_x is None or not data.scale_x.shape[2]:
        return ""
    return (
        "; a dispersion model collapses where the mean can pass through the few rows that have a "
        "scale of their own"
    )


def _why_collapsed(method: Method, data: Problem, rows: float, p: int) -> str:
    family, weights = method.family, np.sort(_frequencies(data))
    if data.weights is not None and weights[-p:].sum() > rows / 2:
        return (
            f"the fit collapsed: the {p} heaviest rows hold most of the weight, and weights are "
            "frequencies; even them out, or use beta=0"
        )
    if method.known_scale:
        return (
            f"the fit collapsed: most rows lie beyond 3 times scale={method.known_scale:g}; "
            "try a larger scale, or let it be estimated"
        )
    if (wide := family.wide()) is not None and not method.adapts_dispersion:
        return (
            f"the fit collapsed onto a minority of the rows: they vary more than family="
            f"{family.name!r} allows; use dispersion='auto' or family={wide.name!r}"
        )
    if wide is not None and not data.is_binary(family) and p <= data.schema.width:
        return (
            f"the fit collapsed onto a minority of the rows (n = {rows:g}, p = {p}); if strong "
            f"predictors are left out, allow more columns or use family={wide.name!r}, and else "
            "try a lower beta"
        )
    if family.has_dispersion and not isinstance(family, Counts):
        value, count = tied_response(data.y[0], _frequencies(data))
        if count > max(TIED_SHARE * rows, p, weights[-1]):
            remedy = (
                "use beta='auto' in fit, a lower beta, or a known scale"
                if family.location_scale
                else "use a lower beta, or family='exponential', whose alpha is fixed"
            )
            return (
                f"the fit collapsed onto tied responses: {count:g} of {rows:g} are {value:g}; "
                + remedy
            )
        if not family.location_scale:
            return (
                "the fit collapsed, with alpha near 0 or onto a minority of the rows "
                f"(n = {rows:g}, p = {p}); try a lower beta, fewer columns, or "
                "family='exponential' if the responses have no noise"
            )
    return (
        f"the fit collapsed onto a minority of the rows (n = {rows:g}, p = {p}); "
        f"try a lower beta, beta='auto', or fewer columns{_dispersion_hint(data)}"
    )


def _why(code: int, method: Method, data: Problem, rows: float, p: int) -> str:
    """The cause of a status, and a remedy. `p` is the size of the smallest candidate."""
    if code == INVALID:
        return _why_invalid(data, rows, p)
    if code == COLLAPSED:
        return _why_collapsed(method, data, rows, p)
    if code == CAPTURED:
        return (
            "at this beta the fit follows a cloud of remote rows that a more robust fit rejects; "
            "use beta='auto' or a larger beta, or start='mle' for this minimum"
        )
    if code == SEPARATED:
        return (
            "the data is separated: some coefficients run to infinity, as when a predictor splits "
            "the classes or a group has only zero counts; drop or merge that predictor, or try a "
            "lower beta or beta='auto' if a few rows are all that prevent the separation"
        )
    if code == CONVERGED:
        return "the criterion overflows, or has no finite value, at every fit; try ICB()"
    return (
        "the fit did not converge; try another beta or start, and look for extreme values in X"
        + _dispersion_hint(data)
    )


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
    if found:
        return found
    for column in candidates.predictors(np.unique(candidates.columns[candidates.columns >= 0])):
        high, low = data.x[0, above, column], data.x[0, below, column]
        varies = min(high.min(), low.min()) < max(high.max(), low.max())
        if varies and (high.min() >= low.max() or high.max() <= low.min()):
            found.append(f"column {data.schema.label(column)!r} splits the responses")
    return found


def raise_failure(data: Problem, choice: Choice) -> NoReturn:
    """For a choice in which no fit is admissible."""
    candidates, method, status = choice.candidates, choice.method, choice.scores.status
    data.check_values(method.family)
    code, p = int(status.min()), int((candidates.columns >= 0).sum(1).min())
    causes = _separating(data, candidates, method) if code == SEPARATED else []
    if code == INVALID:
        levels = {name: len(values.categories) for name, values in (data.categories or {}).items()}
        causes = [f"{name!r} has {count} levels" for name, count in levels.items()]
    message = _why(code, method, data, choice.scores.data.rows.item(), p)
    if causes:
        message += ". Here " + _listed(causes, len(causes))
    raise FitError(message, STATUSES[code])


def _rare_levels(linear: LinearPredictor, data: Problem, off_centre: list[int]) -> list[str]:
    """Columns that vary in very few rows, and factors whose reference level has very few."""
    schema = data.schema
    x, used = data.x[0], linear.candidates.predictors(linear.columns)
    levels = {
        schema.name(column): x[:, column] != linear.scaling[0, 0, column]
        for column in used
        if off_centre[column] <= UNCHECKABLE
    }
    weights = _frequencies(data)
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


def warnings_about(estimate: Estimate, status: int, choice: Choice) -> list[str]:
    """Warnings about the chosen fit, and about models that it could not be compared with."""
    linear, data, scores = estimate.linear, estimate.data, choice.scores
    found = []
    if len(choice.candidates.columns) > 1:
        found += _skipped(choice.candidates, scores.status[0, :, 0], estimate.total_weight)
        found += _separated_rivals(choice)
    if scores.rank.item(choice.winner.item()) < len(linear.columns):
        aliased = linear.candidates.names(linear.columns[np.isnan(linear.coef[0])])
        names = ", ".join(map(repr, aliased))
        found.append(f"aliased with earlier columns, and so left out (coefficient NaN): {names}")
    (off_centre,) = scores.data.rows_off_centre.tolist()
    suspect = data.categories or (off_centre and min(off_centre) <= UNCHECKABLE)
    if estimate.beta and suspect and (rare := _rare_levels(linear, data, off_centre)):
        found.append(
            f"at most {UNCHECKABLE} rows determine a coefficient of {', '.join(map(repr, rare))}, "
            "so an outlier among them cannot be told from the truth"
        )
    if estimate.variance is not None and data.scale_x is not None:
        found += _about_variance(estimate.variance, data)
    if scores.decision is not None and choice.decision["is_pulled_by_cloud"].item():
        found.append(
            "a group of remote rows pulls the fit at every beta, and the other rows alone give a "
            "clearly different one; robic.plot.leverage shows the group, so check it, or refit "
            "without it"
        )
    if status == EXACT_FIT:
        count, rows = tied_response(data.y[0], estimate.frequency)[1], estimate.frequency.sum()
        if rows / 2 < count < rows:
            found.append(
                f"{count:g} of {rows:g} rows have a tied response, which makes the fit exact; "
                "a continuous model is doubtful for this data"
            )
    return found


def _separated_rivals(choice: Choice) -> list[str]:
    """A wide search passes over the very terms that predict best, if they predict perfectly."""
    extent = choice.candidates.extent
    if extent is None or not extent.is_wide:
        return []
    is_near = extent.sizes <= extent.sizes[choice.winner.item()] + 1
    (rivals,) = np.nonzero(is_near & (choice.scores.status[0] == SEPARATED).all(1))
    if not len(rivals):
        return []
    return [
        f"the model {model_text(choice.candidates.label(rivals[0]))} separates the data, so it has "
        "no finite coefficients and could not be chosen, though it may predict best"
    ]


def _about_variance(variance: VarianceModel, data: Problem) -> list[str]:
    assert data.scale_x is not None
    weights, aliased, rare = _frequencies(data), [], []
    live = weights > 0
    for name, coef, column in zip(
        variance.names[1:], variance.coef[1:], data.scale_x[0, live].T, strict=True
    ):
        if np.isnan(coef):
            aliased.append(repr(name))
        elif weights[live] @ (column != np.sort(column)[len(column) // 2]) <= UNCHECKABLE:
            rare.append(repr(name))
    problems = (
        ("aliased in the dispersion model, and so left out (coefficient NaN)", aliased),
        (f"at most {UNCHECKABLE} rows determine a coefficient of the dispersion model", rare),
    )
    return [f"{problem}: {', '.join(names)}" for problem, names in problems if names]


def _skipped(candidates: Candidates, status: Codes, rows: float) -> list[str]:
    skipped = np.flatnonzero(status == INVALID)
    if not len(skipped):
        return []
    models = [
        f"{model_text(candidates.label(index))} (p = {len(candidates.model(index))})"
        for index in skipped[:LISTED]
    ]
    return [
        f"skipped {len(skipped)} of {len(candidates)} models with too few rows "
        f"(n = {rows:g}): {_listed(models, len(skipped))}"
    ]
