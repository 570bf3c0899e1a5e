"""A fitted law as a SciPy distribution, where SciPy has no fast tails or quantiles for it.

The quadrature's nodes resolve the density, so a fine grid between them gives its distribution
function to about 1e-6.
"""

from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit, logit

from robic._typing import Floats
from robic.models.density.law import DensityLaw

PARTS = 64  # of the gap between two nodes
REMOTE = 1e-6  # a moment is infinite if the tails beyond this probability...
REMOTE_SHARE = 0.05  # ...hold this much of it
LAST_TAIL = 1e-12  # of a count's probability, which the table may leave out
LARGEST_COUNT = 2.0**53  # that a float holds exactly


def _with_long_tail(nodes: Floats, law: DensityLaw, parameters: Floats) -> Floats:
    """A count's nodes end where p^(1 + beta) has no more to add, but a power law's p goes on."""
    loc, reach = law.layout.loc_and_scale(parameters)[0], nodes[-1] - nodes[0] + 1
    while nodes[-1] + reach < min(law.layout.support[1], LARGEST_COUNT):
        if not reach * np.exp(law.log_density(loc + nodes[-1:], parameters)).item() > LAST_TAIL:
            break
        nodes, reach = np.append(nodes, nodes[-1] + reach), 2 * reach
    return nodes


def _subdivided(nodes: Floats, support: tuple[float, float], discrete: bool) -> Floats:
    """Evenly in the log of the distance to an end, as the nodes are."""

    def between(values: Floats) -> Floats:
        return np.interp(np.arange(0, len(values) - 1, 1 / PARTS), np.arange(len(values)), values)

    low, high = support
    if discrete:
        return np.unique(np.rint(np.append(between(nodes), nodes[-1])))
    if np.isfinite(low) and np.isfinite(high):
        grid = low + (high - low) * expit(between(logit((nodes - low) / (high - low))))
    elif np.isfinite(low) or np.isfinite(high):
        end, side = (low, 1) if np.isfinite(low) else (high, -1)
        grid = end + side * np.exp(between(np.log(np.abs(nodes - end))))
    else:
        grid = between(nodes)
    return np.unique(grid[np.isfinite(grid)])


class Tabulated:
    """The methods that define either kind of SciPy distribution."""

    def tabulate(self, law: DensityLaw, parameters: Floats, nodes: Floats, levels: Floats) -> None:
        self.law, self.parameters, layout = law, parameters, law.layout
        loc, scale = layout.loc_and_scale(parameters)
        if layout.discrete:
            nodes = _with_long_tail(nodes, law, parameters)
        self.grid = loc + scale * _subdivided(nodes, layout.support, layout.discrete)
        density = np.exp(law.log_density(self.grid, parameters))
        cells = np.diff(self.grid) * (density[1:] + density[:-1]) / 2
        first = levels[0]
        if layout.discrete:  # a cell holds its upper end and not its lower
            cells += np.diff(density) / 2
            first = max(first, density[0])
        self.mass = np.append(first, cells) / (first + cells.sum())
        self.below = self.mass.cumsum()
        self.above = np.append(self.mass[:0:-1].cumsum()[::-1], 0)

    def _log_density(self, y: Floats) -> Floats:
        return self.law.log_density(np.ravel(y), self.parameters).reshape(np.shape(y))

    def _density(self, y: Floats) -> Floats:
        return np.exp(self._log_density(y))

    def _whole(self, y: Floats) -> Floats:
        return np.floor(y) if self.law.layout.discrete else y

    def _cdf(self, y: Floats) -> Floats:
        return np.interp(self._whole(y), self.grid, self.below, left=0)

    def _sf(self, y: Floats) -> Floats:
        return np.interp(self._whole(y), self.grid, self.above, left=1)

    def _ppf(self, level: Floats) -> Floats:
        return -self._whole(-np.interp(level, self.below, self.grid))

    def _isf(self, level: Floats) -> Floats:
        return -self._whole(-np.interp(-level, -self.above, self.grid))

    def _munp(self, order: int) -> float:
        if (exact := self.law.moment(self.parameters, int(order))) is not None:
            return exact
        before = np.append(self.grid[0], self.grid[:-1] + self.law.layout.discrete)
        with np.errstate(all="ignore"):
            terms = np.where(self.mass > 0, self.mass * ((before + self.grid) / 2) ** order, 0)
        remote = np.abs(terms[np.minimum(self.below, self.above + self.mass) < REMOTE]).sum()
        return terms.sum() if remote <= REMOTE_SHARE * np.abs(terms).sum() < np.inf else np.inf


class TabulatedContinuous(Tabulated, stats.rv_continuous):
    _logpdf, _pdf = Tabulated._log_density, Tabulated._density


class TabulatedDiscrete(Tabulated, stats.rv_discrete):
    _logpmf, _pmf = Tabulated._log_density, Tabulated._density


def tabulated(law: DensityLaw, parameters: Floats, nodes: Floats, levels: Floats) -> Any:
    """Frozen, so that its methods take no parameters."""
    loc, scale = law.layout.loc_and_scale(parameters)
    low, high = (loc + scale * end for end in law.layout.support)
    kind = TabulatedDiscrete if law.layout.discrete else TabulatedContinuous
    distribution = kind(a=low, b=high, name="fitted")
    frozen = distribution()  # which holds a new instance
    frozen.dist.tabulate(law, parameters, nodes, levels)
    return frozen
