"""The tables of a study. Every figure has its Monte Carlo standard error beside it."""

import math
from collections.abc import Collection
from itertools import combinations
from typing import Any, NamedTuple

from robic import _limits
from robic.errors import EXACT_FIT
from robic.results.tables import Report, Table, model_text
from robic.studies.records import FAMILY_NAMES, STATUS_NAMES, UNRECORDED
from robic.studies.results.columns import as_column, figure_columns, from_rows
from robic.studies.results.replicates import ReplicateResults
from robic.studies.settings import restore
from robic.studies.tallies.figures import FigureTally
from robic.studies.tallies.measures import GROUP_OF, MeasureTally


class Comparison(NamedTuple):
    """A figure of `rule` less that of `other`, on the replicates where both have it.

    Attributes
    ----------
    rule, other : str
    difference : float
        For PMSE, negative where `rule` is the better.
    error : float
        Its Monte Carlo standard error.
    pairs : int
        The replicates on which both succeeded.
    """

    rule: str
    other: str
    difference: float
    error: float
    pairs: int


def _checked_measure(measure: str, known: Collection[str]) -> str:
    if isinstance(measure, str) and measure in GROUP_OF and measure not in known:
        raise ValueError(
            f"the study did not measure {measure}; pass measures={GROUP_OF[measure]!r}"
        )
    return _limits.one_of(measure, "measure", *known)


