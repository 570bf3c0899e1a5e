"""Levels of a factor that have no events, or nothing else.

The loss falls as the mean of such a level nears its limit, where its rows cost nothing. So a model
that holds the factor is fitted to the other rows, and some of its coefficients are infinite. A
direction says how they get there: its product with (1, x) has the sign of that row's limit of eta,
and is 0 for a row that keeps a finite one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robic._backend import kernels
from robic._typing import Columns, Floats, Indices, Mask
from robic.data.candidates import Candidates
from robic.data.cells import SupportEnds, ends_of, in_pure_cell, with_pure_cells
from robic.data.data import Data
from robic.engine.plan import Plan
from robic.families import Divergence, Family
from robic.models.linear.predictor import NEGLIGIBLE_SHARE, LinearPredictor, limit_signs, signs_of

NULL_EIGENVALUE = 1e-12  # of the largest one of X'X: rounding alone could leave this much


class Separation(NamedTuple):
    """Of one model on each of R data sets."""

    directions: Floats  # (R, 2 rounds, 1 + predictors), padded with 0: see `signs_of`
    infinite_parameters: Indices  # (R,): the rank that the other rows lack


def _direction(design: Floats, cells: Indices, live: Mask, at_end: Mask) -> Floats:
    """It is positive in the pure cells whose indicators the design can express, and else 0."""
    design, found = design[live], np.zeros(design.shape[1])
    for own in cells.T:
        pure = np.unique(own[in_pure_cell(own, live, at_end)])
        if len(pure):
            indicators = (own[live, None] == pure).astype(float)
            solutions = np.linalg.lstsq(design, indicators)[0]
            is_exact = np.abs(design @ solutions - indicators).max(0) < NEGLIGIBLE_SHARE
            found += solutions @ is_exact
    return found


def _separate(data: Data, replicate: int, rows: SupportEnds, held: Indices) -> tuple[Floats, int]:
    """The directions of one data set, and the rank lost. `held` is the model's factors' columns."""
    assert data.cells is not None
    x, cells = data.x[replicate % len(data.x)], data.cells[replicate % len(data.cells)]
    live, *ends = (each[replicate] for each in rows)
    # Rows that agree in every factor agree in these columns, so one stands for them all.
    _, firsts, alike = np.unique(cells[live], return_index=True, return_inverse=True, axis=0)
    ends = [np.bincount(alike.ravel(), ~at_end[live]) == 0 for at_end in ends]
    firsts, places = np.flatnonzero(live)[firsts], np.append(0, held + 1)
    design = np.column_stack([np.full(len(firsts), data.schema.intercept), x[firsts][:, held]])
    cells, live = cells[firsts].astype(np.intp), np.ones(len(firsts), bool)
    directions: list[Floats] = []
    while True:  # without one level's rows, another level may be left pure
        down, up = (_direction(design, cells, live, at_end) for at_end in ends)
        if not (down.any() or up.any()):
            break
        for found in (-down, up):
            directions.append(np.zeros(data.schema.width + 1))
            directions[-1][places] = found
            live &= np.abs(design @ found) < NEGLIGIBLE_SHARE
    if not (directions and live.any()):  # with no row left to fit, the fit fails as separated
        return np.empty((0, data.schema.width + 1)), 0
    lost = np.linalg.matrix_rank(design) - np.linalg.matrix_rank(design[live])
    return np.array(directions), int(lost)


def _held_factors(data: Data, models: Columns) -> Mask:
    """(models, predictors): the columns of each that are made of factors alone."""
    is_factor = np.zeros(data.schema.width, bool)
    for term in data.factor_terms():
        for _, columns in term.codings:
            is_factor[list(columns)] = True
    held = np.zeros((len(models), data.schema.width + 2), bool)  # the padding lands in the last
    np.put_along_axis(held, np.where(models < 0, -1, models + (not data.schema.intercept)), True, 1)
    return held[:, 1:-1] & is_factor


def find(data: Data, family: Family, candidates: Candidates, models: Columns) -> Separation | None:
    """`models` has the design columns for each replicate, or one row for all. None for nothing."""
    if data.cells is None or candidates.polynomial:
        return None
    if not len(suspects := with_pure_cells(data, family)):
        return None
    rows, held, count = ends_of(data, family), _held_factors(data, models), len(data.y)
    is_shared, known, found = len(data.x) == len(data.cells) == 1, {}, {}
    for replicate in suspects.tolist():
        own = held[replicate % len(held)]
        # A bootstrap's replicates differ only in the sizes of their weights.
        pattern = (each.tobytes() for each in (own, *(part[replicate] for part in rows)))
        key = tuple(pattern) if is_shared else replicate
        if own.any() and key not in known:
            known[key] = _separate(data, replicate, rows, np.flatnonzero(own))
        if own.any() and len(known[key][0]):
            found[replicate] = known[key]
    if not found:
        return None
    most = max(len(directions) for directions, _ in found.values())
    result = Separation(np.zeros((count, most, data.schema.width + 1)), np.zeros(count, np.intp))
    for replicate, (directions, lost) in found.items():
        result.directions[replicate, : len(directions)] = directions
        result.infinite_parameters[replicate] = lost
    return result


def _is_estimable(design: Floats) -> Mask:
    """Of each column: whether no other coefficient can make up for its own."""
    sizes = np.abs(design).max(0)
    unit = design / np.where(sizes > 0, sizes, 1)
    values, vectors = np.linalg.eigh(unit.T @ unit)
    return (vectors[:, values <= NULL_EIGENVALUE * values[-1]] ** 2).sum(1) < NEGLIGIBLE_SHARE


def coefficient_limits(data: Data, models: Columns, found: Separation, columns: Columns) -> Floats:
    """(R, columns): each that is infinite, NaN for one that the other rows leave open, and else 0.

    An empty reference level has no slope, for one, so no level's can be compared with it.
    """
    signs, shift = signs_of(found.directions), not data.schema.intercept
    limits = np.where(np.abs(signs) == 1, np.copysign(np.inf, signs), signs)
    if any(len(term.factors) > 1 for term in data.schema.formula_terms or ()):
        live = np.broadcast_to(True if data.weights is None else data.weights > 0, data.shape)
        remain = live & (limit_signs(found.directions, data.x) == 0)
        for replicate in np.flatnonzero((live != remain).any(1)).tolist():
            own = models[replicate % len(models)]
            own, x = own[own >= 0] + shift, data.x[replicate % len(data.x)]
            design = np.column_stack([np.ones(len(x)), x])[:, own]
            lost = _is_estimable(design[live[replicate]]) > _is_estimable(design[remain[replicate]])
            limits[replicate, own[lost & (signs[replicate, own] == 0)]] = np.nan
    return limits[:, columns + shift]


def with_limits(
    linear: LinearPredictor, data: Data, family: Family, models: Columns
) -> LinearPredictor:
    """A predictor that was fitted to `data`. `models` is as for `find`."""
    if (found := find(data, family, linear.candidates, models)) is None:
        return linear
    limits = coefficient_limits(data, models, found, linear.columns)
    return replace(linear, directions=found.directions, limits=limits)


def alike_models(data: Data, table: Columns) -> list[Indices]:
    """The table's rows, in groups that separate the same rows of the data."""
    group = np.unique(_held_factors(data, table), return_inverse=True, axis=0)[1].ravel()
    return np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])


