"""beta="auto" for a law: it is the rule's subject, and the rows that are kept get a mild beta."""

from typing import NamedTuple

import numpy as np

from robic._backend import kernels
from robic._method import GivenStart
from robic._typing import Floats
from robic.data.data import Data
from robic.data.weights import without
from robic.engine import settings
from robic.errors import CONVERGED
from robic.models.density.sample import SortedSample
from robic.models.density.scores import normal_scores
from robic.models.density.search import LawSearch, Trial

NO_WEIGHT = 1e-9  # of a row's frequency; its log-density may be too large for any weight to tame


class AutomaticFit(NamedTuple):
    search: LawSearch  # on the rows that are kept
    trial: Trial
    outlier_probability: Floats | None = None  # of each row of the data
    score: float = -np.inf  # the log-likelihood of the best account, per row


def weight_spread(search: LawSearch, beta: float) -> float:
    """The log of E[w ** 2] / E[w] ** 2 for the weights w = p ** beta, at the solver's point.

    It is infinite where a pole makes the estimate's variance so.
    """
    return search.solver.log_integral(2 * beta) - 2 * search.solver.log_integral(beta)


class _Subject:
    """The law on the values inside its support, for the kernels' rule."""

    def __init__(self, search: LawSearch, robust: Trial) -> None:
        self.search, self.robust, self.last = search, robust, robust
        y, weights = search.sample.condensed_values
        is_inside = search.sample.is_inside(y)
        self.y, self.weights = y[is_inside], weights[is_inside]
        self.rows = kernels.LawRows(self.y, self.weights)

    def refit(self, weights: Floats, is_first: bool) -> tuple[Floats, Floats] | None:
        live, start = weights > NO_WEIGHT * self.weights, self.robust if is_first else self.last
        rows = kernels.LawRows(self.y[live], weights[live])
        self.last = self.search.likeliest(rows, start.position)
        if self.last.status != CONVERGED:
            return None
        return normal_scores(self.search, self.last, self.rows, self.y)

    def judge(self) -> tuple[Floats, float]:
        search, (low, high) = self.search, self.search.sample.core.y[[0, -1]]
        start = ((self.y >= low) & (self.y <= high)) | (not search.method.searches_for_starts)
        return kernels.judge_sample(
            settings.SETTINGS, self.refit, self.y, self.weights, start * 1.0,
            len(search.law.layout.names), search.sample.discrete,
        )  # fmt: skip


def _robust_fit(search: LawSearch) -> Trial:
    """A rough one, which says why if the law cannot be fitted. A pole may forbid the mild beta."""
    mild = settings.SETTINGS.mild_beta
    for beta in mild, mild / 10:
        trial = search.rough_fit(beta)
        if trial.status == CONVERGED or trial.irregular:
            break
    return trial


def _judge_rows(search: LawSearch, robust: Trial, data: Data) -> tuple[Floats, float]:
    """A value on an end of the support, or past it, is good only if it has a finite density."""
    subject, y = _Subject(search, robust), data.y[0]
    own, score = subject.judge()
    probability = np.interp(y, subject.y, own)
    if not (is_inside := search.sample.is_inside(y)).all():
        heights = search.law.log_density(y[~is_inside], search.parameters(robust))
        probability[~is_inside] = ~np.isfinite(heights)
    return probability * (data.frequencies() > 0), score / subject.weights.sum()


def _fit_kept_rows(search: LawSearch, robust: Trial) -> Trial:
    """Maximum likelihood stands if the mild fit fails, or weighs the rows too unevenly."""
    rule = settings.SETTINGS
    likeliest = search.rough_fit(0.0, robust)
    if likeliest.status == CONVERGED:
        search.solver.place(likeliest.position, 1)
        if not weight_spread(search, rule.mild_beta) < rule.weight_spread:
            return search.finish(likeliest)
    mild = search.finish(search.rough_fit(rule.mild_beta, likeliest))
    return mild if mild.status == CONVERGED else search.finish(likeliest)


def fit_automatically(search: LawSearch, data: Data) -> AutomaticFit:
    robust = _robust_fit(search)
    if robust.status != CONVERGED or isinstance(search.method.start, GivenStart):
        return AutomaticFit(search, search.finish(robust))
    probability, score = _judge_rows(search, robust, data)
    if (set_aside := probability > 0.5).any():
        search = search.on(SortedSample(without(data, set_aside), search.law.layout))
    return AutomaticFit(search, _fit_kept_rows(search, robust), probability, score)
