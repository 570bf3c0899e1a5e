"""One law on one sample: descents from rival starts, and why they fail."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from robic._backend import kernels
from robic._method import GivenStart, Method, Start
from robic._typing import Floats
from robic.errors import COLLAPSED, CONVERGED, INVALID, NOT_CONVERGED
from robic.families import Divergence
from robic.models.density.law import DensityLaw, read_guess
from robic.models.density.sample import SortedSample
from robic.models.density.starts import Starts

# Of the last step, in the parameters' widths. Newton's method leaves the square of it.
ROUGH, PRECISE = 0.02, 1e-5
BUDGET, RIVAL_BUDGET = 160, 40  # evaluations in one descent, which usually takes about 4
DETOURS = 12  # descents or halvings of beta, on the way to a point with a finite M
MILD_BETA = 0.02  # nearly the likelihood, but it can set a row aside
JUDGING_POWER = 1.0  # a rival minimum must be no worse by this loss too, so outliers cannot buy it
SAME_LOSS = 1e-3  # per row, between rough fits
CONDENSING_ERROR = 1e-7  # in the loss per row


class Trial(NamedTuple):
    """The end of one descent."""

    status: int
    position: Floats  # (3, parameters): coordinates, the steps of differences, and widths
    loss: float
    held: tuple[int, ...]  # parameters that ran to a limit of the law
    kinked: bool  # the log-density has no second derivative
    beta: float
    on_all_rows: bool = False  # the condensed sample was not accurate enough
    reason: str = ""  # for a failure
    irregular: bool = False  # the failure lies in the law, so that no other start can mend it


def open_solver(
    law: DensityLaw, sample: SortedSample, divergence: Divergence, log_unit: float
) -> "kernels.LawSolver":
    return kernels.LawSolver(law, law.layout, divergence, log_unit, sample.core.quartiles)


class LawSearch:
    """The solver stays at its last evaluation, which the checks after a descent rely on."""

    def __init__(
        self,
        law: DensityLaw,
        guess: Floats | None,
        sample: SortedSample,
        method: Method,
        log_unit: float,
    ) -> None:
        self.law, self.guess, self.sample, self.method = law, guess, sample, method
        self.log_unit = log_unit
        self.solver = open_solver(law, sample, method.divergence, log_unit)
        # One level of differences gives no sign that its steps are too long.
        self._rough_levels = 2 if law.layout.may_move_end or len(law.layout.names) > 2 else 1
        self._starts: dict[bool, Starts] = {}

    def on(self, sample: SortedSample) -> "LawSearch":
        return LawSearch(self.law, self.guess, sample, self.method, self.log_unit)

    def parameters(self, trial: Trial) -> Floats:
        return self.solver.parameters(trial.position[:1])[0, 0]

    def rows_of(self, trial: Trial) -> "kernels.LawRows":
        return self.sample.rows if trial.on_all_rows else self.sample.condensed

    def _descend(self, start: Floats, beta: float, budget: int) -> Trial:
        rows, levels = self.sample.condensed, self._rough_levels
        return Trial(*self.solver.descend(rows, rows, start, beta, ROUGH, levels, budget), beta)

    def likeliest(self, rows: "kernels.LawRows", start: Floats) -> Trial:
        """A rough fit to other rows."""
        found = self.solver.descend(rows, rows, start, 0.0, ROUGH, self._rough_levels, RIVAL_BUDGET)
        return Trial(*found, 0.0)

    def _sharpen(self, trial: Trial) -> Trial:
        found = self.solver.descend(
            self.rows_of(trial), self.sample.condensed, trial.position, trial.beta, PRECISE, 2,
            BUDGET, trial.held,
        )  # fmt: skip
        return Trial(*found, trial.beta, trial.on_all_rows)

    def _approach(self, start: Floats, beta: float, budget: int) -> Trial:
        """Where the start has no finite M, fits at smaller powers lead to a point that has."""
        reached, power = 0.0, beta
        for _ in range(DETOURS):
            trial = self._descend(start, power, budget)
            if trial.status != INVALID and power < beta:
                start, reached, power = trial.position, power, beta
            elif trial.status == INVALID and self._lacks_integral(power):
                power = (reached + power) / 2
            else:
                break
        return trial if trial.beta == beta else trial._replace(status=INVALID, beta=beta)

    def _lacks_integral(self, power: float) -> bool:
        return self.solver.log_integral(power) == np.inf and self.solver.log_integral(0) < np.inf

    def _starts_for(self, beta: float) -> Starts:
        if (robust := beta > 0) not in self._starts:
            self._starts[robust] = Starts(self.law, self.guess, self.solver, self.sample, robust)
        return self._starts[robust]

    def _replaces(self, rival: Trial, best: Trial) -> bool:
        """Whether the rival is the better fit. A tie goes to it, since the user's own guess is
        tried last, and tells which of a mixture's parts comes first."""
        if rival.irregular != best.irregular:
            # A regular fit must be the better one, and not one whose end was pushed out of sight.
            other, irregular = (best, rival) if rival.irregular else (rival, best)
            stands = other.status == CONVERGED and not other.held and other.loss < irregular.loss
            return stands == best.irregular
        if rival.status != CONVERGED or best.status != CONVERGED:
            return rival.status < best.status
        slack = SAME_LOSS * self.sample.total_weight
        apart = np.abs(rival.position[0] - best.position[0]) > ROUGH * best.position[2]
        if not apart.any() or rival.loss > best.loss + slack * (self.guess is not None):
            return False
        if self.method.start is Start.LOWEST:
            return rival.loss < best.loss
        if not 0 < best.beta < JUDGING_POWER:
            return True
        losses = []
        for trial in (rival, best):
            self.solver.place(trial.position, 1)
            losses.append(self.solver.loss(self.sample.condensed, JUDGING_POWER))
        return bool(losses[0] <= losses[1] + slack)

    def _best_from(self, starts: Iterable[Floats], beta: float, best: Trial | None = None) -> Trial:
        for start in starts:
            budget = RIVAL_BUDGET if best is not None and best.status == CONVERGED else BUDGET
            trial = self._checked(self._approach(start, beta, budget))
            best = trial if best is None or self._replaces(trial, best) else best
        assert best is not None
        return best

    def _fit_from_every_start(self, beta: float) -> Trial:
        starts = self._starts_for(beta)
        positions = [*starts.rivals, *starts.reserves]
        if beta > 0 and (likeliest := self._fit_from_every_start(0.0)).status == CONVERGED:
            positions.append(likeliest.position)
        best = None
        for position in positions:
            trial = self.finish(self._checked(self._approach(position, beta, BUDGET)))
            best = trial if best is None or self._replaces(trial, best) else best
        assert best is not None
        return best

    def rough_fit(self, beta: float, neighbour: Trial | None = None) -> Trial:
        """From the fit at a nearby beta, if there is a sound one, and else from the starts."""
        if self.method.start is Start.LOWEST:
            return self._fit_from_every_start(beta)
        layout, best = self.law.layout, None
        has_one_minimum = layout.shapes < 2 or len(layout.names) < 3  # as a rule
        if neighbour is not None and neighbour.status == CONVERGED and not neighbour.held:
            best = self._best_from([neighbour.position], beta)
            if best.status == CONVERGED and has_one_minimum:
                return best
        if isinstance(self.method.start, GivenStart):
            start = self.solver.position(read_guess(self.method.start.theta, layout))
            return self._best_from([start], beta, best)
        if self.method.start is Start.MLE and beta > 0:
            return self._best_from([self.rough_fit(0.0).position], beta, best)
        starts, is_sound = self._starts_for(beta), best is not None and best.status == CONVERGED
        best = self._best_from(starts.rivals[: 1 if is_sound else None], beta, best)
        if best.status == CONVERGED or best.irregular:
            return best
        for start in starts.reserves:
            if (best := self._best_from([start], beta, best)).status == CONVERGED:
                break
        return best

    def finish(self, trial: Trial) -> Trial:
        """To full precision, and on all of the rows if the condensed ones do not match them."""
        if trial.status != CONVERGED:
            return trial
        trial = self._sharpen(trial)
        if trial.status == CONVERGED and self.sample.is_condensed:
            self.solver.place(trial.position)
            few, every = (
                self.solver.loss(rows, trial.beta)
                for rows in (self.sample.condensed, self.sample.rows)
            )
            if not abs(few - every) < CONDENSING_ERROR * self.sample.total_weight:
                trial = self._sharpen(trial._replace(on_all_rows=True))
        return self._checked(trial)

    def _checked(self, trial: Trial) -> Trial:
        """Right after its descent. Refuses a fit that is not regular, and explains a failure."""
        names, name = self.law.layout.names, self.law.name
        if trial.status == INVALID:
            return trial._replace(reason=self._why_invalid(trial))
        if (at := self._moving_end(trial)) is not None:
            reason = self._describe_moving_end(at)
            return trial._replace(status=INVALID, reason=reason, irregular=True)
        if trial.status == COLLAPSED:
            reason = f"{name} collapsed onto a minority of the rows, or onto tied values"
            return trial._replace(reason=reason + "; try a lower beta or another law")
        at, is_redundant = self.solver.least_determined()
        if is_redundant:
            reason = f"the data cannot determine {names[at]} of {name} apart from the rest; fix it"
            return trial._replace(status=NOT_CONVERGED, reason=reason)
        if trial.status == NOT_CONVERGED:
            value = f"{names[at]}, at {self.parameters(trial)[at]:.4g}"
            reason = f"{name} reached no minimum; the least determined parameter is {value}"
            return trial._replace(reason=reason + ", so fix it, or try another law")
        return trial

    def _moving_end(self, trial: Trial) -> int | None:
        if not self.law.layout.may_move_end:
            return None
        if trial.status != CONVERGED:
            self.solver.place(trial.position)
        return self.solver.moving_end(trial.position[2])

    def _describe_moving_end(self, at: int) -> str:
        parameter = self.law.layout.names[at]
        return (
            f"the support of {self.law.name} depends on {parameter}, and the density does not "
            "vanish at that end, so the loss is not smooth and has no standard errors; "
            f"give fixed={{{parameter!r}: ...}}"
        )

    def _why_invalid(self, trial: Trial) -> str:
        name, mass = self.law.name, self.solver.mass()
        values = zip(self.law.layout.names, self.parameters(trial), strict=True)
        where = ", ".join(f"{parameter} = {value:.4g}" for parameter, value in values)
        if self.solver.log_integral(0) == np.inf:
            found = f"integrates to {mass:.4g}" if np.isfinite(mass) else "has no finite integral"
            return (
                f"the density of {name} {found} over its support at {where}, rather than to 1; "
                "check its constant, the support and the start"
            )
        if self._lacks_integral(trial.beta):
            return (
                f"{name} at {where} has no finite integral of its density to the power "
                f"1 + beta = {1 + trial.beta:g}; try a lower beta"
            )
        if trial.beta > 0:
            return f"{name} has no density at any row from its start, {where}"
        mild = self._descend(trial.position, MILD_BETA, BUDGET)
        if mild.status != INVALID and (at := self._moving_end(mild)) is not None:
            return self._describe_moving_end(at)
        return f"some rows are all but impossible under {name} at {where}; beta > 0 sets them aside"