def without_limit_rows(data: Data, directions: Floats) -> Data:
    """They get no weight."""
    is_finite = limit_signs(directions, data.x) == 0
    weights = is_finite * (1.0 if data.weights is None else data.weights)
    return data._replace(weights=weights, cells=None)


def limit_loss(divergence: Divergence, power: float, log_unit: Floats, rows: Floats) -> Floats:
    """(R,): of so many rows at their limit. It is 0 in the user's units, but not in others."""
    return kernels.to_user_units(np.zeros(len(rows)), divergence, power, -log_unit, rows / 2)


@np.errstate(all="ignore")  # a failed fit holds anything
def restore_rows(
    fits: kernels.FitArrays, whole: kernels.FitArrays, table: Columns, found: Separation,
    plan: Plan, intercept: int,
) -> None:  # fmt: skip
    """Puts fits to the other rows in the coordinates and units of a fit to the `whole` data."""
    _restore_coordinates(fits, whole, table[:, intercept:] - intercept, intercept)
    if fits.statistics is not None:
        _restore_units(fits, whole, plan)
        charge = found.infinite_parameters[:, None, None, None]  # as AIC counts them
        fits.statistics["expected_trace"] += charge * fits.statistics["coefficient_trace"]
    fits.rank[...] += found.infinite_parameters[:, None]
    fits.scaling[...], fits.rows_off_centre[...] = whole.scaling, whole.rows_off_centre
    fits.summary[...] = whole.summary


def _restore_coordinates(
    fits: kernels.FitArrays, whole: kernels.FitArrays, predictors: Columns, intercept: int
) -> None:
    centres, spreads = np.moveaxis(whole.scaling[..., :-1], 1, 0)
    own_centres, own_spreads = np.moveaxis(fits.scaling[..., :-1], 1, 0)
    slopes = fits.coef[..., intercept:]

    def by_column(values: Floats) -> Floats:
        return np.where(predictors < 0, 0, values[:, predictors.clip(0)])[:, :, None]

    if intercept:
        shifts = by_column((centres - own_centres) / own_spreads)
        fits.coef[..., 0] += np.nansum(slopes * shifts, -1)
    slopes *= by_column(spreads / own_spreads)


def _restore_units(fits: kernels.FitArrays, whole: kernels.FitArrays, plan: Plan) -> None:
    divergence = plan.method.divergence
    unit, rows = whole.summary["log_unit"], fits.summary["total_weight"]
    change, limit_rows = fits.summary["log_unit"] - unit, whole.summary["total_weight"] - rows
    slots = [(beta, grid.requests) for grid in plan.grids for beta in grid.betas]
    for slot, (beta, requests) in enumerate(slots):
        for place, request in enumerate(requests):
            power = beta if request.power is None else request.power
            own = fits.statistics[:, :, slot, place]
            for name in ("empirical_trace", "expected_trace", "coefficient_trace"):
                own[name] = kernels.to_user_units(own[name], divergence, power, change, 0 * rows)
            own["loss"] = kernels.to_user_units(own["loss"], divergence, power, change, rows / 2)
            own["loss"] += limit_loss(divergence, power, unit, limit_rows)[:, None]
