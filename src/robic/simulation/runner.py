"""`simulate`: cuts a study into chunks, runs them in order, and saves and sums them."""

import errno
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from robic import _limits
from robic._core import parallel
from robic.criteria import ICB, Criterion
from robic.criteria.base import AUTO_BETA
from robic.errors import warn
from robic.families import FAMILIES
from robic.models import as_models
from robic.scenarios import NAMED, Scenario
from robic.simulation import resume
from robic.simulation.checkpoint import Checkpoint, open_checkpoint
from robic.simulation.job import DEFAULTS, Job, Rule
from robic.simulation.settings import Settings, options_of_older_file, settings_of
from robic.simulation.source import Batch, Generator, Source, seed_of
from robic.simulation.study import Study
from robic.simulation.tally import Tally

MAX_REPLICATES = 10**12  # years of work, so a larger count is a slip
MAX_RULES = 100  # every pair of rules is compared
CHUNK = 512  # replicates: about 0.1 s of small fits, which hides the cost of a task and a commit
CHUNK_NUMBERS = 2**19  # of data: 4 MiB a thread
MAX_CHUNK = 10**6  # replicates; a chunk's records are held whole
PathLike = str | os.PathLike[str]


def _name_of(rule: Any) -> str:
    return rule if isinstance(rule, str) else getattr(rule, "__name__", type(rule).__name__)


def _named_rules(rules: Any) -> dict[str, Rule]:
    if not isinstance(rules, Mapping):
        listed = rules if isinstance(rules, list | tuple) else [rules]
        rules = {_name_of(rule): rule for rule in listed}
        if len(rules) < len(listed):
            raise ValueError("two rules have the same name; pass a dict of names and rules")
    _limits.integer(len(rules), "the number of rules", 1, MAX_RULES)
    rules = {
        name: AUTO_BETA if isinstance(rule, str) and rule == "auto" else rule
        for name, rule in rules.items()
    }
    for name, rule in rules.items():
        if not isinstance(name, str):
            raise TypeError(f"the names of rules must be strings, not {name!r}")
        if isinstance(rule, type) or not (isinstance(rule, Criterion) or callable(rule)):
            raise TypeError(
                f"rule {name!r} must be a criterion such as robic.ICB(), 'auto', or a function of "
                f"(X, y), not {rule!r}"
            )
    return dict(rules)


def _options(scenario: Any, given: dict[str, Any]) -> dict[str, Any]:
    for name in given.keys() - DEFAULTS.keys():
        raise TypeError(f"simulate() got an unexpected keyword argument {name!r}")
    if isinstance(scenario, Scenario):
        family = given.get("family", scenario.family)
        has_trials = isinstance(family, str) and family in FAMILIES and FAMILIES[family].has_trials
        trials = scenario.trials if has_trials and scenario.trials > 1 else None
        return DEFAULTS | {"family": family, "trials": trials} | given
    if any(scenario is factory for factory in NAMED.values()):
        raise TypeError("scenario is a function that makes a scenario; call it first")
    if not callable(scenario):
        raise TypeError(
            f"scenario must be one of robic.scenarios, or a function of a random generator, "
            f"not {scenario!r}"
        )
    return DEFAULTS | given


