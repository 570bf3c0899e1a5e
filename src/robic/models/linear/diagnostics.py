"""The warnings of a fit or selection on one data set."""

from collections.abc import Iterator

import numpy as np

from robic._typing import Codes
from robic.data.candidates import Candidates
from robic.data.cells import in_pure_cell
from robic.data.data import Data
from robic.engine.choice import Choice
from robic.engine.rules import FixedBeta
from robic.errors import CAPTURED, COLLAPSED, EXACT_FIT, INVALID, SEPARATED
from robic.models.linear.adequacy import tied_response
from robic.models.linear.estimate import Estimate
from robic.models.linear.predictor import LinearPredictor
from robic.models.linear.variance import VarianceModel
from robic.results.tables import model_text
from robic.results.text import LISTED, listed

UNCHECKABLE = 2  # among so few rows there is no majority to expose an outlier
NAMED_LEVELS = 20  # of one factor, in a warning
# Of a fit at a given beta, by the status that its review gives it.
DOUBTS = {
    CAPTURED: "at this beta the fit follows a cloud of remote rows that a more robust fit rejects",
    COLLAPSED: "this fit describes a minority of the rows, which vary more than its family allows",
    SEPARATED: "at this beta the fit sets rows aside until the others are all but separated",
}


def _rare_levels(linear: LinearPredictor, data: Data, off_centre: list[int]) -> list[str]:
    """The levels of a factor that have very few rows, and other columns that vary in very few."""
    schema, weights = data.schema, data.frequencies()
    x, used = data.x[0], set(linear.candidates.predictors(linear.columns))
    most, rare = min(UNCHECKABLE, weights.sum() / 3), []
    for term in schema.formula_terms or ():
        values = (data.row_info.categories or {}).get(str(term.label))
        if values is not None and set(term.columns) <= used:
            totals = np.bincount(values.codes, weights, len(values.categories))
            if (is_rare := (totals > 0) & (totals <= most)).any():
                rare.append(_levels_text(values.categories[is_rare].tolist(), term.label))
            used -= set(term.columns)
    for column in sorted(used):
        if off_centre[column] <= UNCHECKABLE:
            varies = x[:, column] != linear.scaling[0, 0, column]
            if 0 < weights[varies].sum() <= most:
                basis = data.basis_terms().get(column)
                rare.append(repr(schema.name(column) if basis is None else basis.label))
    return list(dict.fromkeys(rare))


def _levels_text(levels: list[object], term: object) -> str:
    names = listed([repr(level) for level in levels], NAMED_LEVELS, ", ")
    return f"level{'s' * (len(levels) > 1)} {names} of {term!r}"


def _levels_at_limit(estimate: Estimate) -> Iterator[str]:
    """Each term's, unless a simpler term's already hold their rows."""
    data, linear = estimate.data, estimate.linear
    assert data.cells is not None and data.row_info.factors is not None
    live, used = data.frequencies() > 0, set(linear.candidates.predictors(linear.columns))
    unnamed = estimate.at_limit & live
    for term, cells in zip(data.factor_terms(), data.cells[0].T.astype(np.intp), strict=True):
        if not any(used.issuperset(columns) for _, columns in term.codings):
            continue
        is_whole = in_pure_cell(cells, live, estimate.at_limit)
        for outcome, at_end in (("no events", data.y[0] == 0), ("only successes", data.y[0] > 0)):
            (rows,) = np.nonzero(is_whole & in_pure_cell(cells, unnamed, at_end))
            if len(rows):
                firsts = rows[np.unique(cells[rows], return_index=True)[1]]
                names = sorted(term.factors, key=str(term.label).index)
                keys = [data.row_info.factors[name][firsts].tolist() for name in names]
                levels = keys[0] if len(keys) == 1 else list(zip(*keys, strict=True))
                yield f"{outcome} in {_levels_text(levels, term.label)}"
                unnamed[rows] = False


def _about_limits(estimate: Estimate) -> str:
    message = (
        f"there are {'; and '.join(_levels_at_limit(estimate))}: those rows are fitted by their "
        "limit, which makes some coefficients infinite, or NaN where it leaves them open"
    )
    if estimate.data.schema.intercept and not np.isfinite(estimate.linear.coefficients()[0, 0]):
        message += "; for finite contrasts name another reference: C(factor, Treatment('level'))"
    return message


def warnings_about(estimate: Estimate, status: int, choice: Choice) -> list[str]:
    """Warnings about the chosen fit, and about models that it could not be compared with."""
    linear, data, scores = estimate.linear, estimate.data, choice.scores
    found = []
    if len(choice.candidates.columns) > 1:
        found += _skipped(choice.candidates, scores.status[0, :, 0], estimate.total_weight)
        found += _separated_rivals(choice)
    own = scores.per_model
    if isinstance(choice.rule, FixedBeta) and (doubt := DOUBTS.get(own["doubt"].item())):
        found.append(f"{doubt}; that is the published estimate, so try beta='auto' too")
    if linear.directions is not None:
        found.append(_about_limits(estimate))
    if scores.rank.item(choice.winner.item()) < len(linear.columns):
        is_aliased = np.isnan(linear.coef[0]) & (linear.limits is None or linear.limits[0] == 0)
        if names := ", ".join(map(repr, linear.candidates.names(linear.columns[is_aliased]))):
            found.append(
                f"aliased with earlier columns, and so left out (coefficient NaN): {names}"
            )
    (off_centre,) = scores.per_replicate["rows_off_centre"].tolist()
    suspect = data.row_info.categories or (off_centre and min(off_centre) <= UNCHECKABLE)
    is_robust = estimate.beta or choice.rule.is_guarded
    if is_robust and suspect and (rare := _rare_levels(linear, data, off_centre)):
        found.append(
            f"at most {UNCHECKABLE} rows determine a coefficient of {', '.join(rare)}, "
            "so an outlier among them cannot be told from the truth"
        )
    if estimate.variance is not None and data.scale_x is not None:
        found += _about_variance(estimate.variance, data)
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


def _about_variance(variance: VarianceModel, data: Data) -> list[str]:
    assert data.scale_x is not None
    weights, aliased, rare = data.frequencies(), [], []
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
        for index in skipped[: LISTED + 1]
    ]
    return [
        f"skipped {len(skipped)} of {len(candidates)} models with too few rows "
        f"(n = {rows:g}): {listed(models)}"
    ]
