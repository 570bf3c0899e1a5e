"""The default selection's guard against a fit that describes only the quiet rows.

Where sigma varies widely, IC_B prefers a large beta whose fit closes in on the rows with little
noise, and flags the others. If the user left the criterion to robic, such a winner keeps its model
and its values, but takes the fit of beta="auto". docs/defaults.md states the rule.
"""

import numpy as np

from robic._core.choice import Choice, Deliver, Job, Replicates, choose_in_chunks
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Floats, Indices, Mask
from robic.criteria import ICB, Criterion
from robic.criteria.base import AUTO_BETA
from robic.errors import CONVERGED

# The automatic fit's sigma over the winner's. Outliers that both fits reject leave it near 1, and
# a cloud that the automatic fit leans towards can raise it to nearly 2.
WIDER = 2.0
# Noise that unequal has long tails. A fit with fewer outliers is wide since it absorbed a group.
LEAST_OUTLIER_SHARE = 0.02
# IC_B per row, in units of the winner's sigma, by which the grid's first fit trails the winner.
# A fit that is twice as wide mostly trails by more, and few others pay for the check.
SCREEN_GAP = 0.02


def applies(criterion: Criterion) -> bool:
    return isinstance(criterion, ICB) and criterion._is_guarded


def _suspects(choice: Choice) -> Indices:
    """The replicates whose winning model fits far worse at the mildest beta."""
    scores, cell = choice.scores, (np.arange(len(choice.winner)), choice.winner)
    unit = scores.dispersion[cell] ** choice.method.unit_exponent(ICB.B)
    with np.errstate(invalid="ignore", over="ignore"):  # where every fit failed, or is exact
        gap = (scores.values[*cell, 0] - scores.best[cell]) * unit
    return np.flatnonzero(np.isfinite(gap) & (gap > SCREEN_GAP * scores.data.rows))


def _shows_core(automatic: Choice, winning_scale: Floats) -> Mask:
    """Where the automatic fit of the same model shows that the winner has closed in on a core."""
    decision = automatic.decision
    return (
        (automatic.status == CONVERGED)
        & (decision["holds_scale"] == 0)
        & (decision["has_variance_trend"] != 0)
        & (decision["outlier_share"] > LEAST_OUTLIER_SHARE)
        & (automatic.scores.dispersion[:, 0] > WIDER * winning_scale)
    )


def _refit(choice: Choice, rows: Indices, model: int, data: Problem, n_jobs: int) -> None:
    """Checks the `rows` of the choice, on which `model` won. `data` holds just those replicates."""
    scores = choice.scores

    def replace_fits(which: Replicates, _: int, automatic: Choice) -> None:
        own = automatic.scores
        is_core = _shows_core(automatic, scores.dispersion[rows[which], model])
        if not is_core.any():
            return
        if scores.refit_beta is None:
            scores.refit_beta = np.full(scores.best.shape, np.nan)
            scores.best_dispersion = scores.dispersion.copy()
        cell = rows[which][is_core], model
        scores.coef[*cell, : own.coef.shape[2]] = own.coef[is_core, 0]
        scores.dispersion[cell] = own.dispersion[is_core, 0]
        scores.refit_beta[cell] = automatic.beta[is_core]

    one_scale = choice.method._replace(adapts_dispersion=False)
    winner, everyone = choice.candidates.only(model), slice(0, len(rows))
    choose_in_chunks(data, everyone, winner, Job((AUTO_BETA,), one_scale, replace_fits, n_jobs))


def guarded(deliver: Deliver, data: Problem, method: Method, n_jobs: int) -> Deliver:
    """`deliver`, after the guard has seen each choice, where there is one sigma to estimate.

    A start that the user gave is followed as published. Its mild fits may hold the outliers, so
    they would be no yardstick.
    """
    has_one_scale = method.family.location_scale and not method.known_scale and data.scale_x is None
    if not (has_one_scale and method.start == "robust"):
        return deliver

    def check_and_deliver(which: Replicates, number: int, choice: Choice) -> None:
        if applies(choice.criterion) and len(suspects := _suspects(choice)):
            replicates, winners = np.arange(len(data.y))[which], choice.winner[suspects]
            for model in np.unique(winners).tolist():
                rows = suspects[winners == model]
                _refit(choice, rows, model, data.replicates(replicates[rows]), n_jobs)
        deliver(which, number, choice)

    return check_and_deliver
