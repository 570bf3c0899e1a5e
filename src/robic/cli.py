"""The `robic` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import robic
from robic import _limits, criteria, scenarios
from robic._files import replacing
from robic.families import FAMILIES
from robic.results.tables import Report, Table
from robic.simulation import Study, simulate

RULES: dict[str, criteria.Criterion] = {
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
        "error (PMSE). With no options, this is Okuno and Shimodaira's study.",
        epilog="example: robic study --scenario leverage --rules IC_B,Averaged --output table.csv",
    )
    add = study.add_argument
    add("--scenario", choices=scenarios.NAMED, metavar="NAME",
        help=f"one of {', '.join(scenarios.NAMED)} (default: the first)")  # fmt: skip
    add("--family", choices=FAMILIES, help="the family to fit; it also sets the default scenario")
    add("--n", type=int, help="rows per data set (default: the scenario's)")
    add("--contamination", type=float, help="the share of outliers, from 0 to 1")
    add("--test", choices=["uniform", "train"], help="the distribution of the test predictors")
    add("--rules", default=",".join(SLIDES),
        help=f"separated by commas, from {', '.join(RULES)} (default: the first five)")  # fmt: skip
    add("--divergence", choices=["dpd", "gamma"], default="dpd", help="default: dpd")
    add("--start", choices=["robust", "mle"], default="robust", help="default: robust")
    add("--fixed-family", action="store_true", help="never widen the family: dispersion=False")
    add("--replicates", type=int, default=1000, help="default: 1000")
    add("--seed", type=int, default=0, help="default: 0")
    add("--jobs", type=int, default=-1, help="threads (default: one per core)")
    add("--checkpoint", metavar="FILE", help="save progress here, and resume from it")
    add(
        "--format", choices=["text", "csv", "json"], help="default: by the output's suffix, or text"
    )
    add("--output", metavar="FILE", type=Path, help="write the table here, not to the screen")
    add("--plot", metavar="FILE", type=Path, help="draw the study, as PNG, SVG or PDF")
    return parser


def _text(study: Study, name: str, table: Table) -> str:
    shown = Table(rule=table["rule"])
    for column, heading, digits in (
        ("pmse", "PMSE", 5),
        ("median", "median", 5),
        ("true_model", "true model", 3),
    ):
        pairs = zip(table[column], table[f"{column}_error"], strict=True)
        shown[heading] = [f"{value:.{digits}f} +/- {error:.{digits}f}" for value, error in pairs]
    shown |= {column: table[column] for column in ("failures", "slides") if column in table}
    notes = ["Each +/- is one Monte Carlo standard error."]
    if "slides" in table:
        notes.append(
            "The slides do not give their curve or outliers, so only the pattern can match."
        )
    title = f"{name}: {study.replicates:,} replicates, seed {study.seed}"
    return f"{Report(title, [shown, *notes])}\n"


def _study(arguments: argparse.Namespace) -> None:
    name = arguments.scenario or SCENARIO_OF[arguments.family or "gaussian"]
    changes = {key: getattr(arguments, key) for key in ("n", "contamination", "test")}
    scenario = scenarios.NAMED[name](**{k: v for k, v in changes.items() if v is not None})
    names = [rule.strip() for rule in arguments.rules.split(",")]
    rules = {rule: RULES[_limits.one_of(rule, "--rules", *RULES)] for rule in names}
    files = [path for path in (arguments.output, arguments.plot, arguments.checkpoint) if path]
    if len({Path(path).resolve() for path in files}) < len(files):
        raise ValueError("--output, --plot and --checkpoint must be different files")
    for path in map(Path, files):
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: it must be a file in an existing directory")
    if arguments.plot:
        robic.plot.check_format(arguments.plot)

    fixed: dict[str, Any] = {"dispersion": False} if arguments.fixed_family else {}
    study = simulate(
        scenario, scenario.models, rules, replicates=arguments.replicates, rng=arguments.seed,
        n_jobs=arguments.jobs, checkpoint=arguments.checkpoint, keep_replicates=False,
        family=arguments.family or scenario.family, divergence=arguments.divergence,
        start=arguments.start, **fixed,
    )  # fmt: skip
    table = study.summary()
    if scenario == scenarios.okuno_shimodaira() and arguments.divergence == "dpd":
        table["slides"] = [SLIDES.get(rule, float("nan")) for rule in rules]
    style = arguments.format or (
        arguments.output.suffix[1:].lower() if arguments.output else "text"
    )
    writers = {"csv": table.to_csv, "json": lambda: table.to_json() + "\n"}
    text = writers[style]() if style in writers else _text(study, name, table)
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
        resume = "; run the same command to resume" * bool(arguments.checkpoint)
        parser.exit(130, f"robic: interrupted{resume}\n")
    return 0
