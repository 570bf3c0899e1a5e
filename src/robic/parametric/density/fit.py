"""The fit of a `Density`."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from robic import _limits
from robic._core.backend import kernels
from robic._input.arrays import to_floats
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Floats, Mask
from robic.criteria.base import Request
from robic.errors import Status
from robic.families.base import OUTLIER_TAIL
from robic.parametric.density.inference import LawInference, SampledLawInference
from robic.parametric.density.notes import adequacy_notes
from robic.parametric.density.sample import QUARTILES_APART, Sample
from robic.parametric.density.search import Trial, open_solver
from robic.parametric.model import Solution, refuse
from robic.results.fit import Fit
from robic.results.intervals import RowOptions
from robic.results.matrices import norms
from robic.results.origin import Origin
from robic.results.student import t_quantile

if TYPE_CHECKING:
    from robic.parametric.density.model import Density


def statistics_of(
    solver: "kernels.LawSolver", rows: "kernels.LawRows", trial: Trial, request: Request
) -> dict[str, float]:
    """With the solver at the trial's position."""
    power = trial.beta if request.power is None else request.power
    expected = request.measure == "expected_trace"
    loss, trace = solver.loss_and_trace(rows, trial.beta, power, expected, trial.kinked, trial.held)
    size = trial.position.shape[1]
    return {"loss": loss, request.measure: trace, "coefficient_trace": trace / size}


