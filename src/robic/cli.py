"""The `robic` command."""

import argparse
import math
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import robic
from robic import _limits, criteria, scenarios
from robic._files import replacing
from robic._method import Start
from robic.data.column_sets import Polynomials, polynomials
from robic.families import FAMILIES
from robic.results.tables import MCSE, Report, Table
from robic.studies import Study, simulate
from robic.studies.measures.request import GROUPS
from robic.studies.tallies.measures import COEFFICIENT_FIGURES, INTERVAL_FIGURES

RULES: dict[str, Any] = {
    "GIC": criteria.GIC(),
    "AICR 0.01": criteria.AICR(0.01),
    "AICR 0.5": criteria.AICR(0.5),
    "AICR 1.0": criteria.AICR(1.0),
    "IC_B": criteria.ICB(),
    "Expected": criteria.ICB(penalty="expected"),
    "Consistent": criteria.ConsistentICB(),
    "Averaged": criteria.Averaged(),
    "TIC": criteria.TIC(),
    "AIC": criteria.AIC(),
    "BIC": criteria.BIC(),
    "auto": "auto",
}
# The mean PMSE that Okuno and Shimodaira report.
SLIDES = {
    "GIC": 0.1758,
    "AICR 0.01": 0.1951,
    "AICR 0.5": 0.0471,
    "AICR 1.0": 0.0518,
    "IC_B": 0.0464,
}
# Each family's default scenario.
SCENARIO_OF = {
    "gaussian": "okuno_shimodaira", "poisson": "counts", "binomial": "binary",
    "exponential": "lifetimes", "negbin": "overdispersed_counts", "betabinomial": "proportions",
    "gamma": "costs",
}  # fmt: skip
TABLES = (
    "summary", "coefficients", "support", "model_shares", "beta_shares", "failures", "comparisons",
)  # fmt: skip
STYLE_OF_SUFFIX = {".csv": "csv", ".json": "json", ".tex": "latex"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"robic: error: {' '.join(message.split())}\n")


def _parser() -> _Parser:
    parser = _Parser(prog="robic", description=robic.__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    study = commands.add_parser(
        "study",
        help="run a Monte Carlo study of selection rules",
        description="Compare selection rules on simulated data, by their prediction mean squared "
        "error (PMSE) and by their coefficients. With no options, this is "
        "Okuno and Shimodaira's study.",
        epilog="example: robic study --scenario leverage --rules IC_B,Averaged --output table.csv",
    )
    add = study.add_argument
    add("--scenario", choices=scenarios.NAMED, metavar="NAME",
        help=f"one of {', '.join(scenarios.NAMED)} (default: the first)")  # fmt: skip
    add("--family", choices=FAMILIES, help="the family to fit; it also sets the default scenario")
    add("--n", type=int, help="rows per data set (default: the scenario's)")
    add("--contamination", type=float, help="the share of outliers, from 0 to 1")
    add("--test", choices=["uniform", "train"], help="the distribution of the test predictors")
    add("--model", choices=["chosen", "true", "full"], default="chosen",
        help="let each rule choose the model, or fit the true or the largest one")  # fmt: skip
    add("--rules", default=",".join(SLIDES),
        help=f"separated by commas, from {', '.join(RULES)} (default: the first five); "
        "auto needs --model")  # fmt: skip
    add("--measures", help=f"besides prediction, separated by commas, from {', '.join(GROUPS)}")
    add("--level", type=float, help="of the intervals (default: 0.95)")
    add("--divergence", choices=["dpd", "gamma"], default="dpd", help="default: dpd")
    add(
        "--start",
        choices=[start.value for start in Start],
        default="robust",
        help="default: robust",
    )
    add("--fixed-family", action="store_true", help="robic's own rules keep the family named")
    add("--replicates", type=int, default=1000, help="default: 1000")
    add("--seed", type=int, default=0, help="default: 0")
    add("--jobs", type=int, default=-1, help="threads (default: one per core)")
    add("--checkpoint", metavar="FILE", help="save progress here, and resume from it")
    add("--table", choices=TABLES, metavar="NAME",
        help=f"one of {', '.join(TABLES)} (default: summary; in text, all measures)")  # fmt: skip
    add("--format", choices=["text", *STYLE_OF_SUFFIX.values()],
        help="default: by the output's suffix, or text")  # fmt: skip
    add("--output", metavar="FILE", type=Path, help="write the table here, not to the screen")
    add("--plot", metavar="FILE", type=Path, help="draw the study, as PNG, SVG or PDF")
    return parser


def _with_errors(table: Table) -> Table:
    """Each figure and its Monte Carlo error in one column of text."""
    shown = Table()
    for name, column in table.items():
        if name + MCSE in table:
            least = min((error for error in table[name + MCSE] if 0 < error < 1), default=1)
            # Rules differ in the fourth decimal of PMSE. More places show the smallest error.
            digits = max(5 if name in ("pmse", "median") else 3, -math.floor(math.log10(least)))
            pairs = zip(column, table[name + MCSE], strict=True)
            shown[name] = [f"{value:.{digits}f} +/- {error:.{digits}f}" for value, error in pairs]
        elif not name.endswith(MCSE):
            shown[name] = column
    return shown


def _text(study: Study, name: str, tables: list[Table]) -> str:
    notes = ["Each +/- is one Monte Carlo standard error."]
    if "slides" in tables[0]:
        notes.append(
            "The slides do not give their curve or outliers, so only the pattern can match."
        )
    title = f"{name}: {study.replicates:,} replicates, seed {study.seed}"
    return f"{Report(title, [*map(_with_errors, tables), *notes])}\n"


def _overview(study: Study, summary: Table, measured: bool) -> list[Table]:
    """Every figure, in tables that fit on a screen."""

    def part(table: Table, *names: str) -> Table:
        return Table({k: v for k, v in table.items() if k.removesuffix(MCSE) in names})

    tables = [part(summary, "rule", "pmse", "median", "true_model", "slides", *summary.caveats)]
    if measured:
        coefficients = study.coefficients()
        tables.append(part(coefficients, "rule", "name", "truth", *COEFFICIENT_FIGURES))
        if study.level:
            tables.append(part(coefficients, "rule", "name", *INTERVAL_FIGURES))
        tables.append(study.support())
    return tables


def _models(scenario: scenarios.Scenario, which: str) -> Any:
    models, truth = scenario.models, scenario.true_model
    if which == "chosen":
        return models
    if which == "true":
        return polynomials([truth]) if isinstance(truth, int) else [truth]
    return polynomials([max(models.degrees)]) if isinstance(models, Polynomials) else None


def _split(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",")]


