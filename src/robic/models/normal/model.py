"""The multivariate normal as a `Model`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from robic import _limits
from robic._method import GivenStart, Method, Start
from robic._typing import Floats, Indices
from robic.data.arrays import to_floats
from robic.data.candidates import Candidates
from robic.data.data import Data
from robic.data.design import Design
from robic.data.options import Options
from robic.data.schema import Schema
from robic.engine.choice import Choice
from robic.engine.chunks import choose
from robic.engine.model import Chunking, Model
from robic.engine.plan import ALL, Plan, Replicates
from robic.engine.rules import AUTO_BETA, AutoBeta, BetaRule, FixedBeta
from robic.errors import COLLAPSED, CONVERGED, EXACT_FIT, INVALID, STATUSES, FitError
from robic.models.normal.clouds import Clouds, clouds_of, with_own_rows
from robic.models.normal.estimates import NormalEstimates
from robic.models.normal.parameters import (
    candidates_of,
    column_count,
    packed,
    parameter_bounds,
)
from robic.models.normal.plane import Plane
from robic.models.normal.result import Covariance
from robic.models.normal.solutions import NormalSolutions, fit_clouds
from robic.results.origin import Origin
from robic.results.tables import Table

MAX_COLUMNS = 500  # each step costs the cube of their number
# Rows times squared columns, in one task of a batch: about 25 ms, as for regression.
CHUNK_WORK = 4e6
LEAST_VARIANCE = 1e-300  # it and its inverse are doubles with all their digits


def _live_rows(data: Data) -> Any:
    """Of each replicate: the rows of positive weight, or their total weight if that is less."""
    if data.weights is None:
        return data.x.shape[1]
    return np.minimum((data.weights > 0).sum(1), data.weights.sum(1))


def _check_range(of_free_columns: Floats, whole: Floats) -> None:
    """The two covariances differ in an exact fit, whose other columns may have no variance."""
    # Python's floats are faster on so few numbers, and overflow without a warning.
    least = min(of_free_columns.diagonal().tolist(), default=1.0)
    if not (least > LEAST_VARIANCE and sum(whole.diagonal().tolist()) < 1 / LEAST_VARIANCE):
        raise ValueError(
            f"a column's variance is outside the range of {LEAST_VARIANCE:g} to "
            f"{1 / LEAST_VARIANCE:g} that a covariance matrix can hold; rescale X"
        )


class MultivariateNormal(Model):
    """The law that `robic.covariance` fits, as a model for `robic.simulate`.

    Its parameters are the location, under the names of the columns, and then the lower triangle of
    the covariance by rows, as in "cov(x1, x0)". A study's truth, or a rule's result, may be a pair
    (location, covariance), or either alone.

    Examples
    --------
    >>> study = robic.simulate(
    ...     lambda rng: (rng.normal(size=(50, 2)), None), robic.MultivariateNormal(), [0.0, 0.3],
    ...     measures="coefficients", truth=(np.zeros(2), np.eye(2)), replicates=20,
    ... )
    >>> study.coefficients()["name"][:5]
    ['x0', 'x1', 'cov(x0, x0)', 'cov(x1, x0)', 'cov(x1, x1)']
    """

    has_response = False
    default_rule = AUTO_BETA
    _absent_weight = 0.0  # of rows that are left out, but count against a majority
    _needs_more_rows = True  # than columns

    @property
    def description(self) -> str:
        return "a covariance"

    def __repr__(self) -> str:
        return "MultivariateNormal()"

    def method(self, options: Options) -> Method:
        if options.weight_kind != "auto":
            _limits.one_of(options.weight_kind, "weight_kind", "auto", "frequency", "sampling")
        method = super().method(options)
        if isinstance(method.start, GivenStart):
            raise ValueError("start must be one of 'robust', 'lowest', 'mle' for a covariance")
        return method

    def search(self, data: Data, method: Method, rules: Sequence[BetaRule]) -> Candidates:
        p = _limits.integer(data.x.shape[2], "the number of columns of X", 1, MAX_COLUMNS)
        self.require_one_scale(rules)
        for rule in rules:
            if isinstance(rule, AutoBeta) and method.start is not Start.ROBUST:
                raise ValueError(
                    f"start='{method.start}' needs a number or a criterion for beta, not 'auto'"
                )
            _limits.check_output(rule.slots * p * p, "the grid of covariances", "use fewer betas")
        return candidates_of(data.schema)

    def chunking(self, data: Data, candidates: Candidates, plan: Plan) -> Chunking:
        _, n, p = data.x.shape
        return Chunking(max(int(CHUNK_WORK / (plan.slots * (n + 100) * (p + 3) ** 2)), 1), [ALL])

    def solve(
        self, data: Data, candidates: Candidates, models: slice | Indices, plan: Plan, n_jobs: int
    ) -> list[NormalSolutions]:
        def result(clouds: Clouds, discrete: Any) -> Covariance:
            origin = Origin(self, candidates, 0, FixedBeta((clouds.beta.item(),)), plan.method)
            return Covariance(clouds.data, clouds, discrete, None, origin)

        data, solved = with_own_rows(data), []
        for grid in plan.grids or [None]:
            found = fit_clouds(data, plan, grid, self._absent_weight)
            if self._needs_more_rows and (few := _live_rows(data) <= data.x.shape[2]) is not False:
                found.status[np.broadcast_to(few, len(data.y))] = INVALID
            solved.append(NormalSolutions(data, found, plan, result))
        return solved

    def review(self, choice: Choice, n_jobs: int) -> Iterable[tuple[Replicates, Choice]]:
        """An exact fit is made again, within its plane."""
        scores = choice.scores
        if EXACT_FIT not in scores.status.tobytes():
            return ((ALL, choice),)
        flat_fits = np.full(scores.best.shape, None)
        for replicate in np.flatnonzero(choice.status == EXACT_FIT).tolist():
            _, status, inner = flat_fits[replicate, 0] = _fit_within_plane(choice.one(replicate))
            if inner is not None:
                scores.per_model["beta"][replicate] = inner.beta
            if status != CONVERGED:
                scores.status[replicate] = status
                scores.values[replicate] = scores.best[replicate] = np.inf
        scores.per_model["flat_fit"] = flat_fits
        return ((ALL, Choice(choice.task(), choice.rule, choice.candidates, scores)),)

    def result(self, choice: Choice, model: int) -> Covariance:
        plane, inner, flat_fits = None, choice, choice.scores.per_model.get("flat_fit")
        if flat_fits is not None and flat_fits.item() is not None:
            plane, _, inner = flat_fits.item()
        origin = Origin(self, choice.candidates, 0, choice.rule, choice.asked)
        if inner is None:
            return Covariance(choice.data, _one_point(choice), (), plane, origin)
        values, criterion = None, choice.rule.criterion
        if criterion is not None:
            values = Table(beta=np.array(criterion.betas), value=inner.values()[0, 0])
        discrete = inner.scores.per_replicate["discrete"][0]
        return Covariance(choice.data, clouds_of(inner), discrete, plane, origin, values)

    def best(self, choice: Choice) -> Covariance:
        cloud = super().best(choice)
        _check_range(cloud.clouds.covariance[0], cloud.covariance)
        return cloud

    def failure(self, choice: Choice) -> FitError:
        data, rule, status = choice.data, choice.rule, choice.status.item()
        if self._needs_more_rows and (rows := _live_rows(data)) <= data.x.shape[2]:
            counted = "" if data.weights is None else " of positive weight, and a total weight,"
            return FitError(
                f"a covariance needs more rows{counted} than columns, but n = {np.min(rows):g} and "
                f"p = {data.x.shape[2]}{data.describe_dropped_rows('; ')}"
            )
        if status == INVALID:
            reason = (
                "a value is over 1e100 times its column's spread, which only a robust fit bears"
            )
            if rule.criterion is not None:
                reason = f"the criterion rules out every beta, or {reason}"
        elif status == COLLAPSED:
            reason = "it closes in on a minority of the rows; use a smaller beta, or beta='auto'"
            if isinstance(rule, AutoBeta):
                reason = "the rows differ in size by more than the digits of a double"
        else:
            reason = "the descent reached no minimum"
        at = f" at beta = {rule.betas[0]:g}" if isinstance(rule, FixedBeta) else ""
        return FitError(f"there is no covariance{at}: {reason}", STATUSES[status])

    def estimates(self, choice: Choice) -> NormalEstimates:
        return NormalEstimates(self, choice)

    def bounds(self, candidates: Candidates) -> Floats:
        return parameter_bounds(column_count(candidates))

    def parameters_in(self, value: Any, candidates: Candidates) -> Mapping[str, float] | None:
        p, names = column_count(candidates), candidates.names(candidates.all_columns)
        if hasattr(value, "location_") and hasattr(value, "covariance_"):  # as scikit-learn's have
            value = value.location_, value.covariance_
        if isinstance(value, np.ndarray) and value.shape == (p,):
            return dict(zip(names[:p], value.tolist(), strict=True))
        if isinstance(value, np.ndarray) and value.shape == (p, p):
            return dict(zip(names[p:], packed(np.zeros(p), value)[p:].tolist(), strict=True))
        if isinstance(value, tuple | list) and [*map(np.shape, value)] == [(p,), (p, p)]:
            own = packed(to_floats(value[0], "a location"), to_floats(value[1], "a covariance"))
            return dict(zip(names, own.tolist(), strict=True))
        return None


class OfAnyRows(MultivariateNormal):
    """With no more rows than columns, the fit is the plane through them."""

    _needs_more_rows = False

    def __init__(self, absent_weight: float = 0.0) -> None:
        self._absent_weight = absent_weight


def _plane_of(exact: Choice) -> Plane:
    own = exact.scores.per_model
    return Plane.of_flat_fit(own["location"][0, 0], own["whitening"][0, 0], own["flat"][0, 0])


def _fit_within_plane(exact: Choice) -> tuple[Plane, int, Choice | None]:
    """The plane of one exact fit; and the status and the fit of its free columns, if it has any."""
    data, plane, weights = exact.data, _plane_of(exact), exact.data.frequencies()[None]
    while True:
        kept = np.where(plane.is_off(data.x[0]), 0.0, weights)
        if kept.sum() <= weights.sum() / 2:  # the plane was only the rounding of far larger values
            return plane, COLLAPSED, None
        if not (names := tuple(map(data.schema.name, plane.free.tolist()))):
            return plane, CONVERGED, None
        design = Design(Schema(len(names), True, names))
        free = data._replace(design=design, x=data.x[..., plane.free], weights=kept)
        task = exact.task()._replace(data=free, search=candidates_of(design.schema))
        ((_, _, inner),) = choose(OfAnyRows(weights.sum() - kept.sum()), task)
        if (status := inner.status.item()) != EXACT_FIT:
            return plane, status, inner
        plane = plane.narrowed(_plane_of(inner))


def _one_point(exact: Choice) -> Clouds:
    """No column is free, so there is nothing left to fit."""
    data, vector, matrix = exact.data, np.empty((1, 0)), np.empty((1, 0, 0))
    no_columns, no_rows = data._replace(x=data.x[..., :0]), np.zeros(data.shape, bool)
    return Clouds(no_columns, exact.method.divergence, exact.beta, vector, matrix, matrix, no_rows)
