"""Criteria that find the true model as the data grows."""

from dataclasses import dataclass

import numpy as np

from robic import _limits
from robic._typing import Floats, Indices
from robic.criteria.base import DEFAULT_BETAS, Contenders, GuardedCriterion
from robic.criteria.evidence import Evidence, Request
from robic.criteria.information import InformationCriterion

SMALL_SEARCH = 20  # terms: all that `all_subsets` can try
ROWS_PER_TERM = 10  # with as many for each of its terms, a larger search is also small
WIDE_RATIO = 4  # a search this many times larger than a small one pays in full
# Among few rows a useless term gains more than a chi-squared, since the scale falls with each
# parameter. Least squares needs 1 here; a robust fit can also choose its rows.
CROWDING = 1.5
LEAST_SPARE = 0.1  # keeps the charge finite


def wide_share(breadth: int, rows: Floats) -> Floats:
    """The share, from 0 to 1, of the full charge that a search among `breadth` terms pays."""
    excess = max(breadth, 1) / np.maximum(rows / ROWS_PER_TERM, SMALL_SEARCH)
    return np.clip(np.log(excess) / np.log(WIDE_RATIO), 0, 1)


def log_choices(breadth: int, terms: Floats | Indices | int) -> Floats:
    """The log of the number of models with so many terms, or with fewer if those are more."""
    sizes = np.minimum(terms, breadth // 2).astype(np.intp)
    steps = np.arange(sizes.max(initial=0))
    return np.append(0, np.log((breadth - steps) / (steps + 1)).cumsum())[sizes]


def _wide_charge(contenders: Contenders, rise: Floats) -> Floats:
    """What each model of a wide search pays, in traces of one coefficient."""
    parameters, choices = contenders.parameters, log_choices(contenders.breadth, contenders.terms)
    spare = np.maximum(1 - CROWDING * parameters / np.maximum(contenders.rows, 1), LEAST_SPARE)
    return (rise * parameters + 2 * choices) / spare


def _stretch(contenders: Contenders) -> Floats:
    """What puts each model's distance from the best fit on the scale of a deviance.

    A robust loss is bounded, so however much a model gains on a far worse one, the gain could
    never pay for many terms. Each step of the distance is therefore counted in the trace of one
    coefficient at that point, which for a Gaussian model is linear in the loss.
    """
    with np.errstate(all="ignore"):
        distance = contenders.value - contenders.value.min(1, keepdims=True)
        ratio = contenders.coefficient_trace / contenders.unit()
        stretch = distance * (np.log(ratio) / (ratio - 1) - 1)
    return np.where(np.isfinite(stretch), stretch, 0)


@dataclass(frozen=True)
class ConsistentICB(InformationCriterion, GuardedCriterion):
    """A BIC for robust fits, to find the true model. robic's own.

    It is IC_B with the expected trace, whose multiplier rises from 2 to log n + surcharge. A
    trace shrinks as sigma grows, so the rise is charged at a common sigma, or it would favour fits
    that swallow the outliers. At beta = B = 0 this is BIC.

    A search among more than 20 terms, and more than n / 10, also pays for its size.

    Parameters
    ----------
    B : float, default 0.85
        The power of the judging loss. A smaller one fails under heavy contamination.
    betas : iterable of float, default 0.1, 0.3, ..., 1.9
        The robustness levels to choose among.
    surcharge : float, optional
        By default B, since a robust criterion has longer tails in small samples.

    Examples
    --------
    >>> hbk = robic.datasets.hbk()
    >>> robic.select(hbk, "y", robic.all_subsets(), robic.ConsistentICB()).model
    ()
    """

    B: float = 0.85
    betas: tuple[float, ...] = DEFAULT_BETAS
    surcharge: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.surcharge is not None:
            _limits.set_checked(self, surcharge=_limits.real(self.surcharge, "surcharge"))

    @property
    def requests(self) -> tuple[Request, ...]:
        """The expected trace."""
        return (self.unit_request,)

    @property
    def unit_request(self) -> Request:
        """The expected trace also gives that of one coefficient."""
        return Request("expected_trace", self.B)

    def _rise(self, rows: Floats) -> Floats:
        """How far the trace's multiplier lies above 2."""
        surcharge = self.B if self.surcharge is None else self.surcharge
        return np.log(np.maximum(rows, 1)) - 2 + surcharge

    def values(self, evidence: Evidence) -> Floats:
        """Each beta pays for its trace beyond that of the model's best, at the latter's sigma."""
        plain = super().values(evidence)
        trace = evidence.statistics(self.unit_request)["expected_trace"]
        best = np.fmin(plain, np.inf).argmin(2)[..., None]
        ratio = evidence.scale / np.take_along_axis(evidence.scale, best, 2)
        with np.errstate(over="ignore", invalid="ignore"):
            at_common_scale = trace * ratio ** evidence.method.divergence.unit_exponent(self.B)
            excess = at_common_scale - np.take_along_axis(trace, best, 2)
        return plain + self._rise(evidence.rows) * excess

    def _search_share(self, contenders: Contenders) -> Floats:
        """(replicates, 1): 0 for a small search, rising to 1 for one that is wide beside n."""
        return wide_share(contenders.breadth, contenders.rows)

    def joint_penalty(self, contenders: Contenders) -> Floats:
        """Each parameter pays for the trace of one coefficient at the best fit of all."""
        unit, rise = np.nan_to_num(contenders.unit()), self._rise(contenders.rows)
        narrow = rise * unit * contenders.parameters
        if not (share := self._search_share(contenders)).any():
            return narrow
        wide = _stretch(contenders) + unit * _wide_charge(contenders, rise)
        return np.where(share > 0, narrow + share * (wide - narrow), narrow)


@dataclass(frozen=True)
class ExtendedICB(ConsistentICB):
    """`ConsistentICB` for a search among many terms, and the default with `sparse`. robic's own.

    It always charges in full for the size of the search, as Chen and Chen's extended BIC does.

    Parameters
    ----------
    B : float, default 0.5
        The power of the judging loss. At a larger one, a fit gains more by choosing its rows.
    betas : iterable of float, default 0.1, 0.3, 0.6
        The robustness levels to choose among.
    surcharge : float, default 0.0
        On each parameter, besides log n. A negative one admits weaker terms, and more false ones.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, y = rng.normal(size=(80, 2000)), rng.normal(size=80)
    >>> robic.select(X, y, robic.sparse(), robic.ExtendedICB()).model
    ()
    """

    B: float = 0.5
    betas: tuple[float, ...] = (0.1, 0.3, 0.6)
    surcharge: float | None = 0.0

    def _search_share(self, contenders: Contenders) -> Floats:
        return np.ones_like(contenders.rows)
