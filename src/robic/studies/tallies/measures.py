"""Running summaries of the measures that a study was asked for: each one's terms per replicate."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from robic._typing import Floats
from robic.studies.records import Measured
from robic.studies.tallies import figures
from robic.studies.tallies.figures import MEAN, SHARE, Figure, FigureTally

COEFFICIENT_FIGURES = {
    "bias": MEAN,
    "empirical_se": Figure(figures.standard_deviation, 2),
    "rmse": Figure(figures.root_mean),
    "inclusion": SHARE,
}
INTERVAL_FIGURES = {
    "model_se": Figure(figures.root_mean),
    "se_ratio": Figure(figures.ratio_of_errors, 3),
    "coverage": SHARE,
    "width": MEAN,
    "rejection": SHARE,
}
SUPPORT_FIGURES = {"true_positive": MEAN, "false_positive": MEAN, "exact": SHARE}
# The value of `measures` that gives each figure.
GROUP_OF = (
    dict.fromkeys(COEFFICIENT_FIGURES, "coefficients")
    | dict.fromkeys(INTERVAL_FIGURES, "intervals")
    | dict.fromkeys(SUPPORT_FIGURES, "support")
)

Terms = Iterator[tuple[str, list[Floats]]]  # each array is (rules, columns, replicates)


def _where_known(term: Any, estimate: Floats) -> Floats:
    return np.where(np.isnan(estimate), np.nan, term)


class MeasureTally:
    """`measures` is the entry of that name in a study's settings: see `Measures.described`."""

    def __init__(self, rules: int, measures: dict[str, Any]) -> None:
        self.names: list[str] = measures["coefficients"] or []
        self.own: list[str] = list(measures["own"])
        self._support = measures["support"]
        per_coefficient = COEFFICIENT_FIGURES if self.names else {}
        if measures["intervals"]:
            per_coefficient = per_coefficient | INTERVAL_FIGURES
        per_rule = SUPPORT_FIGURES if self._support else {}
        if not self._support:  # the models share no coefficients to choose among
            per_coefficient = {k: v for k, v in per_coefficient.items() if k != "inclusion"}

        def tallies(kinds: dict[str, Figure], width: int) -> dict[str, FigureTally]:
            return {name: FigureTally(figure, rules, width) for name, figure in kinds.items()}

        self.per_coefficient = tallies(per_coefficient, len(self.names))
        self.support = tallies(per_rule, 1)
        self.own_figures = tallies(dict.fromkeys(self.own, MEAN), 1)
        self.truth: Floats | None = None  # (coefficients,); NaN where it differs by replicate
        self.origin: Floats | None = None

    @np.errstate(all="ignore")
    def add(self, measured: Measured) -> None:
        # With the replicates last, every sum runs along memory.
        block = {name: np.moveaxis(values, 0, -1).copy() for name, values in measured.items()}
        for column, tally in enumerate(self.own_figures.values()):
            tally.add(block["own"][None, :, column, None])
        if not self.names:
            return
        truth = measured["truth"][0] if self.truth is None else self.truth
        self.truth = np.where((measured["truth"] == truth).all(0), truth, np.nan)
        for name, terms in self._coefficient_terms(block):
            self.per_coefficient[name].add(np.array(terms))
        for name, terms in self._support_terms(block) if self._support else ():
            self.support[name].add(np.array(terms))

    def _deviations(self, errors: Floats) -> Floats:
        """From each cell's first error, so that a large bias does not cancel in the squares."""
        first = np.take_along_axis(errors, np.isnan(errors).argmin(-1)[..., None], -1)
        known = first if self.origin is None else self.origin
        self.origin = np.where(np.isnan(known), first, known)
        return errors - self.origin

    def _coefficient_terms(self, block: Measured) -> Terms:
        coef, truth = block["coef"], block["truth"]
        errors = coef - truth
        deviations = self._deviations(errors)
        spread = [deviations, deviations**2]
        yield "bias", [errors]
        yield "empirical_se", spread
        yield "rmse", [errors**2]
        if self._support:
            yield "inclusion", [_where_known(block["included"], coef)]
        if "stderr" in block:
            variance, lower, upper = block["stderr"] ** 2, block["lower"], block["upper"]
            width = upper - lower
            yield "model_se", [variance]
            yield "se_ratio", [variance, *spread]
            yield "coverage", [_where_known((lower <= truth) & (truth <= upper), width)]
            yield "width", [width]
            yield "rejection", [_where_known((lower > 0) | (upper < 0), width)]

    def _support_terms(self, block: Measured) -> Terms:
        slopes = slice(int(self._support["intercept"]), None)
        included, relevant = block["included"][:, slopes], block["truth"][slopes] != 0
        if self._support["by degree"]:  # a polynomial needs every power below its highest
            relevant = np.logical_or.accumulate(relevant[::-1])[::-1]
        unknown = np.isnan(block["coef"]).all(1)
        for name, term in (
            ("true_positive", (included & relevant).sum(1) / relevant.sum(0)),
            ("false_positive", (included & ~relevant).sum(1) / (~relevant).sum(0)),
            ("exact", (included == relevant).all(1)),
        ):
            yield name, [np.where(unknown, np.nan, term)[:, None]]