class Study(ReplicateResults):
    """What `simulate` and `load_study` return.

    In every table, a column NAME_mcse holds the Monte Carlo standard error of the column NAME.
    Where a rule failed in some replicates, or moved to a wider family, each table of figures counts
    those replicates, in the columns `failures` and `family_NAME`.
    Results per replicate are dictionaries of arrays, by rule. They need `keep_replicates=True`.

    Attributes
    ----------
    rules : list of str
        The names of the rules.
    replicates : int
    seed : int
        As `rng`, it gives the same study again.
    level : float or None
        Of the intervals, if they are measured.
    notes : list of str
        Why a rival has no figures for the coefficients. A checkpoint does not keep them.
    settings : dict
        The scenario, models, rules and options, as plain values.
    """

    def _share(self, count: int) -> tuple[float, float]:
        """Of all replicates, with its Monte Carlo error."""
        share = count / self.replicates
        return share, math.sqrt(share * (1 - share) / self.replicates)

    def _caveats(self) -> dict[str, list[float]]:
        """By column, each rule's count. NaN where a checkpoint lacks some replicates' families."""
        rules = self._tally.rules
        found: dict[str, list[float]] = {"failures": [rule.failures for rule in rules]}
        for code, family in enumerate(FAMILY_NAMES):
            if any(rule.families[code] for rule in rules):
                found[f"family_{family}"] = [
                    math.nan if rule.families[UNRECORDED] else rule.families[code] for rule in rules
                ]
        return found

    def _with_caveats(self, table: Table) -> Table:
        """Those of each row's rule, and of the other rule in a comparison."""
        for key, prefix in (("rule", ""), ("other", "other_")):
            numbers = list(map(self.rules.index, table.get(key, ())))
            for name, counts in self._caveats().items():
                if any(column := [counts[number] for number in numbers]):
                    table[prefix + name] = column
                if prefix + name in table:
                    table.caveats += (prefix + name,)
        return table

    def _coefficient_tally(self, group: str) -> MeasureTally:
        """`group` is the value of `measures` that the error suggests."""
        measures = self._tally.measures
        if measures is None or not measures.names:
            raise ValueError(f"the study did not measure this; pass measures={group!r}")
        return measures

    def _true_model_shares(self) -> list[tuple[float, float]]:
        """By the coefficients that each rule includes, or failing that by its stated model."""
        truth, measures, shares = restore(self.settings["true model"]), self._tally.measures, []
        exact = measures.support["exact"].alone() if measures and measures.support else None
        for number, tally in enumerate(self._tally.rules):
            if exact is not None and (count := exact.replicates.item(number)):
                shares.append(self._share(round(exact.value.item(number) * count)))
            elif truth is not None and tally.models:
                hits = sum(n for index, n in tally.models.items() if self.model(index) == truth)
                shares.append(self._share(hits))
            else:
                shares.append((math.nan, math.nan))
        return shares

    def summary(self) -> Table:
        """One row per rule. Means and medians are over its successes, and shares are over all.

        Returns
        -------
        Table
            `rule`; the mean `pmse` and its `median`; `true_model`, the share of replicates that
            chose it; the mean `scale`; the mean of each of your own measures; and the count of
            `failures`.
        """
        rules, means, measures = self._tally.rules, self._tally.means, self._tally.measures
        own = measures.own_figures if measures else {}
        return self._with_caveats(Table({
            "rule": list(self.rules),
            **figure_columns({"pmse": means["pmse"]}),
            **from_rows("median median_mcse", ((rule.median, rule.median_mcse) for rule in rules)),
            **from_rows("true_model true_model_mcse", self._true_model_shares()),
            **figure_columns({"scale": means["scale"], **own}),
            "failures": [rule.failures for rule in rules],
        }))  # fmt: skip

    def coefficients(self) -> Table:
        """One row per rule and coefficient, over the replicates in which the rule estimated it.

        A column that a rule leaves out counts as an estimate of 0, whose interval is that point.

        Returns
        -------
        Table
            `rule`; `name`; `truth`, which is NaN if it differs by replicate; `bias`;
            `empirical_se`; `rmse`; and `inclusion`, the share of models that hold it. With
            measures="intervals": `model_se`, the root mean square of the standard errors;
            `se_ratio`, which is that over `empirical_se`; `coverage`; the mean `width`; and
            `rejection`, the share of intervals that exclude 0. Last, the count of `replicates`.
        """
        measures, rules = self._coefficient_tally("coefficients"), self.rules
        assert measures.truth is not None
        return self._with_caveats(Table({
            "rule": [rule for rule in rules for _ in measures.names],
            "name": measures.names * len(rules),
            "truth": as_column(measures.truth) * len(rules),
            **figure_columns(measures.per_coefficient),
            "replicates": measures.per_coefficient["bias"].alone().replicates.ravel().tolist(),
        }))  # fmt: skip

    def support(self) -> Table:
        """How well each rule finds the slopes that are not 0, over its successes.

        Returns
        -------
        Table
            `rule`; `true_positive`, the mean share of those slopes that it includes;
            `false_positive`, that of the other slopes; and `exact`, the share of replicates in
            which it includes just those. A rate is NaN where there are no such slopes.
        """
        if not (tallies := self._coefficient_tally("support").support):
            raise ValueError("curves and densities share no coefficients; see model_shares()")
        return self._with_caveats(Table(rule=list(self.rules), **figure_columns(tallies)))

    def _figures(self) -> dict[str, dict[str, FigureTally]]:
        """By the table that shows them."""
        if (measures := self._tally.measures) is None:
            return {"summary": self._tally.means}
        return {
            "summary": self._tally.means | measures.own_figures,
            "coefficients": measures.per_coefficient,
            "support": measures.support,
        }

    def table_of(self, measure: str) -> Table:
        """Whichever of `summary`, `coefficients` and `support` has this column.

        Parameters
        ----------
        measure : str
            Such as "pmse", "coverage" or the name of your own.

        Returns
        -------
        Table
        """
        tables = {name: table for table, names in self._figures().items() for name in names}
        tables |= dict.fromkeys(("median", "true_model"), "summary")
        return getattr(self, tables[_checked_measure(measure, tables)])()

    def _shares(self, field: str) -> list[tuple[str, Any, float, float]]:
        """Rows of rule, value, share and error, from one of the counters of `RuleTally`."""
        return [
            (rule, key, *self._share(count))
            for rule, tally in zip(self.rules, self._tally.rules, strict=True)
            for key, count in sorted(getattr(tally, field).items())
        ]

    def model_shares(self) -> Table:
        """How often each rule chose each model.

        Returns
        -------
        Table
            `rule`, `model`, and its `share` of all replicates.
        """
        rows = (
            (rule, model_text(self.model(i)), *rest) for rule, i, *rest in self._shares("models")
        )
        return self._with_caveats(from_rows("rule model share share_mcse", rows))

    def beta_shares(self) -> Table:
        """How often each rule chose each beta.

        Returns
        -------
        Table
            `rule`, `beta`, and its `share` of all replicates.
        """
        return self._with_caveats(from_rows("rule beta share share_mcse", self._shares("betas")))

    def failures(self) -> Table:
        """How often each rule failed, by status.

        Returns
        -------
        Table
            `rule`, `status`, `count`, and its `share` of all replicates.
        """
        rows = (
            (rule, STATUS_NAMES[code], round(share * self.replicates), share, error)
            for rule, code, share, error in self._shares("statuses")
            if code > EXACT_FIT
        )
        return from_rows("rule status count share share_mcse", rows)

    def _paired(self, measure: str) -> tuple[FigureTally, list[str]]:
        """The measure's tally, and the coefficients' names if it has a figure for each."""
        figures = self._figures()
        tallies = {name: tally for table in figures.values() for name, tally in table.items()}
        tally = tallies[_checked_measure(measure, tallies)]
        by_name = measure in figures.get("coefficients", ())
        return tally, self._coefficient_tally("coefficients").names if by_name else []

    def _differences(self, tally: FigureTally, rule: str, other: str) -> list[Comparison]:
        first, second = (
            self.rules.index(_limits.one_of(n, "rule", *self.rules)) for n in (rule, other)
        )
        value, mcse, pairs = tally.difference(first, second)
        columns = as_column(value), as_column(mcse), pairs.tolist()
        return [Comparison(rule, other, *row) for row in zip(*columns, strict=True)]

    def compare(
        self, rule: str, other: str, measure: str = "pmse", name: str | None = None
    ) -> Comparison:
        """The paired difference in a figure: that of `rule`, less that of `other`.

        Parameters
        ----------
        rule, other : str
            Names in `rules`.
        measure : str, default "pmse"
            "pmse", "scale", a figure of `coefficients` or `support`, or a measure of your own.
        name : str, optional
            The coefficient, for a figure of `coefficients`.

        Returns
        -------
        Comparison
        """
        tally, names = self._paired(measure)
        if name is not None and not names:
            raise ValueError(f"name applies to the figures of coefficients(), not to {measure!r}")
        column = names.index(_limits.one_of(name, "name", *names)) if names else 0
        return self._differences(tally, rule, other)[column]

    def comparisons(self, measure: str = "pmse") -> Table:
        """`compare` for every pair of rules, and every coefficient that the figure has.

        Parameters
        ----------
        measure : str, default "pmse"

        Returns
        -------
        Table
            rule, other, difference, difference_mcse and pairs, as in `Comparison`; and `name` for a
            figure of `coefficients`.
        """
        (tally, names), pairs = self._paired(measure), list(combinations(self.rules, 2))
        rows = (row for pair in pairs for row in self._differences(tally, *pair))
        table = from_rows("rule other difference difference_mcse pairs", rows)
        keys = {key: table.pop(key) for key in ("rule", "other")}
        keys |= {"name": names * len(pairs)} if names else {}
        return self._with_caveats(Table(keys | table))

    def _report(self) -> Report:
        parts: list[str | Table] = [self.summary()]
        for table, figures in self._figures().items():
            if figures and table != "summary":
                parts += [f"{table.capitalize()}:", getattr(self, table)()]
        if (failures := self.failures())["rule"]:
            parts += ["Failures, which the means leave out:", failures]
        parts += [f"Note: {note}." for note in self.notes]
        return Report(f"Study of {self.replicates:,} replicates, seed {self.seed}", parts)

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()