def _check_files(arguments: argparse.Namespace) -> None:
    """Before the study runs, so that its results are not lost to a mistyped path."""
    files = [Path(p) for p in (arguments.output, arguments.plot, arguments.checkpoint) if p]
    if len({path.resolve() for path in files}) < len(files):
        raise ValueError("--output, --plot and --checkpoint must be different files")
    for path in files:
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: it must be a file in an existing directory")
    if arguments.plot:
        robic.plot.check_format(arguments.plot)


def _measures(arguments: argparse.Namespace) -> list[str] | None:
    """Asking for the table of some measures asks for those measures."""
    if arguments.measures is not None:
        return _split(arguments.measures)
    return [arguments.table] if arguments.table in GROUPS else None


def _simulate(scenario: scenarios.Scenario, arguments: argparse.Namespace) -> Study:
    names = _split(arguments.rules)
    rules = {name: RULES[_limits.one_of(name, "--rules", *RULES)] for name in names}
    # Left out unless it is asked for, since an older checkpoint goes on with its own.
    fixed: dict[str, Any] = {"dispersion": False} if arguments.fixed_family else {}
    return simulate(
        scenario, _models(scenario, arguments.model), rules,
        measures=_measures(arguments), level=arguments.level,
        replicates=arguments.replicates, rng=arguments.seed, n_jobs=arguments.jobs,
        checkpoint=arguments.checkpoint, keep_replicates=False,
        family=arguments.family or scenario.family, divergence=arguments.divergence,
        start=arguments.start, **fixed,
    )  # fmt: skip


def _formatted(study: Study, name: str, table: Table, arguments: argparse.Namespace) -> str:
    suffix = arguments.output.suffix.lower() if arguments.output else ""
    style = arguments.format or STYLE_OF_SUFFIX.get(suffix, "text")
    if style == "csv":
        return table.to_csv()
    if style == "json":
        return table.to_json() + "\n"
    if style == "latex":
        return table.to_latex()
    measured = _measures(arguments) is not None
    return _text(study, name, [table] if arguments.table else _overview(study, table, measured))


def _study(arguments: argparse.Namespace) -> None:
    name = arguments.scenario or SCENARIO_OF[arguments.family or "gaussian"]
    changes = {key: getattr(arguments, key) for key in ("n", "contamination", "test")}
    scenario = scenarios.NAMED[name](**{k: v for k, v in changes.items() if v is not None})
    _check_files(arguments)
    study = _simulate(scenario, arguments)

    table = getattr(study, arguments.table or "summary")()
    is_slides = scenario == scenarios.okuno_shimodaira() and arguments.model == "chosen"
    if is_slides and arguments.divergence == "dpd" and "pmse" in table:
        table["slides"] = [SLIDES.get(rule, math.nan) for rule in study.rules]
    text = _formatted(study, name, table, arguments)
    if arguments.output:
        with replacing(arguments.output) as file:
            file.write(text.encode())
    else:
        sys.stdout.write(text)
    if arguments.plot:
        robic.plot.save_study(study, arguments.plot)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments after the program's name; by default the process's.

    Returns
    -------
    int
        0. An error exits with status 2, and an interrupt with 130.
    """
    parser = _parser()
    arguments = parser.parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", robic.FitWarning)  # the table counts the failures
            _study(arguments)
    except (ValueError, OSError, ImportError, MemoryError) as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        resume = "; run the same command to resume" if arguments.checkpoint else ""
        parser.exit(130, f"robic: interrupted{resume}\n")
    return 0
