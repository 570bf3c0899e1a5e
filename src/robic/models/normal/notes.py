"""What a covariance's summary says in words."""

from collections.abc import Sequence

import numpy as np

from robic._typing import Floats, Mask
from robic.models.normal.plane import Plane

LISTED_COLUMNS = 8  # in one note; more would bury the rest of it
LONG_TAIL_SHARE = 0.05  # of the fitted rows; normal data has 0.3% flagged
GROUP_SHARE = 0.25  # of all the rows; so many are seldom errors
NEAR_COLLINEAR = 1e-5  # of a column's spread: what six printed digits or single precision leave


def _listed(items: Sequence[str], separator: str = ", ") -> str:
    more = len(items) - LISTED_COLUMNS
    return separator.join(items[:LISTED_COLUMNS]) + f" (and {more} more)" * (more > 0)


def _relation(plane: Plane, column: int, names: Sequence[str]) -> str:
    slopes = plane.basis[column]
    terms = [f"{slopes[k]:.6g} {names[plane.free[k]]}" for k in np.flatnonzero(slopes)]
    constant = plane.origin[column] - slopes @ plane.origin[plane.free]
    if abs(constant) > plane.tolerance[column] or not terms:
        terms.append(f"{constant if abs(constant) > plane.tolerance[column] else 0:.6g}")
    return f"{names[column]} = {_listed(terms, ' + ')}".replace("+ -", "- ")


def plane_notes(plane: Plane, names: Sequence[str], off: Mask, weights: Floats) -> list[str]:
    """`off` marks the rows off the plane."""
    dependent = np.setdiff1d(np.arange(len(names)), plane.free).tolist()
    constant = [j for j in dependent if not plane.basis[j].any()]
    collinear = [j for j in dependent if plane.basis[j].any()]
    notes = [f"the covariance is singular, of rank {len(plane.free)}"]
    if stray := weights @ off:
        share = f"{weights.sum() - stray:g} of {weights.sum():g}"
        relations = _listed([_relation(plane, j, names) for j in dependent])
        return [
            *notes,
            f"most rows ({share}) lie on a plane, and the others are outliers: {relations}",
        ]
    for columns, kind in (constant, "constant"), (collinear, "collinear"):
        if columns:
            notes.append(
                f"{kind} columns: {_listed([_relation(plane, j, names) for j in columns])}"
            )
    return notes


def column_notes(
    names: Sequence[str], discrete: Sequence[bool], covariance: Floats, whitening: Floats
) -> list[str]:
    notes = []
    if tied := [name for name, is_tied in zip(names, discrete, strict=True) if is_tied]:
        notes.append(
            f"many rows are tied in {_listed(tied)}, so the data is not normal, and the share of "
            "false flags is uncertain"
        )
    with np.errstate(over="ignore"):
        inflation = np.sqrt(covariance.diagonal()) * whitening.diagonal()
    if near := [names[j] for j in np.flatnonzero(inflation * NEAR_COLLINEAR > 1).tolist()]:
        notes.append(f"nearly collinear with earlier columns: {_listed(near)}")
    return notes


def row_notes(set_aside: float, tail_share: float, flagged_share: float) -> list[str]:
    """`tail_share` of the fitted rows are flagged, but within twice the cut-off."""
    notes = []
    if set_aside:
        notes.append(
            f"{set_aside:g} {'row lies' if set_aside == 1 else 'rows lie'} apart from the rest, "
            "so beta='auto' fitted the rest alone"
        )
    if tail_share > LONG_TAIL_SHARE:
        notes.append(
            f"{tail_share:.0%} of the fitted rows lie only a little beyond the cut-off; the data "
            "may be skewed or long-tailed, and a transformation such as logarithms may suit it"
        )
    if flagged_share > GROUP_SHARE:
        notes.append(
            f"{flagged_share:.0%} of the rows are flagged, so the estimate describes only the "
            "majority; if the table holds groups, fit each alone, or use beta=0 for the whole"
        )
    return notes
