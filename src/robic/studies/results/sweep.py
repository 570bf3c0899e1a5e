"""The tables of a sweep: those of its studies, stacked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from robic.results.tables import Table
from robic.studies.results.study import Study
from robic.studies.settings import shown_cell


@dataclass(repr=False)
class Sweep:
    """What `sweep` and `load_sweep` return. Tables begin with the settings that vary.

    Attributes
    ----------
    cells : list of dict
        Each combination of settings. The last key of `over` varies fastest.
    studies : list of Study
        One for each cell.
    """

    cells: list[dict[str, Any]]
    studies: list[Study]

    @property
    def over(self) -> list[str]:
        """The settings that vary."""
        return list(self.cells[0]) if self.cells else []

    @property
    def level(self) -> float | None:
        """Of the intervals, if they are measured."""
        return self.studies[0].level if self.studies else None

    def _stacked(self, table_of: Callable[[Study], Table]) -> Table:
        """A caveat that only some of the studies have is 0 in the others."""
        table, parts = Table(), [table_of(study) for study in self.studies]
        names = dict.fromkeys(name for part in parts for name in part)
        for cell, part in zip(self.cells, parts, strict=True):
            rows = len(part["rule"])
            for name, value in shown_cell(cell).items():
                heading = f"{name}_setting" if name in names else name
                table.setdefault(heading, []).extend([value] * rows)
            for name in names:
                table.setdefault(name, []).extend(part.get(name, [0] * rows))
        return table.qualified_by(dict.fromkeys(name for part in parts for name in part.caveats))

    def summary(self) -> Table:
        """`Study.summary` of every study, stacked.

        Returns
        -------
        Table
        """
        return self._stacked(Study.summary)

    def coefficients(self) -> Table:
        """`Study.coefficients` of every study, stacked.

        Returns
        -------
        Table
        """
        return self._stacked(Study.coefficients)

    def support(self) -> Table:
        """`Study.support` of every study, stacked.

        Returns
        -------
        Table
        """
        return self._stacked(Study.support)

    def model_shares(self) -> Table:
        """`Study.model_shares` of every study, stacked.

        Returns
        -------
        Table
        """
        return self._stacked(Study.model_shares)

    def beta_shares(self) -> Table:
        """`Study.beta_shares` of every study, stacked.

        Returns
        -------
        Table
        """
        return self._stacked(Study.beta_shares)

    def failures(self) -> Table:
        """`Study.failures` of every study, stacked.

        Returns
        -------
        Table
        """
        return self._stacked(Study.failures)

    def comparisons(self, measure: str = "pmse") -> Table:
        """`Study.comparisons` of every study, stacked.

        Parameters
        ----------
        measure : str, default "pmse"

        Returns
        -------
        Table
        """
        return self._stacked(lambda study: study.comparisons(measure))

    def table_of(self, measure: str) -> Table:
        """`Study.table_of` of every study, stacked.

        Parameters
        ----------
        measure : str

        Returns
        -------
        Table
        """
        return self._stacked(lambda study: study.table_of(measure))

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
