"""The parameters that a curve's descent could not move, and what to tell the user about them."""

from typing import NamedTuple

import numpy as np

from robic._typing import Floats, Mask
from robic.models.curve.rows import CurveRows, Minimum

# A column is matched by others that leave less of its squared length. This is looser than the
# kernels' ALIASED_SHARE, so that what they find is found here too.
MATCHED_SHARE = 1e-9
PARTNER_SHARE = 1e-3  # of such a column's length; less is the error of the differences
NO_EFFECT = 1e-12  # a weighted mean square, of a column whose largest entry is 1
# A stalled descent is as good as a minimum if the tangent promises less: one standard error.
HARMLESS_STALL = 1.0


class Identification(NamedTuple):
    """Each is a mask of the parameters."""

    aliased: Mask  # left out of the tangent model
    undetermined: Mask  # those, and the ones that they trade off against


def _listed(rows: CurveRows, mask: Mask) -> str:
    return ", ".join(map(repr, np.array(rows.function.names)[mask].tolist()))


def _identify(design: Floats, roles: Floats) -> tuple[Identification, list[Mask]]:
    """Also gives each set of parameters that cannot be told apart."""
    lengths, groups = np.linalg.norm(design, axis=0), []
    kept, dead = roles == "free", lengths**2 < NO_EFFECT * len(design)
    design = design / np.where(dead, np.inf, lengths)
    for j in np.flatnonzero(~kept & ~dead):
        shares = np.linalg.lstsq(design[:, kept], design[:, j])[0]
        left = design[:, j] - design[:, kept] @ shares
        if left @ left > MATCHED_SHARE and roles[j] != "aliased":
            kept[j] = True
            continue
        groups.append(np.arange(len(kept)) == j)
        groups[-1][kept] = abs(shares) > PARTNER_SHARE
    return Identification(~kept, np.any([~kept, *groups], 0)), groups


def examine(rows: CurveRows, found: Minimum) -> tuple[Identification, list[str]]:
    """With the warnings about an admissible fit."""
    roles, none = np.array(found.roles), np.zeros(len(found.roles), bool)
    if set(found.roles) == {"free"}:
        return Identification(none, none), []
    design, residuals, _ = rows.tangent(found.theta)
    residuals = (residuals / found.theta[-1]).clip(-1e100, 1e100)
    roots = np.sqrt(rows.frequency * np.exp(-found.beta / 2 * residuals**2))
    design, residuals = design * roots[:, None], residuals * roots
    identification, groups = _identify(design / np.sqrt(rows.frequency.mean()), roles)

    warnings = [f"the data cannot tell apart the parameters {_listed(rows, g)}" for g in groups]
    if (dead := identification.aliased & ~np.any([none, *groups], 0)).any():
        warnings.append(f"the fitted curve does not depend on {_listed(rows, dead)} near this fit")
    warnings = [
        f"{text}: such values are arbitrary, and have no standard errors" for text in warnings
    ]
    movable = design[:, ~identification.aliased & (roles != "bounded")]
    promised = movable @ np.linalg.lstsq(movable, residuals)[0]
    if (pinned := roles == "pinned").any() and promised @ promised > HARMLESS_STALL:
        warnings.append(
            f"no step in {_listed(rows, pinned)} improves the fit, though the curve's slope says "
            "that one should: there the curve has a kink or ends, or the parameter runs to infinity"
        )
    return identification, warnings
