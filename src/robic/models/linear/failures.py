"""Why a fit or a selection on one data set has no result, and what to do about it."""

import numpy as np

from robic._method import Method
from robic.data.candidates import Candidates
from robic.data.data import Data
from robic.engine.choice import Choice
from robic.engine.rules import AutoBeta, BetaRule
from robic.errors import COLLAPSED, CONVERGED, INVALID, SEPARATED, STATUSES, FitError
from robic.families.counts import Counts
from robic.models.linear import separation
from robic.models.linear.adequacy import TIED_SHARE, tied_response
from robic.models.linear.predictor import limit_signs
from robic.results.text import either, listed, milder_betas


def _why_invalid(data: Data, rows: float, p: int) -> str:
    live = np.count_nonzero(data.frequencies())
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
    are_counts = data.weights is not None and data.weight_kind == "frequency"
    hint = "; weights are frequencies, so n is their total" * are_counts
    return f"too few rows: n = {rows:g} for p = {p} coefficients, and n must exceed p{hint}"


def _dispersion_hint(data: Data) -> str:
    if data.scale_x is None or not data.scale_x.shape[2]:
        return ""
    return (
        "; a dispersion model collapses where the mean can pass through the few rows that have a "
        "scale of their own"
    )


def _why_collapsed(method: Method, rule: BetaRule, data: Data, rows: float, p: int) -> str:
    family, weights = method.family, np.sort(data.frequencies())
    milder, sizes = milder_betas(isinstance(rule, AutoBeta)), f"(n = {rows:g}, p = {p})"
    if data.weights is not None and weights[-p:].sum() > rows / 2:
        return (
            f"the fit collapsed: the {p} heaviest rows hold most of the weight; even the weights "
            "out, or use beta=0"
        )
    if method.known_scale:
        return (
            f"the fit collapsed: most rows lie beyond 3 times scale={method.known_scale:g}; "
            "try a larger scale, or let it be estimated"
        )
    if (wide := family.wide()) is not None and not data.is_binary(family):
        if not (method.adapts_dispersion and rule.is_guarded):
            automatic = ["beta='auto'"] * (not rule.is_guarded)
            automatic += ["dispersion='auto'"] * (not method.adapts_dispersion)
            return (
                "the fit collapsed onto a minority of the rows: they vary more than family="
                f"{family.name!r} allows; use {' with '.join(automatic)} or family={wide.name!r}"
            )
        if p <= data.schema.width:
            return (
                f"the fit collapsed onto a minority of the rows {sizes}; if strong predictors are "
                f"left out, allow more columns or use {either(f'family={wide.name!r}', *milder)}"
            )
    if family.has_dispersion and not isinstance(family, Counts):
        value, count = tied_response(data.y[0], data.frequencies())
        fixed = "a known scale" if family.location_scale else "family='exponential'"
        if count > max(TIED_SHARE * rows, p, weights[-1]):
            return (
                f"the fit collapsed onto tied responses: {count:g} of {rows:g} are {value:g}; "
                f"use {either(*milder, fixed)}"
            )
        if not family.location_scale:
            return (
                f"the fit collapsed, with alpha near 0 or onto a minority of the rows {sizes}; "
                f"try {either(*milder, 'fewer columns', fixed)} if the responses have no noise"
            )
    return (
        f"the fit collapsed onto a minority of the rows {sizes}; "
        f"try {either(*milder, 'fewer columns')}{_dispersion_hint(data)}"
    )


def _why(code: int, method: Method, rule: BetaRule, data: Data, rows: float, p: int) -> str:
    """The cause of a status, and a remedy. `p` is the size of the smallest candidate."""
    if code == INVALID:
        return _why_invalid(data, rows, p) + data.describe_dropped_rows("; ")
    if code == COLLAPSED:
        return _why_collapsed(method, rule, data, rows, p)
    if code == SEPARATED:
        message = (
            "the data is separated: some coefficients run to infinity, as when a predictor splits "
            "the classes or a group has only zero counts; drop or merge that predictor"
        )
        if data.design.encoding is None:
            message += ", or use a formula, which fits a level with no events by its limit"
        if getattr(rule, "betas", None) == (0.0,) or not (
            milder := milder_betas(isinstance(rule, AutoBeta))
        ):
            return message
        return f"{message}, or try {either(*milder)} if a few rows are all that prevent it"
    if code == CONVERGED:
        return "the criterion overflows, or has no finite value, at every fit; try ICB()"
    return (
        "the fit did not converge; try another beta or start, and look for extreme values in X"
        + _dispersion_hint(data)
    )


def _separating(data: Data, candidates: Candidates, method: Method) -> list[str]:
    """The levels and columns that separate the data on their own."""
    y, live = data.y[0], data.frequencies() > 0
    most = np.inf if not method.family.has_trials else 1 if data.trials is None else data.trials[0]
    above, below = (y > 0) & live, (y < most) & live  # the rows off each end of the support
    if not (above.any() and below.any()):
        return [f"the response {data.design.response!r} does not vary"]
    if limits := separation.find(data, method.family, candidates, candidates.columns[-1:]):
        others = limit_signs(limits.directions, data.x)[0] == 0  # those levels are no cause
        above, below = above & others, below & others
    found = []
    for name, values in (data.row_info.categories or {}).items():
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


def explain_failure(choice: Choice) -> FitError:
    """For a choice in which no fit is admissible."""
    candidates, method, status = choice.candidates, choice.method, choice.scores.status
    data = choice.data
    code, p = int(status.min()), int((candidates.columns >= 0).sum(1).min())
    causes = _separating(data, candidates, method) if code == SEPARATED else []
    if code == INVALID:
        levels = {
            name: len(values.categories)
            for name, values in (data.row_info.categories or {}).items()
        }
        causes = [f"{name!r} has {count} levels" for name, count in levels.items()]
    message = _why(code, method, choice.rule, data, choice.scores.rows.item(), p)
    if causes:
        message += ". Here " + listed(causes)
    return FitError(message, STATUSES[code])
