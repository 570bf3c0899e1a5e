"""The fit of a `Density`."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from robic._backend import kernels
from robic._method import Method
from robic._typing import Floats, Mask
from robic.criteria.evidence import Request
from robic.data.arrays import to_floats
from robic.data.data import Data
from robic.data.weights import without
from robic.errors import Status
from robic.families.base import OUTLIER_TAIL
from robic.inference.intervals import StandardErrors
from robic.inference.student import t_quantile
from robic.models.density.inference import LawInference, Rows
from robic.models.density.law import DensityLaw
from robic.models.density.notes import adequacy_notes
from robic.models.density.sample import QUARTILES_APART, SortedSample
from robic.models.density.search import Trial, open_solver
from robic.models.named import NamedModel, Solution
from robic.results.fit import Fit
from robic.results.new_rows import RowOptions
from robic.results.origin import Origin


class DensityDetails(NamedTuple):
    """A density's `Solution.details`."""

    trial: Trial
    outlier_probability: Floats | None = None  # by the rule, whose outliers the trial is without


def statistics_of(
    solver: "kernels.LawSolver", rows: "kernels.LawRows", trial: Trial, request: Request
) -> dict[str, float]:
    """With the solver at the trial's position."""
    power = trial.beta if request.power is None else request.power
    expected = request.measure == "expected_trace"
    loss, trace = solver.loss_and_trace(rows, trial.beta, power, expected, trial.kinked, trial.held)
    size = trial.position.shape[1]
    return {"loss": loss, request.measure: trace, "coefficient_trace": trace / size}


@np.errstate(all="ignore")
def _centre_of(distribution: Any) -> float:
    mean = distribution.mean()
    return float(mean if np.isfinite(mean) else distribution.median())


