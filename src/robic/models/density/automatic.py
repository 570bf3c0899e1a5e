"""beta="auto" for a law: the mildest of a few fits that no stronger one beats.

docs/densities.md states the rule.
"""

from typing import NamedTuple

from robic._typing import Floats
from robic.errors import CONVERGED
from robic.families import FAMILIES
from robic.models.density.notes import is_misfit
from robic.models.density.search import LawSearch, Trial

# The log of E[w ** 2] / E[w] ** 2 for the robustness weights w under the law. It is 0.01 for a
# normal law at the mildest beta, and infinite where the estimate's variance is.
MOST_WEIGHT_SPREAD = 0.06
MILDER, MOST_MILDER_FITS = 1 / 3, 4
# In log-likelihood, on the rows that the stronger fit accepts.
CHANCE_GAIN = 1.5  # times beta and the number of parameters; on clean data the gain is negative
CLEAR_GAIN = 3.0  # times that
LEAST_GAIN = 0.004  # per row, so that large samples do not switch for trifles
CLEAR_GAIN_PER_ROW = 0.15  # more than a fit gains by giving up a mere tail
CLOSER, NOT_MUCH_FARTHER = 0.75, 1.5  # ratios of two misfits


class Assessed(NamedTuple):
    """A rough fit, and how well it describes the rows."""

    trial: Trial
    log_density: Floats  # these two are by row of the condensed sample
    accepted: Floats  # its weight, or 0 for an outlier
    misfit: float


def _assess(search: LawSearch, trial: Trial) -> Assessed:
    search.solver.place(trial.position, 1)
    return Assessed(trial, *search.solver.describe(search.sample.condensed))


def weight_spread(search: LawSearch, beta: float) -> float:
    """At the solver's present point."""
    return search.solver.log_integral(2 * beta) - 2 * search.solver.log_integral(beta)


def _beats(strong: Assessed, mild: Assessed) -> bool:
    """It is clearly likelier on the rows that it keeps, and they follow it more closely."""
    kept = strong.accepted > 0
    weights = strong.accepted[kept]
    gain = weights @ (strong.log_density[kept] - mild.log_density[kept])
    chance = CHANCE_GAIN * strong.trial.beta * strong.trial.position.shape[1]
    if not gain > max(chance, LEAST_GAIN * weights.sum()):
        return False
    # A wide law can follow a far cluster fairly well, so a clear gain needs no closer fit.
    is_clear = gain > max(CLEAR_GAIN * chance, CLEAR_GAIN_PER_ROW * weights.sum())
    return strong.misfit < (NOT_MUCH_FARTHER if is_clear else CLOSER) * mild.misfit


def _is_poor(fit: Assessed, failure: Trial) -> bool:
    is_evasive = failure.irregular and bool(fit.trial.held)  # it pushed the end out of sight
    return is_evasive or is_misfit(fit.misfit, fit.accepted.sum())


def _grid(search: LawSearch) -> list[float]:
    """In ascending order."""
    betas = sorted(FAMILIES["gaussian"].automatic_grid(False, search.method.divergence))
    return [*FAMILIES["poisson"].automatic_betas, betas[-1]] if search.sample.discrete else betas


def _fit_grid(search: LawSearch) -> tuple[list[Assessed], Trial]:
    """The rough fits that converge, from the strongest, and the last fit that was tried.

    A law with a pole or a very long tail needs a smaller beta than a normal one does, so the grid
    goes on downwards while the weights are uneven.
    """
    betas = _grid(search)
    least_of_grid = betas[0]
    for _ in range(MOST_MILDER_FITS):
        betas.insert(0, float(f"{MILDER * betas[0]:.2g}"))
    fits: list[Assessed] = []
    trial = None
    for beta in reversed(betas):
        if not fits and beta > betas[0] and search.has_strong_pole(beta):
            continue
        trial = search.rough_fit(beta, trial)
        if trial.status == CONVERGED:
            fits.append(_assess(search, trial))
        if beta > least_of_grid:
            continue
        if trial.status == CONVERGED:
            is_even = weight_spread(search, beta) < MOST_WEIGHT_SPREAD
            if is_even or any(_beats(strong, fits[-1]) for strong in fits[:-1]):
                break
        elif fits or beta < least_of_grid or trial.irregular:  # else one milder beta may succeed
            break
    assert trial is not None
    return fits, trial


def fit_automatically(search: LawSearch) -> Trial:
    fits, trial = _fit_grid(search)
    failure = None if trial.status == CONVERGED else trial
    while fits:
        mild = fits.pop()
        # A fit that wins only because a milder one failed must at least describe the data.
        if failure is not None and _is_poor(mild, failure):
            continue
        if not any(_beats(strong, mild) for strong in fits):
            if (trial := search.finish(mild.trial)).status == CONVERGED:
                return trial
            failure = failure or trial
    assert failure is not None
    return failure
