"""Runs the kernels, and fits again within the plane where the rows lie on one."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from robic._core.backend import kernels
from robic._core.parallel import check_cancelled
from robic._input.problem import Problem
from robic._input.schema import Schema
from robic._options import Method
from robic.criteria.base import AutoBeta, Criterion, FixedBeta
from robic.errors import COLLAPSED, CONVERGED, EXACT_FIT
from robic.multivariate.choice import choose
from robic.multivariate.estimates import Estimates
from robic.multivariate.plane import Plane
from robic.multivariate.solutions import Solutions


def _fits(data: Problem, found: kernels.CovarianceArrays, method: Method, *place: Any) -> Solutions:
    """`place` indexes the replicates and the betas."""
    fits = Estimates(
        data.x, data.weights, method.gamma, found.beta[place], found.location[place],
        found.covariance[place], found.whitening[place], found.set_aside,
    )  # fmt: skip
    return Solutions(found.status[place], fits, found.flat[place], found.discrete, None)


def _keep_lower(
    data: Problem, found: kernels.CovarianceArrays, other: kernels.CovarianceArrays, method: Method
) -> None:
    """Where `other` converged to less loss, its fit replaces the one in `found`."""
    for slot, beta in enumerate(found.beta[0].tolist()):
        own, rival = (_fits(data, each, method, slice(None), slot) for each in (found, other))
        fits, rows = rival.estimates, rival.estimates.frequencies.sum(1)
        with np.errstate(all="ignore"):
            in_own_unit = fits.log_unit - own.estimates.log_unit
            is_lower = fits.in_units(2 * fits.loss(beta), beta, in_own_unit, rows) < (
                2 * own.estimates.loss(beta)
            )
        wins = (rival.status == CONVERGED) & np.where(
            own.status == CONVERGED, is_lower, own.status != EXACT_FIT
        )
        for name in ("status", "location", "covariance", "whitening", "flat", "captured"):
            getattr(found, name)[wins, slot] = getattr(other, name)[wins, slot]


def solve(data: Problem, rule: Criterion, method: Method, absent_weight: float = 0.0) -> Solutions:
    """`absent_weight` is that of rows which are left out, but count against a majority."""
    betas = () if isinstance(rule, AutoBeta) else rule.betas

    def descend(from_mle: bool) -> kernels.CovarianceArrays:
        return kernels.fit_covariances(
            data.x, data.weights, method.gamma, betas, from_mle, absent_weight, check_cancelled
        )

    found = descend(from_mle=method.start == "mle")
    if method.start == "lowest":
        _keep_lower(data, found, descend(from_mle=True), method)
    at = partial(_fits, data, found, method)
    if isinstance(rule, (AutoBeta, FixedBeta)):
        return at(slice(None), 0)
    grid = [at(slice(None), slot) for slot in range(len(betas))]
    slots, status, values = choose(rule, data, grid, found.captured, method)
    return at(np.arange(len(data.x)), slots)._replace(status=status, values=values)


def _plane_of(exact: Solutions) -> Plane:
    fit = exact.estimates
    return Plane.of_flat_fit(fit.location[0], fit.whitening[0], exact.flat[0])


def solve_within_plane(
    data: Problem, exact: Solutions, rule: Criterion, method: Method
) -> tuple[Plane, Solutions]:
    """The plane of one exact fit, and the fit of its free columns to the rows that lie on it."""
    plane, weights = _plane_of(exact), exact.estimates.frequencies
    while True:
        kept = np.where(plane.is_off(data.x[0]), 0.0, weights)
        if kept.sum() <= weights.sum() / 2:  # the plane was only the rounding of far larger values
            return plane, exact._replace(status=np.array([COLLAPSED], np.int8))
        names = tuple(map(data.schema.name, plane.free.tolist()))
        free = replace(
            data, x=data.x[..., plane.free], weights=kept, schema=Schema(len(names), True, names)
        )
        if not names:
            return plane, _at_one_point(free, exact.estimates)
        inner = solve(free, rule, method, weights.sum() - kept.sum())
        if inner.status[0] != EXACT_FIT:
            return plane, inner
        plane = plane.narrowed(_plane_of(inner))


def _at_one_point(data: Problem, exact: Estimates) -> Solutions:
    """No column is free, so there is nothing left to fit."""
    vector, matrix, no_rows = np.empty((1, 0)), np.empty((1, 0, 0)), np.zeros(data.y.shape, bool)
    fit = Estimates(data.x, data.weights, exact.gamma, exact.beta, vector, matrix, matrix, no_rows)
    return Solutions(np.array([CONVERGED], np.int8), fit, vector > 0, vector > 0, None)
