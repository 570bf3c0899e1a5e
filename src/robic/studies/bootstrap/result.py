"""What `bootstrap` returns."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from robic import _limits
from robic._typing import Floats
from robic.errors import STATUSES
from robic.inference.matrices import norms
from robic.inference.student import LARGEST_DOF, t_quantile
from robic.results.selection import SHOWN_MODELS
from robic.results.tables import SHOWN_ROWS, Report, Table, model_text
from robic.studies.bootstrap.neighbours import PlainIntervals
from robic.studies.bootstrap.record import Record


class Bootstrap:
    """The outcomes of R replicates, as `robic.bootstrap` returns them.

    The p columns are those of all the candidates, intercept first; for a fit, its own. Those of a
    covariance are the parameters of `MultivariateNormal`.

    Attributes
    ----------
    names : list of str
        Of the columns.
    estimate : ndarray of shape (p,)
        The coefficients on the data itself.
    coef : ndarray of shape (R, p)
        0 for a column that the replicate's model lacks. NaN where the column is aliased, where the
        replicate failed, and for the parameters of a curve or a density that was not chosen.
    beta : ndarray of shape (R,)
        The one that each replicate chose.
    notes : list of str
        How many replicates failed, if any did.

    Examples
    --------
    >>> phones = robic.datasets.phones()
    >>> boot = robic.bootstrap(robic.fit("calls ~ year", phones), 200)
    >>> list(boot.table())
    ['term', 'coef', 'stderr', 'low', 'high', 'inclusion']
    """

    def __init__(
        self, names: list[str], estimate: Floats, record: Record, plain: PlainIntervals, title: str,
        notes: list[str],
    ) -> None:  # fmt: skip
        self.names, self.estimate, self.notes = names, estimate, notes
        self.coef, self.beta = record.coef, record.beta
        self._record, self._plain, self._title = record, plain, title

    @property
    def status(self) -> Any:
        """Of each replicate's chosen fit, (R,), as text."""
        return np.array(STATUSES)[self._record.codes]

    @cached_property
    def inclusion(self) -> Floats:
        """The share of the replicates whose chosen model holds each column, (p,)."""
        return self._record.inclusion()

    def _of_columns(self, summarise: Callable[..., Any], *arguments: Any, **options: Any) -> Floats:
        """By one of NumPy's functions that skip NaN. A column without values gives NaN."""
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return summarise(self.coef, *arguments, axis=0, **options)

    @cached_property
    def stderr(self) -> Floats:
        """The standard deviation of each column of `coef`, (p,)."""
        with np.errstate(over="ignore", invalid="ignore"):  # in extreme units
            deviations = np.nan_to_num(self.coef - self._of_columns(np.nanmean))
        counts = np.count_nonzero(~np.isnan(self.coef), axis=0) * ~np.isinf(self.coef).any(0)
        return norms(deviations.T) / np.sqrt(np.where(counts > 1, counts - 1, np.nan))

    def conf_int(self, level: float = 0.95, kind: str = "guarded") -> Floats:
        """Confidence intervals that account for the choice of model and beta.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of each, between 0 and 1.
        kind : {"guarded", "percentile"}, default "guarded"
            "percentile" takes the quantiles of `coef`. Those often end at 0, and so miss a small
            coefficient. "guarded" stretches them as Student's t does a normal interval, and widens
            them to hold the plain ones: in the chosen fit, with the term added if it was left out,
            and in that fit with any one term added that the replicates rarely choose.

        Returns
        -------
        ndarray of shape (p, 2)
            The lower and the upper ends.
        """
        tail = (1 - _limits.level(level)) / 2
        # By this rule a further replicate falls outside with just the chance asked for.
        levels = [tail, 0.5, 1 - tail]
        low, median, high = self._of_columns(np.nanquantile, levels, method="weibull")
        if _limits.one_of(kind, "kind", "guarded", "percentile") == "guarded":
            plain = self._plain.conf_int(level)
            # Replicates take the noise as known, which few rows may tell.
            stretch = t_quantile(self._plain.dof, level) / t_quantile(LARGEST_DOF, level)
            least, most = self._of_columns(np.nanmin), self._of_columns(np.nanmax)
            with np.errstate(over="ignore", invalid="ignore"):
                low, high = (median + stretch * (np.array([low, high]) - median)).clip(least, most)
            low, high = np.fmin(low, plain[:, 0]), np.fmax(high, plain[:, 1])
        return np.column_stack([low, high])

    def table(self, level: float = 0.95) -> Table:
        """The coefficients on the data itself, with what the replicates say of them.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of the intervals.

        Returns
        -------
        Table
            With the columns term, coef, stderr, low, high and inclusion.
        """
        low, high = self.conf_int(level).T
        return Table(
            term=self.names, coef=self.estimate, stderr=self.stderr, low=low, high=high,
            inclusion=self.inclusion,
        )  # fmt: skip

    def models(self, top: int | None = None) -> Table:
        """The models that the replicates chose, from the commonest on.

        Parameters
        ----------
        top : int, optional
            The number of models to list; by default all.

        Returns
        -------
        Table
            With the columns model and share.
        """
        top = None if top is None else _limits.integer(top, "top", 0)
        labels = list(map(model_text, self._record.model_numbers))
        counts = np.bincount(self._record.model[self._record.succeeded], minlength=len(labels))
        order = np.lexsort((np.array(labels), -counts))[: np.count_nonzero(counts)][:top]
        return Table(model=[labels[index] for index in order], share=counts[order] / counts.sum())

    def summary(self, level: float = 0.95) -> Report:
        """The `table`, the commonest models, and the range of beta.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of the intervals.

        Returns
        -------
        Report
            It prints as text, and shows as HTML in a notebook.
        """
        table, models = self.table(level), self.models(SHOWN_MODELS)
        if len(self.names) > SHOWN_ROWS:  # so that those which are shown are those that matter
            order = np.argsort(-self.inclusion, kind="stable")
            table = Table({name: np.take(column, order) for name, column in table.items()})
        low, median, high = np.nanquantile(self.beta, [0.1, 0.5, 0.9], method="nearest")
        return Report(
            self._title,
            [
                f"beta: median {median:g}, and from {low:g} to {high:g} in the middle 80%",
                table,
                f"Intervals are at {100 * level:g}%, and account for the choices repeated.",
                *[models] * (len(models["model"]) > 1),
                *(f"Note: {note}." for note in self.notes),
            ],
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