class DensityFit(Fit):
    """The `Fit` of a `Density`. Its `coef` and theta are the law's free parameters.

    Attributes
    ----------
    model : Density
    """

    def __init__(
        self, model: "Density", data: Problem, method: Method, solution: Solution, origin: Origin
    ) -> None:
        super().__init__(data, method, solution.beta, Status.CONVERGED, model.name, origin)
        self.model, self._law = model, model._law
        self._parameters, self._trial = solution.coef, solution.details

    def __getstate__(self) -> dict[str, Any]:
        remade = ("_sample", "distribution")
        return {name: value for name, value in vars(self).items() if name not in remade}

    @cached_property
    def _sample(self) -> Sample:
        with np.errstate(all="ignore"):
            return Sample(self._data, self._law.layout)

    def _solver(self) -> "kernels.LawSolver":
        """A new one, so that no result depends on what was asked before."""
        solver = open_solver(self._law, self._sample, self._method.gamma, self._log_unit)
        solver.place(self._trial.position)
        return solver

    @property
    def _rows(self) -> "kernels.LawRows":
        return self._sample.rows if self._trial.on_all_rows else self._sample.condensed

    @cached_property
    def coef(self) -> Floats:
        """The free parameters, (p,)."""
        return self._parameters.copy()

    @property
    def names(self) -> list[str]:
        """The name of each free parameter."""
        return list(self.model.names)

    @cached_property
    def distribution(self) -> Any:
        """The fitted law, with SciPy's methods: pdf or pmf, cdf, sf, ppf, rvs, mean and so on."""
        from robic.parametric.density.tabulated import tabulated  # slow to import

        if frozen := self._law.frozen(self._parameters):
            return frozen
        with np.errstate(all="ignore"):
            return tabulated(self._law, self._parameters, *self._solver().nodes())

    @cached_property
    def scale(self) -> float:
        """The sigma of a normal law with the same interquartile range; 1 for a discrete law."""
        if self.model.discrete:
            return 1.0
        with np.errstate(over="ignore"):
            low, high = self.distribution.ppf([0.25, 0.75])
            return float((high - low) / QUARTILES_APART)

    @property
    def efficiency(self) -> float:
        """What beta costs on clean data: the parameters' mean efficiency, from 0 to 1."""
        return self._inference.efficiency()

    # Per row

    def log_density(self, y: Any) -> Floats:
        """The log of the fitted density, or of a discrete law's probability.

        Parameters
        ----------
        y : array

        Returns
        -------
        ndarray of the same shape
            Minus infinity outside the support.
        """
        values = to_floats(y, "y")
        found = self._law.log_density(values.ravel(), self._parameters)
        return np.where(np.isnan(values), np.nan, found.reshape(values.shape))

    @np.errstate(all="ignore")
    def _tails(self, y: Floats) -> tuple[Floats, Floats]:
        """P(Y <= y) and P(Y >= y)."""
        just_below = np.ceil(y) - 1 if self.model.discrete else y
        return self.distribution.cdf(y), self.distribution.sf(just_below)

    @cached_property
    def _centre(self) -> float:
        with np.errstate(all="ignore"):
            mean = self.distribution.mean()
        return float(mean if np.isfinite(mean) else self.distribution.median())

    @cached_property
    def fitted(self) -> Floats:
        """The law's mean in every row, (n,); its median if it has no mean."""
        return np.full(self._data.y.shape[1], self._centre)

    @cached_property
    def robustness_weights(self) -> Floats:
        """(p(y) / p(the likeliest y)) ** beta, (n,): near 0 for an outlier. Where the density has
        a pole, the likeliest y is taken among the rows."""
        if not self.beta:
            return np.ones(self._data.y.shape[1])
        log_density = self.log_density(self._data.y[0])
        peak = log_density[self._frequency > 0].max()
        grid = self.distribution.ppf(np.linspace(OUTLIER_TAIL, 1 - OUTLIER_TAIL, 2001))
        heights = self.log_density(grid)
        if 0 < heights.argmax() < len(grid) - 1:
            peak = max(peak, heights.max())
        return np.exp(self.beta * np.minimum(log_density - peak, 0)) * ~self._set_aside

    @cached_property
    def outliers(self) -> Mask:
        """Which rows lie as far into a tail as a normal value beyond 3 sigma, (n,)."""
        y, law = self._data.y[0], self.distribution
        with np.errstate(over="ignore"):  # a tail may reach past the largest double
            return (y < law.ppf(OUTLIER_TAIL)) | (y > law.isf(OUTLIER_TAIL)) | self._set_aside

    @property
    def _set_aside(self) -> Mask:
        """The rows that `select` left out by default."""
        aside = getattr(self._data, "set_aside", None)
        return np.zeros(self._data.y.shape[1], bool) if aside is None else aside

    # The criterion and its ingredients

    @cached_property
    def _log_unit(self) -> float:
        return self.model.log_unit(self._data)

    @np.errstate(all="ignore")
    def _statistics(self, request: Request) -> Mapping[str, float]:
        return statistics_of(self._solver(), self._rows, self._trial, request)

    @cached_property
    def _mapping(self) -> tuple[Floats, Floats]:
        """Of each parameter: its change per step, and its second derivative over its first."""
        _, slope, relative_curvature = self._solver().parameters(self._trial.position[:1])[:, 0]
        step = self._trial.position[1]
        return slope * step, relative_curvature * step

    def _unit_factor(self, power: float) -> float:
        return np.exp(-self._method.unit_exponent(power) * self._log_unit)

    def _given_rows(self) -> "kernels.LawRows":
        """In the user's order, and not merged."""
        y = np.where(np.isfinite(self._data.y[0]), self._data.y[0], self._sample.core.y[0])
        return kernels.LawRows(y, np.ascontiguousarray(self._frequency))

    @np.errstate(all="ignore")
    def _row_derivatives(self, power: float, curvature: bool) -> Floats:
        rows, (change, relative_curvature) = self._given_rows(), self._mapping
        scores, hessians = self._solver().row_derivatives(rows, power, curvature)
        if hessians is None:
            return -scores.T * (self._unit_factor(power) / change)
        hessians = hessians.T + scores.T[..., None] * np.diag(relative_curvature)
        return hessians * (self._unit_factor(power) / change) / change[:, None]

    def _gradients(self, power: float) -> Floats:
        return self._row_derivatives(power, False)

    def _hessians(self, power: float) -> Floats:
        return self._row_derivatives(power, True)

    @np.errstate(all="ignore")
    def _gradient_products(self, B: float) -> Floats:
        return (
            self._gradients(self.beta).T * (self._frequency / self._total_weight)
        ) @ self._gradients(B)

    @np.errstate(all="ignore")
    def _hessian(self) -> Floats:
        change = self._mapping[0]
        total = self._solver().hessian(self._rows, self.beta, self._trial.kinked)
        return (
            total * (self._unit_factor(self.beta) / self._total_weight / change) / change[:, None]
        )

    # Inference

    @cached_property
    def _inference(self) -> LawInference:
        sample, data = self._sample, self._data
        with np.errstate(all="ignore"):
            weights = sample.weights if self._trial.on_all_rows else sample.condensed_values[1]
            if not data.is_dependent and data.weight_kind == "frequency":
                return LawInference(self._solver(), self._trial, self._rows, weights)
            inference = SampledLawInference(self._solver(), self._trial, self._rows, weights)
            scores = self._solver().row_derivatives(self._given_rows(), self.beta, False)[0]
            inference.use_rows(data, np.array(self._frequency), scores)
            return inference

    @np.errstate(all="ignore")
    def _covariance_root(self, kind: str) -> Floats:
        return self._inference.root(kind) * self._mapping[0][:, None]

    @property
    def _coefficient_dof(self) -> Floats:
        with np.errstate(all="ignore"):
            return self._inference.dof

    @np.errstate(all="ignore")
    def conf_int(self, level: float = 0.95) -> Floats:
        """Confidence intervals for the parameters.

        They are symmetric in the log of a parameter with one bound, and in the logit of one with
        two, so they stay inside its range.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of each, between 0 and 1.

        Returns
        -------
        ndarray of shape (p, 2)
            The lower and the upper ends.
        """
        point, step, _ = self._trial.position
        quantile = t_quantile(self._coefficient_dof, _limits.level(level))
        margin = quantile * norms(self._inference.root("robust")) * step
        return self._solver().parameters(np.array([point - margin, point + margin]))[0].T

    # New rows

    def _predict(self, X: Any, offset: Any, trials: Any) -> Floats:
        refuse(self.model, X=X, offset=offset, trials=trials)
        return np.array([self._centre])

    def _predict_interval(self, X: Any, level: float, kind: str, given: RowOptions) -> Floats:
        refuse(self.model, X=X, **given._asdict())
        if kind == "mean":
            raise ValueError("kind='mean' does not apply to a density; see conf_int")
        from scipy.special import ndtr

        # As Student's interval widens a normal law's for the error of its estimate.
        inliers = self._inference.inliers
        reach = t_quantile(max(inliers - 1, 1), level) * np.sqrt(1 + len(self.coef) / inliers)
        tail = ndtr(-reach)
        return np.array([[self.distribution.ppf(tail), self.distribution.isf(tail)]])

    def _smaller_tail(self, X: Any, y: Floats, given: RowOptions) -> Floats:
        refuse(self.model, X=X, **given._asdict())
        return np.minimum(*self._tails(y))

    # Display

    def _changes_to_model(self) -> list[str]:
        notes = []
        if count := self._set_aside.sum():
            notes.append(
                f"{count} outlying rows lie beyond a gap, and were set aside before the laws were "
                "compared; n, IC_B and the share flagged are those of the other rows"
            )
        return notes + [
            f"{self.names[at]} runs to a limit of the law, so it is held where it no longer "
            "matters, and the other standard errors take it as known; a simpler law fits as well"
            for at in self._trial.held
        ]

    def _adequacy_notes(self) -> list[str]:
        return adequacy_notes(self)
