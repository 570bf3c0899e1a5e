"""`robic.Density`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from robic._method import Method, Start
from robic._typing import Floats
from robic.criteria.evidence import Request
from robic.data.candidates import Candidates
from robic.data.checks import has_finite_values
from robic.data.data import Data
from robic.engine.plan import ALL, Grid, Replicates, Task
from robic.engine.rules import Guarded
from robic.errors import COLLAPSED, CONVERGED, INVALID
from robic.models.density.automatic import AutomaticFit, fit_automatically
from robic.models.density.default_criterion import DensityICB
from robic.models.density.fit import DensityDetails, DensityFit, statistics_of
from robic.models.density.law import DensityLaw, OwnLaw, read_guess
from robic.models.density.sample import SortedSample
from robic.models.density.search import LawSearch, Trial
from robic.models.named import NamedModel, Solution
from robic.results.origin import Origin

ROBUST_BETA = 0.3  # outliers can give a milder fit a pole that the other rows lack


class Density(NamedModel):
    """A law for one sample, to give to `robic.fit` or `robic.select` with X=None.

    robic finds the integrals, the derivatives and a robust start.

    Parameters
    ----------
    law : scipy.stats distribution or callable
        A family such as `scipy.stats.gamma`, or `logpdf(y, *parameters)`, which returns the
        normalised log-density at each value of the array y.
    fixed : dict, optional
        Values of the parameters that are not estimated, by name. A discrete law of SciPy's has
        loc 0 unless it is given here.
    start : sequence of float, optional
        A rough value of each free parameter. A function needs it.
    support : (float, float), optional
        A function's least and greatest y. By default it is the whole line.
    bounds : (lower, upper), optional
        Of a function's free parameters, as for SciPy's curve_fit. The estimate lies between them.
    discrete : bool, optional
        Whether a function is the log of a probability on the integers of its support.
    name : str, optional
        What a selection calls it. By default, the name of the law or the function.

    Attributes
    ----------
    name : str
    names : tuple of str
        Those of the free parameters, in SciPy's order or the function's.
    discrete : bool

    Examples
    --------
    >>> import scipy.stats
    >>> time = robic.datasets.newcomb()["time"]
    >>> fit = robic.fit(None, time, model=robic.Density(scipy.stats.norm))
    >>> fit.names, fit.coef.round(1)
    (['loc', 'scale'], array([27.7,  5. ]))
    """

    default_rule = Guarded(DensityICB())

    def __init__(
        self,
        law: Any,
        *,
        fixed: Any = None,
        start: Any = None,
        support: Any = None,
        bounds: Any = None,
        discrete: bool | None = None,
        name: str | None = None,
    ) -> None:
        from robic.models.density.scipy_law import is_scipy_law, scipy_law  # slow to import

        if not isinstance(name, str | None):
            raise TypeError(f"name must be a string, not {name!r}")
        if not isinstance(discrete, bool | np.bool_ | None):
            raise TypeError(f"discrete must be True or False, not {discrete!r}")
        self.law: DensityLaw
        if is_scipy_law(law):
            own = {"support": support, "bounds": bounds, "discrete": discrete}
            for option, value in own.items():
                if value is not None:
                    raise ValueError(f"{option} applies to a function; {law.name} has its own")
            self.law = scipy_law(law, fixed)
        elif is_scipy_law(getattr(law, "dist", None)):
            raise TypeError(
                f"pass the family scipy.stats.{law.dist.name}, not a frozen law; fixed holds values"
            )
        elif callable(law) and not isinstance(law, type):
            self.law = OwnLaw(law, fixed, start, support, bounds, bool(discrete))
        else:
            raise TypeError(
                "law must be a univariate family such as scipy.stats.gamma, or a function "
                f"logpdf(y, *parameters), not {law!r}"
            )
        layout = self.law.layout
        self._guess = None if start is None else read_guess(start, layout)
        self.name = self.law.name if name is None else name
        self.names, self.discrete = layout.names, layout.discrete
        self.kind = "discrete density" if self.discrete else "continuous density"

    def __repr__(self) -> str:
        return f"Density({self.name}: {', '.join(self.names)})"

    def bounds(self, candidates: Candidates) -> Floats:
        return np.array([self.law.layout.lower, self.law.layout.upper])

    def log_unit(self, data: Data) -> float:
        return 0.0 if self.discrete else super().log_unit(data)

    def _refusal(self, sample: SortedSample) -> tuple[int, str] | None:
        """A status and its reason, for data that no parameters can describe."""
        size, (low, high) = len(self.names), sample.support
        if not sample.total_weight > size:
            return INVALID, f"too few rows: n = {sample.total_weight:g} for {size} parameters"
        if self.discrete and len(odd := sample.y[sample.y != np.rint(sample.y)]):
            return INVALID, f"{self.name} needs whole numbers, but y holds {odd[0]:g}"
        if not sample.weights[sample.inside].sum() > sample.total_weight / 2:
            return (
                INVALID,
                f"most of y is not inside the support of {self.name}, {low:g} to {high:g}",
            )
        if not self.discrete and len(sample.y[sample.inside]) < 2:
            return COLLAPSED, f"y is constant, where {self.name} would have no spread"
        return None

    def _search(self, data: Data, sample: SortedSample, method: Method) -> LawSearch:
        self.law.check(sample.core.y)
        return LawSearch(self.law, self._guess, sample, method, self.log_unit(data))

    def pilot(self, data: Data, method: Method) -> AutomaticFit | None:
        """The automatic fit, if there is one. Its solver stands there."""
        sample = SortedSample(data, self.law.layout)
        if self._refusal(sample) is not None:
            return None
        found = fit_automatically(self._search(data, sample, method), data)
        if found.trial.status != CONVERGED:
            return None
        found.search.solver.place(found.trial.position, 1)
        return found

    def prepare_among(
        self, members: Sequence["Density"], task: Task
    ) -> Iterator[tuple[Replicates, Task]]:
        """The default criterion, which comes alone, is settled on each data set."""
        if not isinstance(default := task.rules[0].criterion, DensityICB):
            yield ALL, task
            return

        def pilots_of(rows: Data) -> list[AutomaticFit]:
            return [pilot for model in members if (pilot := model.pilot(rows, task.method))]

        for replicate in range(len(task.data.y)):
            own = task._replace(data=task.data.one(replicate))
            if has_finite_values(own.data):
                with np.errstate(all="ignore"):
                    data, criterion = default.settle(own.data, pilots_of)
                own = own._replace(data=data, rules=(Guarded(criterion),))
            yield slice(replicate, replicate + 1), own

    def _solve(
        self, data: Data, method: Method, betas: Sequence[float] | None,
        requests: Sequence[Request],
    ) -> list[Solution]:  # fmt: skip
        """At each beta, or without any at the automatic one."""
        sample = SortedSample(data, self.law.layout)
        if (refusal := self._refusal(sample)) is not None:
            nothing = np.full(len(self.names), np.nan)
            return [Solution(refusal[0], b, nothing, reason=refusal[1]) for b in betas or [np.nan]]
        search = self._search(data, sample, method)
        if betas is None:
            kept, trial, probability, _ = fit_automatically(search, data)
            solution = self._solution(kept, trial, ())._replace(warnings=self._warnings(sample))
            return [solution._replace(details=DensityDetails(trial, probability))]
        # A path begins at the end of the grid that is nearest its start.
        found, last = {}, None
        for beta in sorted(betas, reverse=method.start is not Start.MLE):
            last = search.finish(search.rough_fit(beta, last if beta else None))
            found[beta] = self._solution(search, last, requests)
        return [found[beta] for beta in betas]

    def _solution(self, search: LawSearch, trial: Trial, requests: Sequence[Request]) -> Solution:
        coef, size = search.parameters(trial), len(self.names)
        if trial.status != CONVERGED:
            return Solution(trial.status, trial.beta, coef, 1.0, size, reason=trial.reason)
        solver, scale = search.solver, 1.0
        solver.place(trial.position)
        statistics = [
            statistics_of(solver, search.rows_of(trial), trial, each) for each in requests
        ]
        for measure, power in requests:
            if measure == "expected_trace" and power and not self.discrete:
                # The width that the trace follows. It is 0 only where the fit cannot be chosen.
                scale = np.exp(-solver.log_integral(power) / power) or 1.0
        return Solution(
            CONVERGED, trial.beta, coef, scale, size, tuple(statistics),
            self._warnings(search.sample), DensityDetails(trial),
        )  # fmt: skip

    def _warnings(self, sample: SortedSample) -> tuple[str, ...]:
        low, high = sample.support
        if low <= sample.y[0] and sample.y[-1] <= high:
            return ()
        count = sample.weights @ ((sample.y < low) | (sample.y > high))
        return (
            f"{count:g} of the rows lie outside the support of {self.name}, {low:g} to {high:g}, "
            "and count as outliers",
        )

    @np.errstate(all="ignore")
    def solve_along(
        self, data: Data, method: Method, grid: Grid, is_guarded: bool
    ) -> list[Solution]:
        found = self._solve(data, method, *grid)
        return _with_poles_noted(self.name, found, grid.requests, is_guarded)

    @np.errstate(all="ignore")
    def solve_automatically(self, data: Data, method: Method) -> Solution:
        return self._solve(data, method, None, ())[0]

    def fit_of(self, data: Data, method: Method, solution: Solution, origin: Origin) -> DensityFit:
        return DensityFit(self, self.law, data, method, solution, origin)


def _with_poles_noted(
    name: str, solutions: list[Solution], requests: Sequence[Request], is_guarded: bool
) -> list[Solution]:
    """Where even a robust fit has no finite judging loss, the data itself has a pole. Only the fits
    that misplace it would be left to choose from, so a guarded rule passes over the law."""
    for at, (_, power) in enumerate(requests):
        if power and any(
            each.status == CONVERGED
            and each.beta >= ROBUST_BETA
            and each.statistics[at]["loss"] == np.inf
            for each in solutions
        ):
            reason = (
                f"the fitted {name} has a pole too strong for a finite loss at B = {power:g}; "
                "use a smaller B, or select's default criterion"
            )
            for each in solutions:
                if is_guarded and each.status == CONVERGED:
                    each.statistics[at]["loss"] = np.inf
            solutions = [each._replace(reason=each.reason or reason) for each in solutions]
    return solutions
