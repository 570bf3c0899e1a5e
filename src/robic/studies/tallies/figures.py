"""The figures that a study reports, with their Monte Carlo errors and paired differences.

Each figure is a function of the means of a few terms per replicate, so it needs only `Moments`.
Its Monte Carlo standard error follows by the delta method. The figures are those of Morris, White
and Crowther (2019); docs/measures.md says where an error differs from theirs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robic._typing import Floats, Indices
from robic.studies.tallies.moments import Moments

# From the terms' means, (k, ...), and their count, to the figure and its gradient, (k, ...).
Formula = Callable[[Floats, Indices], tuple[Floats, Floats]]


class FigureValues(NamedTuple):
    """One figure in each of some cells."""

    value: Floats
    mcse: Floats
    replicates: Indices  # the number that it rests on


def _over(numerator: Floats | float, denominator: Floats) -> Floats:
    """0 where the denominator is: a root that is exactly 0 has no Monte Carlo error."""
    return np.where(denominator == 0, 0.0, numerator / denominator)


def root_mean(means: Floats, count: Indices) -> tuple[Floats, Floats]:
    """Of one term, a square."""
    root = np.sqrt(means)
    return root[0], _over(0.5, root)


def standard_deviation(means: Floats, count: Indices) -> tuple[Floats, Floats]:
    """Of two terms: a deviation and its square."""
    mean, mean_square = means
    unbiased = count / (count - 1)
    value = np.sqrt(unbiased * np.maximum(mean_square - mean**2, 0))
    return value, _over(unbiased * np.array([-mean, np.full_like(mean, 0.5)]), value)


def ratio_of_errors(means: Floats, count: Indices) -> tuple[Floats, Floats]:
    """`root_mean` of the first of three terms, over `standard_deviation` of the other two."""
    stated, stated_gradient = root_mean(means[:1], count)
    actual, actual_gradient = standard_deviation(means[1:], count)
    ratio = stated / actual
    return ratio, np.concatenate([stated_gradient, -ratio * actual_gradient]) / actual


class Figure(NamedTuple):
    """How a figure follows from its terms. By default it is the mean of one."""

    formula: Formula | None = None
    terms: int = 1
    is_share: bool = False  # its term is 0 or 1, so its error is the binomial one


MEAN, SHARE = Figure(), Figure(is_share=True)


class FigureTally:
    """One figure for every rule and for every pair of rules, in each of `width` columns."""

    def __init__(self, figure: Figure, rules: int, width: int) -> None:
        self._figure = figure
        self._alone = Moments(figure.terms, (rules, width))
        # Each rule is paired with all later ones. A pair's terms are the differences, which keeps
        # the digits of rules that nearly agree; a formula needs the later rule's own terms too.
        terms = figure.terms * (2 if figure.formula else 1)
        self._paired = [Moments(terms, (later, width)) for later in range(rules - 1, 0, -1)]

    @np.errstate(all="ignore")
    def add(self, terms: Floats) -> None:
        """`terms` is (k, rules, width, replicates)."""
        self._alone.add(terms)
        for first, moments in enumerate(self._paired):
            later = terms[:, first + 1 :]
            differences = terms[:, first, None] - later
            moments.add(
                np.concatenate([differences, later]) if self._figure.formula else differences
            )

    @np.errstate(all="ignore")
    def alone(self) -> FigureValues:
        """Arrays of shape (rules, width)."""
        moments, formula = self._alone, self._figure.formula or _mean
        value, gradient = formula(moments.means, moments.count)
        error = moments.standard_error(gradient, lost=0 if self._figure.is_share else 1)
        return FigureValues(value, np.where(np.isfinite(value), error, np.nan), moments.count)

    @np.errstate(all="ignore")
    def difference(self, rule: int, other: int) -> FigureValues:
        """Arrays of shape (width,): the figure of `rule` less that of `other`, where both count."""
        if rule == other:
            count = self._alone.count[rule]
            zero = np.where(count, 0.0, np.nan)
            return FigureValues(zero, zero, count)
        first, later = sorted((rule, other))
        moments, formula = self._paired[first], self._figure.formula
        if formula is None:
            value, gradient = _mean(moments.means, moments.count)
        else:
            differences, of_later = np.split(moments.means, 2)
            value, gradient = formula(of_later + differences, moments.count)
            later_value, later_gradient = formula(of_later, moments.count)
            value = value - later_value
            gradient = np.concatenate([gradient, gradient - later_gradient])
        row, error = later - first - 1, moments.standard_error(gradient)
        return FigureValues(
            value[row] if rule == first else -value[row], error[row], moments.count[row]
        )


def _mean(means: Floats, count: Indices) -> tuple[Floats, Floats]:
    return means[0], np.ones_like(means)
