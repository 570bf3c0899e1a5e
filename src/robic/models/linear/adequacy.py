"""Plain notes on how a fit's model falls short of its data."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from robic._typing import Floats, Indices
from robic.data.schema import Term
from robic.families.counts import Counts
from robic.models.linear.estimate import Estimate
from robic.results.goodness import row_quantiles

LEVEL = 0.001  # of each test, so that adequate models seldom get a note
CRITICAL = 3.29  # the two-sided normal quantile of that level
MOST_ROWS = 20_000  # the tests take no more: any fault that matters is plain in so many
# In large samples a fault must also matter.
LEAST_CURVATURE = 0.02  # a square's share of the weighted residual sum of squares
LEAST_TREND = 0.15  # the spread of the typical size of a residual, over its mean
LEAST_SKEWNESS = 0.3
LEAST_EXCESS = 1.25  # of zeros or of variance, over what the model expects
LEAST_DOF = 20  # with fewer, an exponential sample often looks too even
MANY_OUTLIERS = 0.25  # of the rows: more than a contamination usually holds
TIED_SHARE = 0.25  # as in fitting/ties.pxd
LEAST_ONE_SIDED = 6  # outliers of one sign: by chance, 3% of the time
ONE_SIDED_SHARE = 0.9  # of the outliers: a large sample has some on each side by chance
CLUSTER_SHARE = 0.8  # of the outliers
FITTED = "the fitted value"


def tied_response(y: Floats, weights: Floats) -> tuple[float, float]:
    """The commonest value, and its total weight."""
    values, codes = np.unique(y, return_inverse=True)
    totals = np.bincount(codes, weights)
    return values[totals.argmax()], totals.max()


def _thinned(estimate: Estimate) -> tuple[Estimate, Indices]:
    """The same estimate on its rows of positive weight, evenly thinned if they are many."""
    live = np.flatnonzero(estimate.frequency)
    step = math.ceil(len(live) / MOST_ROWS)
    rows, is_all_live = live[::step], len(live) == len(estimate.frequency)
    if is_all_live and step == 1:
        return estimate, rows
    picked = np.s_[::step] if is_all_live else rows  # a slice copies nothing of a very wide X
    arrays: Any = {name: array[:, picked] for name, array in estimate.data.arrays().items()}
    total = estimate.frequency[rows].sum()
    verdicts = {name: getattr(estimate, name) for name in ("set_aside", "outlier_probability")}
    own: Any = {name: array[rows] for name, array in verdicts.items() if array is not None}
    return replace(estimate, data=estimate.data._replace(**arrays), total_weight=total, **own), rows


class Adequacy:
    """Each test yields a note, or nothing. `rows` are those of the data that the tests use."""

    def __init__(self, estimate: Estimate) -> None:
        estimate, self.rows = _thinned(estimate)
        self.estimate, self.family = estimate, estimate.method.family
        self.f, self.inliers = estimate.frequency, estimate.inliers
        self.residuals = np.nan_to_num(estimate.pearson_residuals()).clip(-1e100, 1e100)
        linear = estimate.linear
        columns = linear.columns[~np.isnan(linear.coef[0])]
        skip = int(estimate.data.schema.intercept)
        x = estimate.data.x
        design = linear.design(x[0])[:, skip:]
        self.names = [*map(repr, linear.candidates.names(columns)[skip:])]
        self.is_polynomial = linear.candidates.polynomial and bool(self.names)
        # A spline's columns mean nothing to the reader, so its term and its variable stand in.
        self.splines: dict[int, Term] = {}
        if not self.is_polynomial and (bases := estimate.data.basis_terms()):
            own = enumerate(linear.candidates.predictors(columns))
            self.splines = {at: bases[column] for at, column in own if column in bases}
        if len(self.names) > 1:
            design = np.column_stack([design, linear.standardised(x)[0]])
            self.names.append(FITTED)
        self.directions = design.clip(-1e50, 1e50)

    def _axes(self) -> tuple[list[str], Floats]:
        """The directions along which a region can be named, (rows, names)."""
        data, plain = (
            self.estimate.data,
            [i for i in range(len(self.names)) if i not in self.splines],
        )
        if not self.splines or data.design.encoding is None or data.row_info.sources is None:
            return self.names, self.directions
        columns = [column for term in self.splines.values() for column in term.columns]
        sources = [
            name for name in data.design.encoding.sources(columns) if name in data.row_info.sources
        ]
        values = [data.row_info.sources[name][self.rows] for name in sources]
        names = [*map(repr, sources), *(self.names[i] for i in plain)]
        return names, np.column_stack([*values, self.directions[:, plain]])

    def notes(self) -> list[str]:
        tests = [self._outliers, self._clustered, self._curved]
        if self.family.location_scale:
            tests += [self._skewed, self._unequal]
        else:
            tests += [self._overdispersed, self._many_zeros]
        if not isinstance(self.family, Counts):
            tests.append(self._tied)
        with np.errstate(all="ignore"):
            return [note for test in tests for note in test()]

    def _outliers(self) -> Iterator[str]:
        flagged = self.f * ~self.inliers
        if (share := flagged.sum() / self.f.sum()) > MANY_OUTLIERS:
            yield f"{share:.0%} of the rows are flagged: they may be a second group, not errors"
        above = flagged @ (self.residuals > 0)
        if self.family.location_scale and (total := flagged.sum()) >= LEAST_ONE_SIDED:
            for side, count in (("above", above), ("below", total - above)):
                if count >= ONE_SIDED_SHARE * total:
                    nearly = "nearly " * bool(count < total * (1 - 1e-9))
                    yield f"{nearly}every outlier lies {side} the fit"

    def _regions(self, flagged: Floats) -> Iterator[tuple[str, float, float]]:
        """Each factor's level, and each end of a direction, that holds most of the outliers.

        With it come the weight of its outliers and that of all its rows.
        """
        for name, values in (self.estimate.data.row_info.categories or {}).items():
            codes = values.codes[self.rows]
            held = np.bincount(codes, flagged)
            if held[code := held.argmax()] >= CLUSTER_SHARE * flagged.sum():
                level = values.categories.tolist()[code]
                yield f"in level {level!r} of {name!r}", held[code], self.f @ (codes == code)
        names, axes = self._axes()
        for side, sign in (("low", 1), ("high", -1)):
            ends = sign * axes
            cuts = row_quantiles(ends[~self.inliers], CLUSTER_SHARE, flagged[~self.inliers])
            within = (ends <= cuts).astype(float)
            places = [f"where {name} is {side}" for name in names]
            yield from zip(places, flagged @ within, self.f @ within, strict=True)

    def _clustered(self) -> Iterator[str]:
        """The chance that so many of the outliers lie in one region is at most a binomial tail."""
        from scipy.special import betainc

        flagged = self.f * ~self.inliers
        if (count := flagged.sum()) < 3 or not self.names:
            return
        places, *weights = zip(*self._regions(flagged), strict=True)
        held, share = np.array(weights[0]), np.array(weights[1]) / self.f.sum()
        chance = np.where(share <= 0.5, betainc(held, count - held + 1, share), 1)
        if chance.min() < 10 * LEVEL / len(chance):  # it is a bound, so the level is looser
            yield f"most outliers lie {places[chance.argmin()]}: the model may not hold there"

    def missing_terms(self, weight: Floats) -> Floats:
        """The square of each column, and of the fitted value; or a polynomial's next two powers."""
        if self.is_polynomial:
            degree = len(self.names) - (FITTED in self.names)
            return self.directions[:, :1] ** np.array([degree + 1, degree + 2])
        return (self.directions - weight @ self.directions / weight.sum()) ** 2

    def describe_missing_term(self, index: int) -> str:
        if (term := self.splines.get(index)) is not None:
            return f"the residuals curve with {term.label!r}: try more degrees of freedom"
        name, remedy = self.names[0 if self.is_polynomial else index], "its square"
        if self.is_polynomial or name == FITTED:
            remedy = "a higher degree" if self.is_polynomial else "products of the predictors"
        return f"the residuals curve with {name}: try {remedy}"

    def _curved(self) -> Iterator[str]:
        """A sandwich score test for each of the `missing_terms`."""
        from scipy.special import chdtri

        own, f = self.estimate.own, self.f * self.inliers
        score, weight = own.score * f, own.irls_weight * f
        if not (self.names and weight.sum() > 0):
            return
        design, terms = self.estimate.basis[0], self.missing_terms(weight)
        weighted = design.T * weight
        if not np.isfinite(normal := weighted @ np.hstack([design, terms])).all():
            return
        p = design.shape[1]
        new = terms - design @ np.linalg.lstsq(normal[:, :p], normal[:, p:])[0]
        slope, size = (score @ new) ** 2, weight @ new**2
        statistic = slope / ((score**2 / self.f) @ new**2)
        total = np.nansum(score**2 / weight, where=weight > 0)
        matters = (size > 1e-10 * (weight @ terms**2)) & (slope > LEAST_CURVATURE * total * size)
        statistic = np.where(matters, statistic, 0)
        if statistic.max() > chdtri(1, LEVEL / len(statistic)):
            yield self.describe_missing_term(int(statistic.argmax()))

    def _skewed(self) -> Iterator[str]:
        f, residuals = self.f[self.inliers], self.residuals[self.inliers]
        centred = residuals - f @ residuals / f.sum()
        skewness = np.sqrt(f.sum()) * (f * centred @ centred**2) / (f @ centred**2) ** 1.5
        if abs(skewness) > max(LEAST_SKEWNESS, CRITICAL * np.sqrt(6 / f.sum())):
            effect = "a robust fit lies nearer their mode than their mean"
            if not self.estimate.beta:
                effect = "the intervals for new rows, which assume normal noise, are misplaced"
            side = "right" if skewness > 0 else "left"
            yield f"the residuals are skewed to the {side}, so {effect}"

    def _unequal(self) -> Iterator[str]:
        """Koenker's test, on the sizes of the inliers' residuals."""
        from scipy.special import chdtri

        estimate, f = self.estimate, self.f[self.inliers]
        if estimate.variance is not None or estimate.trend is not None or estimate.rank < 2:
            return
        root, sizes = np.sqrt(f), abs(self.residuals[self.inliers])
        design = np.column_stack([root, estimate.basis[0][self.inliers] * root[:, None]])
        if not np.isfinite(design).all():
            return
        mean = f @ sizes / f.sum()
        explained = np.sum((design @ np.linalg.lstsq(design, (sizes - mean) * root)[0]) ** 2)
        statistic = f.sum() * explained / max(f @ (sizes - mean) ** 2, np.finfo(float).tiny)
        is_clear = statistic > chdtri(estimate.rank - 1, LEVEL)
        if is_clear and explained > f.sum() * (LEAST_TREND * mean) ** 2:
            yield "the size of the residuals changes with the predictors, but the fit has one scale"

    def _tied(self) -> Iterator[str]:
        value, count = tied_response(self.estimate.data.y[0], self.f)
        if count > max(TIED_SHARE * self.f.sum(), 2, self.f.max()):
            yield (
                f"{count / self.f.sum():.0%} of the responses are {value:g}: a continuous model "
                "is doubtful for this data"
            )

    def _overdispersed(self) -> Iterator[str]:
        """By Pearson's statistic, with each residual capped at 3."""
        estimate, dof = self.estimate, self.f.sum() - self.estimate.rank
        is_binary = self.family.has_trials and estimate.trials.max() == 1
        if self.family.has_dispersion or is_binary or (wide := self.family.wide()) is None:
            return
        f = self.f * (self.inliers | (not estimate.beta))
        squares = np.minimum(self.residuals**2, 9)
        ratio = f @ squares / max(f.sum() - estimate.rank, 1)
        bound = max(LEAST_EXCESS, 1 + CRITICAL * np.sqrt(2 / dof))
        # Only the gamma can be narrower. The cap takes up to 40% off an exponential's squares.
        is_less = not isinstance(self.family, Counts) and dof >= LEAST_DOF and ratio < 0.6 / bound
        if ratio > bound or is_less:
            way = "less" if is_less else "more"
            yield f"the responses vary {way} than this family allows: try family={wide.name!r}"

    def _many_zeros(self) -> Iterator[str]:
        y, law = self.estimate.response_and_law
        if not (zeros := self.f @ (y == 0)):
            return
        if not isinstance(self.family, Counts):
            if self.family.kernel(False).log_response:
                yield "zeros count as half of the least positive response, on the log scale"
            return
        chance = self.family.at_most(np.zeros(len(y)), law)
        expected, error = self.f @ chance, np.sqrt(self.f @ (chance * (1 - chance)))
        if zeros > max(LEAST_EXCESS * expected, expected + CRITICAL * error, 2):
            yield (
                f"{zeros / self.f.sum():.0%} of the responses are zero, where the fit expects "
                f"{expected / self.f.sum():.0%}: the zeros may have a cause of their own"
            )