def _chunk_size(source: Source, first: Batch, remaining: int, threads: int) -> int:
    numbers = first.x.size + first.y.size + (first.holdout.x.size if first.holdout else 0)
    size = min(CHUNK, CHUNK_NUMBERS // numbers, -(-remaining // threads))
    return max(-(-size // source.block), 1) * source.block


def _spans(done: int, total: int, size: int) -> Iterator[range]:
    while done < total:
        span = range(done, min((done // size + 1) * size, total))
        yield span
        done = span.stop


def _restored_tally(
    store: Checkpoint | None, settings: Settings, saved: int, replicates: int, keep: bool
) -> Tally:
    rules = len(settings["rule names"])
    if keep:
        advice = "pass keep_replicates=False"
        _limits.check_output(replicates * rules * 4, "the per-replicate results", advice)
    tally = Tally(rules, replicates, settings["least pmse"], keep)
    for chunk in store.read(0, min(saved, replicates)) if store else ():
        tally.add(chunk.records)
    return tally


def _warn_of_failures(rules: Iterable[str], tally: Tally, errors: dict[str, str]) -> None:
    notes = [
        f"{rule!r} in {count:,}" + (f" (first: {errors[rule]})" if rule in errors else "")
        for rule, own in zip(rules, tally.rules, strict=True)
        if (count := own.failures)
    ]
    if notes:
        warn(f"of {tally.count:,} replicates, rules failed: {'; '.join(notes)}; see failures()")


def simulate(
    scenario: Scenario | Generator,
    models: Any = None,
    rules: Mapping[str, Rule] | Rule | list[Rule] | None = None,
    *,
    replicates: int = 1000,
    rng: Any = 0,
    n_jobs: int = -1,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | str = "auto",
    keep_replicates: bool = True,
    chunk_size: int | None = None,
    in_flight: int = 32,
    **options: Any,
) -> Study:
    """Apply selection rules to the same simulated data sets, and measure their predictions.

    Parameters
    ----------
    scenario : Scenario or callable
        One of `robic.scenarios`, or a function of a `numpy.random.Generator` that returns
        (X, y, X_test, y_test); without test data there is no PMSE.
    models : optional
        The candidates, as for `select`.
    rules : dict, list or one rule, default ICB()
        A rule is a criterion; "auto", for `fit`'s choice of beta in one model; or a function of
        (X, y) that returns a prediction function, an object with `predict`, or coefficients: the
        intercept and then one per column of X, or with `polynomials` one per rising power.
    replicates : int, default 1000
        The number of data sets.
    rng : int, or anything that `numpy.random.default_rng` takes, default 0
        The seed. Replicate r depends on it, the scenario and r, and on nothing else.
    n_jobs : int, default -1
        Threads; -1 is one per core. They call the user's functions one at a time.
    executor : concurrent.futures.Executor, optional
        Runs the chunks, in place of the threads.
    checkpoint : path, optional
        A file that finished chunks are saved to and resumed from.
    progress : bool or "auto", default "auto"
        Whether to show a bar. "auto" shows it for a long run, in a terminal or a notebook.
    keep_replicates : bool, default True
        False keeps only the summaries, in constant memory.
    chunk_size, in_flight : int
        Replicates per task, and the most tasks that an executor holds. Neither changes a result.
    **options
        Those of `fit`. The family is the scenario's by default. `offset` and `trials` apply to
        the test rows too, unless `test_offset` and `test_trials` give those rows their own.

    Returns
    -------
    Study

    Warns
    -----
    FitWarning
        Once, if any rule failed on any replicate.

    Examples
    --------
    >>> scenario = robic.scenarios.shift()
    >>> study = robic.simulate(scenario, scenario.models, [robic.GIC(), robic.ICB()])
    >>> study.compare("ICB", "GIC").difference < 0
    True
    """
    replicates = _limits.integer(replicates, "replicates", 1, MAX_REPLICATES)
    in_flight = _limits.integer(in_flight, "in_flight", 1)
    threads = parallel.thread_count(parallel.check_n_jobs(n_jobs))
    parallel.check_progress(progress)
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}; "
            "for Dask, pass client.get_executor()"
        )
    source = Source(scenario, seed_of(rng, saved=checkpoint is not None))
    job = Job(
        source, None if models is None else as_models(models),
        _named_rules(ICB() if rules is None else rules), _options(scenario, options),
        fingerprinted=checkpoint is not None,
    )  # fmt: skip
    first = source.draw(range(1))
    job.check(first)
    settings, errors = settings_of(job, first), dict[str, str]()
    if chunk_size is not None:
        most = _limits.MAX_OUTPUT // (first.x.size + first.y.size)
        chunk_size = _limits.integer(chunk_size, "chunk_size", 1, min(most, MAX_CHUNK))

    with ExitStack() as stack:
        stack.callback(source.turns.stop)
        store = None if checkpoint is None else stack.enter_context(open_checkpoint(checkpoint))
        if store and (older := options_of_older_file(store.settings(), options)):
            job, settings = replace(job, options=job.options | older), settings | older
        saved = resume.check_same_study(store, job, settings, replicates, threads) if store else 0
        tally = _restored_tally(store, settings, saved, replicates, keep_replicates)
        remaining = replicates - tally.count
        size = chunk_size or _chunk_size(source, first, remaining, threads)
        spans = _spans(tally.count, replicates, size)
        chunks: Any = (
            parallel.threaded_map(job, spans, min(threads, -(-remaining // size)))
            if executor is None
            else parallel.bounded_map(executor, job, spans, in_flight, retry=True)
        )
        bar = parallel.progress_bar(progress, replicates, "replicates", tally.count)
        with closing(chunks), bar as advance:
            for chunk, raised in chunks:
                if store:
                    resume.save(store, job, tally.count, chunk)
                tally.add(chunk.records)
                errors = raised | errors
                advance(len(chunk.records))
    tally.finish()
    _warn_of_failures(job.rules, tally, errors)
    return Study(settings, tally, scenario)


def load_study(checkpoint: PathLike, *, keep_replicates: bool = True) -> Study:
    """Every replicate that a checkpoint holds, without running anything.

    The file may be read-only, or in use by a running study.

    Parameters
    ----------
    checkpoint : path
        The file that was given to `simulate`.
    keep_replicates : bool, default True
        False keeps only the summaries, in constant memory.

    Returns
    -------
    Study

    Raises
    ------
    ValueError
        If the file is damaged, is not a checkpoint, or holds no replicates.
    """
    if not os.path.exists(checkpoint):
        raise FileNotFoundError(errno.ENOENT, "no such checkpoint", os.fspath(checkpoint))
    with open_checkpoint(checkpoint) as store:
        settings = store.settings()
        if settings is None or not (saved := store.saved()):
            raise ValueError(f"checkpoint {store.path} holds no replicates yet")
        tally = _restored_tally(store, settings, saved, saved, keep_replicates)
    tally.finish()
    return Study(settings, tally)
