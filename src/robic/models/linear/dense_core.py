"""The default selection's guard against a fit that describes only the quiet rows.

Where sigma varies widely, IC_B prefers a large beta whose fit closes in on the rows with little
noise, and flags the others. If the user left the criterion to robic, such a winner keeps its model
and its values, but takes the fit of beta="auto". docs/defaults.md states the rule.
"""

import numpy as np

from robic._method import Start
from robic._typing import Floats, Indices, Mask
from robic.criteria import ICB
from robic.engine.choice import Choice
from robic.engine.chunks import choose
from robic.engine.model import Model
from robic.engine.plan import Task
from robic.engine.rules import AUTO_BETA
from robic.errors import CONVERGED

# The automatic fit's sigma over the winner's. Outliers that both fits reject leave it near 1, and
# a cloud that the automatic fit leans towards can raise it to nearly 2.
WIDER = 2.0
# Noise that unequal has long tails. A fit with fewer outliers is wide since it absorbed a group.
LEAST_OUTLIER_SHARE = 0.02
# IC_B per row, in units of the winner's sigma, by which the grid's first fit trails the winner.
# A fit that is twice as wide mostly trails by more, and few others pay for the check.
SCREEN_GAP = 0.02


def applies(choice: Choice) -> bool:
    """Of a guarded rule, where there is one sigma to estimate.

    A start that the user gave is followed as published. Its mild fits may hold the outliers, so
    they would be no yardstick.
    """
    method = choice.method
    has_one_scale = method.family.location_scale and method.known_scale is None
    is_default = isinstance(choice.rule.criterion, ICB) and method.start is Start.ROBUST
    return is_default and has_one_scale and choice.data.scale_x is None


def _suspects(choice: Choice) -> Indices:
    """The replicates whose winning model fits far worse at the mildest beta."""
    scores, cell = choice.scores, (np.arange(len(choice.winner)), choice.winner)
    unit = scores.per_model["dispersion"][cell] ** choice.method.divergence.unit_exponent(ICB.B)
    with np.errstate(invalid="ignore", over="ignore"):  # where every fit failed, or is exact
        gap = (scores.values[*cell, 0] - scores.best[cell]) * unit
    return np.flatnonzero(np.isfinite(gap) & (gap > SCREEN_GAP * scores.rows))


def _shows_core(automatic: Choice, winning_scale: Floats) -> Mask:
    """Where the automatic fit of the same model shows that the winner has closed in on a core."""
    decision = automatic.scores.per_model["decision"][:, 0]
    return (
        (automatic.status == CONVERGED)
        & (decision["holds_scale"] == 0)
        & (decision["has_variance_trend"] != 0)
        & (decision["outlier_share"] > LEAST_OUTLIER_SHARE)
        & (automatic.scores.per_model["dispersion"][:, 0] > WIDER * winning_scale)
    )


def _replace(choice: Choice, rows: Indices, winner: int, automatic: Choice) -> None:
    """The `rows` of the choice are the replicates of the automatic fits of their `winner`."""
    kept, own = choice.scores.per_model, automatic.scores.per_model
    if not (is_core := _shows_core(automatic, kept["dispersion"][rows, winner])).any():
        return
    if "beta" not in kept:
        assert choice.rule.criterion is not None
        kept["beta"] = np.take(choice.rule.criterion.betas, choice.scores.beta_index)
        kept["overruled_dispersion"] = np.full(kept["beta"].shape, np.nan)
    cell = rows[is_core], winner
    kept["overruled_dispersion"][cell] = kept["dispersion"][cell]
    kept["coef"][*cell, : own["coef"].shape[2]] = own["coef"][is_core, 0]
    kept["dispersion"][cell], kept["beta"][cell] = (
        own["dispersion"][is_core, 0],
        own["beta"][is_core, 0],
    )


def replace_cores(model: Model, choice: Choice, n_jobs: int) -> None:
    """In the choice's scores."""
    if not len(suspects := _suspects(choice)):
        return
    one_scale, winners = choice.method._replace(adapts_dispersion=False), choice.winner[suspects]
    for winner in np.unique(winners).tolist():
        rows = suspects[winners == winner]
        data, alone = choice.data.replicates(rows), choice.candidates.only(winner)
        task = Task(data, alone, (AUTO_BETA,), one_scale, choice.asked, n_jobs)
        for span, _, automatic in choose(model, task):
            _replace(choice, rows[span], winner, automatic)