class DensityFit(Fit):
    """The `Fit` of a `Density`. Its `coef` and theta are the law's free parameters.

    Attributes
    ----------
    model : Density
    """

    def __init__(
        self, model: NamedModel, law: DensityLaw, data: Data, method: Method, solution: Solution,
        origin: Origin,
    ) -> None:  # fmt: skip
        super().__init__(data, method, solution.beta, Status.CONVERGED, origin)
        self.model, self.family, self.discrete, self._law = (
            model,
            model.name,
            law.layout.discrete,
            law,
        )
        self._parameters, (self._trial, self._probability) = solution.coef, solution.details

    def __getstate__(self) -> dict[str, Any]:
        remade = ("_sample", "distribution")
        return {name: value for name, value in vars(self).items() if name not in remade}

    @cached_property
    def _kept(self) -> Data:
        return without(self.data, self.set_aside)

    @cached_property
    def _sample(self) -> SortedSample:
        with np.errstate(all="ignore"):
            return SortedSample(self._kept, self._law.layout)

    def _solver(self) -> "kernels.LawSolver":
        """A new one, so that no result depends on what was asked before."""
        solver = open_solver(self._law, self._sample, self.method.divergence, self._log_unit)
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

    @np.errstate(all="ignore")
    def _distribution_at(self, parameters: Floats, position: Floats) -> Any:
        from robic.models.density.tabulated import tabulated  # slow to import

        if frozen := self._law.frozen(parameters):
            return frozen
        solver = self._solver()
        solver.place(position)
        return tabulated(self._law, parameters, *solver.nodes())

    @cached_property
    def distribution(self) -> Any:
        """The fitted law, with SciPy's methods: pdf or pmf, cdf, sf, ppf, rvs, mean and so on."""
        return self._distribution_at(self._parameters, self._trial.position)

    @cached_property
    def scale(self) -> float:
        """The sigma of a normal law with the same interquartile range; 1 for a discrete law."""
        if self.discrete:
            return 1.0
        with np.errstate(over="ignore"):
            low, high = self.distribution.ppf([0.25, 0.75])
            return float((high - low) / QUARTILES_APART)

    @property
    def efficiency(self) -> float:
        """What beta costs on clean data: the parameters' mean efficiency, from 0 to 1."""
        return self.inference.efficiency()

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
    def tails(self, y: Floats) -> tuple[Floats, Floats]:
        """P(Y <= y) and P(Y >= y)."""
        just_below = np.ceil(y) - 1 if self.discrete else y
        return self.distribution.cdf(y), self.distribution.sf(just_below)

    @cached_property
    def _centre(self) -> float:
        return _centre_of(self.distribution)

    @cached_property
    def fitted(self) -> Floats:
        """The law's mean in every row, (n,); its median if it has no mean."""
        return np.full(self.data.y.shape[1], self._centre)

    @cached_property
    def robustness_weights(self) -> Floats:
        """(p(y) / p(the likeliest y)) ** beta, (n,): near 0 for an outlier. Where the density has
        a pole, the likeliest y is taken among the rows."""
        if not self.beta:
            return (~self.set_aside).astype(float)
        log_density = self.log_density(self.data.y[0])
        peak = log_density[self._kept.frequencies() > 0].max()
        grid = self.distribution.ppf(np.linspace(OUTLIER_TAIL, 1 - OUTLIER_TAIL, 2001))
        heights = self.log_density(grid)
        if 0 < heights.argmax() < len(grid) - 1:
            peak = max(peak, heights.max())
        return np.exp(self.beta * np.minimum(log_density - peak, 0)) * ~self.set_aside

    @cached_property
    def outliers(self) -> Mask:
        if self._probability is not None:
            return self.set_aside
        y, law = self.data.y[0], self.distribution
        with np.errstate(over="ignore"):  # a tail may reach past the largest double
            return (y < law.ppf(OUTLIER_TAIL)) | (y > law.isf(OUTLIER_TAIL)) | self.set_aside

    @property
    def outlier_probability(self) -> Floats:
        if self._probability is not None:
            return self._probability.copy()
        return self._probability_from(np.minimum(*self.tails(self.data.y[0])))

    @property
    def set_aside(self) -> Mask:
        if self._probability is not None:
            return self._probability > 0.5
        by_selection = self.data.row_info.set_aside
        return super().set_aside if by_selection is None else by_selection.copy()

    # The criterion and its ingredients

    @cached_property
    def _log_unit(self) -> float:
        return self.model.log_unit(self.data)

    @np.errstate(all="ignore")
    def statistics(self, request: Request) -> Mapping[str, float]:
        found = statistics_of(self._solver(), self._rows, self._trial, request)
        if self._kept is not self.data:  # the rows that are set aside are judged too
            power = self.beta if request.power is None else request.power
            found["loss"] = self._solver().loss(
                SortedSample(self.data, self._law.layout).rows, power
            )
        return found

    @cached_property
    def _mapping(self) -> tuple[Floats, Floats]:
        """Of each parameter: its change per step, and its second derivative over its first."""
        _, slope, relative_curvature = self._solver().parameters(self._trial.position[:1])[:, 0]
        step = self._trial.position[1]
        return slope * step, relative_curvature * step

    def _unit_factor(self, power: float) -> float:
        return np.exp(-self.method.divergence.unit_exponent(power) * self._log_unit)

    def _given_rows(self) -> "kernels.LawRows":
        """In the user's order, and not merged."""
        y = np.where(np.isfinite(self.data.y[0]), self.data.y[0], self._sample.core.y[0])
        return kernels.LawRows(y, np.ascontiguousarray(self._kept.frequencies()))

    @np.errstate(all="ignore")
    def _row_derivatives(self, power: float, curvature: bool) -> Floats:
        rows, (change, relative_curvature) = self._given_rows(), self._mapping
        scores, hessians = self._solver().row_derivatives(rows, power, curvature)
        scores[..., self.set_aside] = 0
        if hessians is None:
            return -scores.T * (self._unit_factor(power) / change)
        hessians[..., self.set_aside] = 0
        hessians = hessians.T + scores.T[..., None] * np.diag(relative_curvature)
        return hessians * (self._unit_factor(power) / change) / change[:, None]

    def _gradients(self, power: float) -> Floats:
        return self._row_derivatives(power, False)

    def _hessians(self, power: float) -> Floats:
        return self._row_derivatives(power, True)

    @np.errstate(all="ignore")
    def _hessian(self) -> Floats:
        change = self._mapping[0]
        total = self._solver().hessian(self._rows, self.beta, self._trial.kinked)
        return total * (self._unit_factor(self.beta) / self.total_weight / change) / change[:, None]

    # Inference

    @cached_property
    def inference(self) -> LawInference:
        sample, data = self._sample, self._kept
        with np.errstate(all="ignore"):
            y, weights = (
                (sample.y, sample.weights) if self._trial.on_all_rows else sample.condensed_values
            )
            merged = Rows(
                self._rows, Data(data.design, np.empty((1, len(y), 0)), y[None], weights[None])
            )
            # Merged rows cannot carry clusters, lags or sampling weights.
            is_plain = not data.is_dependent and data.weight_kind == "frequency"
            drawn = merged if is_plain else Rows(self._given_rows(), data)
            return LawInference(
                self._solver(), self._trial, self._law.layout, merged, drawn, self.log_density
            )

    @np.errstate(all="ignore")
    def _covariance_root(self, kind: str) -> Floats:
        return self.inference.root(kind) * self._mapping[0][:, None]

    @property
    def _coefficient_dof(self) -> Floats:
        with np.errstate(all="ignore"):
            return self.inference.dof

    # New rows

    def _predict(self, X: Any, offset: Any, trials: Any) -> Floats:
        self.model.refuse(X=X, offset=offset, trials=trials)
        return np.array([self._centre])

    @np.errstate(all="ignore")
    def _mean_errors(self) -> StandardErrors:
        """Of the fitted mean, whose slopes come from central differences."""
        position, solver, free = self._trial.position, self._solver(), self.inference.free

        def centre(parameter: int, steps: int) -> float:
            moved = position.copy()
            moved[0, parameter] += steps * position[1, parameter]
            return _centre_of(self._distribution_at(solver.parameters(moved[:1])[0, 0], moved))

        slopes = np.array([[centre(at, 1) / 2 - centre(at, -1) / 2 for at in free]])
        size = np.abs(slopes).max(initial=0)
        if not size:  # no free parameter moves it
            return StandardErrors(np.array([self._centre]), np.zeros(1), np.ones(1))
        _, (stderr, dof, _) = self.inference.errors_of(slopes / size)
        support = np.array(self._sample.support, float)[:, None]
        return StandardErrors(np.array([self._centre]), size * stderr[0], dof[0], support)

    def _predict_interval(self, X: Any, level: float, kind: str, given: RowOptions) -> Floats:
        self.model.refuse(X=X, **given._asdict())
        if kind == "mean":
            return self._mean_errors().conf_int(level)
        from scipy.special import ndtr

        # As Student's interval widens a normal law's for the error of its estimate.
        inliers = self.inference.inliers
        reach = t_quantile(max(inliers - 1, 1), level) * np.sqrt(1 + len(self.coef) / inliers)
        tail = ndtr(-reach)
        return np.array([[self.distribution.ppf(tail), self.distribution.isf(tail)]])

    def _smaller_tail(self, X: Any, y: Floats, given: RowOptions) -> Floats:
        self.model.refuse(X=X, **given._asdict())
        return np.minimum(*self.tails(y))

    # Display

    def _changes_to_model(self) -> list[str]:
        notes = []
        if self._probability is None and (count := self.set_aside.sum()):
            notes.append(
                f"{count} outliers were set aside before the laws were compared; n, IC_B and the "
                "share flagged are those of the other rows"
            )
        on_end = self.set_aside & np.isin(self.data.y[0], self._sample.support)
        if not self.discrete and (count := self.frequencies @ on_end):
            notes.append(
                f"{count:g} rows lie on an end of the support, where {self.family} has no finite "
                "density, so they were set aside; if they are rounded, give their true sizes"
            )
        return notes + [
            f"{self.names[at]} runs to a limit of the law, so it is held where it no longer "
            "matters, and the other standard errors take it as known; a simpler law fits as well"
            for at in self._trial.held
        ]

    def _adequacy_notes(self) -> list[str]:
        return adequacy_notes(self, self._sample, self._solver(), self.inference.expected)
