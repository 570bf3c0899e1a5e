"""`simulate`: cuts a study into chunks, runs them in order, and saves and sums them."""

import errno
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from robic import _limits
from robic._backend import parallel
from robic.data.data import PER_ROW
from robic.engine.rules import BetaRule
from robic.errors import warn
from robic.families import FAMILIES
from robic.models.arguments import model_set
from robic.models.normal import MultivariateNormal
from robic.scenarios import NAMED, Scenario
from robic.studies.checkpoints import resume
from robic.studies.checkpoints.differences import options_of_older_file
from robic.studies.checkpoints.file import Checkpoint, open_checkpoint
from robic.studies.data.source import Draws, Generator, Source, seed_of
from robic.studies.job import DEFAULT_OPTIONS, Job, Remarks
from robic.studies.measures.request import read_measures
from robic.studies.results.study import Study
from robic.studies.rules import named_rules
from robic.studies.settings import Settings, settings_of
from robic.studies.tallies.tally import Tally

MAX_REPLICATES = 10**12  # years of work, so a larger count is a slip
CHUNK = 512  # replicates: about 0.1 s of small fits, which hides the cost of a task and a commit
CHUNK_NUMBERS = 2**19  # of data: 4 MiB a thread
MAX_CHUNK = 10**6  # replicates; a chunk's records are held whole
PathLike = str | os.PathLike[str]


def check_scenario(scenario: Any) -> None:
    if any(scenario is factory for factory in NAMED.values()):
        raise TypeError("scenario is a function that makes a scenario; call it first")
    if not isinstance(scenario, Scenario) and not callable(scenario):
        raise TypeError(
            f"scenario must be one of robic.scenarios, or a function of a random generator, "
            f"not {scenario!r}"
        )


def _options(scenario: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Every option: as given, or as the scenario implies, or its default."""
    if unknown := [name for name in given if name not in DEFAULT_OPTIONS]:
        raise TypeError(f"simulate() got an unexpected keyword argument {unknown[0]!r}")
    for name in PER_ROW:
        if isinstance(given.get(name), str):
            raise ValueError(
                f"in a study, {name} cannot name a column; give its values, which every "
                "replicate shares"
            )
    if given.get("weights") is None and given.get("weight_kind", "auto") == "auto":
        given = given | {"weight_kind": "frequency"}  # as every checkpoint without weights has it
    if not isinstance(scenario, Scenario):
        return DEFAULT_OPTIONS | given
    family = given.get("family", scenario.family)
    has_trials = isinstance(family, str) and family in FAMILIES and FAMILIES[family].has_trials
    trials = scenario.trials if has_trials and scenario.trials > 1 else None
    return DEFAULT_OPTIONS | {"family": family, "trials": trials} | given


def _chunk_size(source: Source, first: Draws, remaining: int, threads: int) -> int:
    """In replicates: whole random streams, and few enough to give every thread a chunk."""
    numbers = first.x.size + first.y.size + (first.holdout.x.size if first.holdout else 0)
    size = min(CHUNK, CHUNK_NUMBERS // numbers, -(-remaining // threads))
    return max(-(-size // source.block), 1) * source.block


def _spans(done: int, total: int, size: int) -> Iterator[range]:
    """They end at multiples of `size`, so that a resumed study splits no further streams."""
    while done < total:
        span = range(done, min((done // size + 1) * size, total))
        yield span
        done = span.stop


def _restored_tally(
    store: Checkpoint | None, settings: Settings, saved: int, replicates: int, keep: bool
) -> Tally:
    """One with room for `replicates`, which holds those that the checkpoint has saved."""
    rules, measures = len(settings["rule names"]), settings.get("measures")
    if keep:
        numbers = 4  # in a record; a coefficient has as many, with its interval
        if measures:
            numbers += 4 * len(measures["coefficients"] or ()) + len(measures["own"])
        advice = "pass keep_replicates=False"
        _limits.check_output(replicates * rules * numbers, "the per-replicate results", advice)
    tally = Tally(rules, replicates, settings["least pmse"], keep, measures)
    for chunk in store.read(0, min(saved, replicates)) if store else ():
        tally.add(chunk)
    return tally


def _missing_figures(reasons: dict[str, str]) -> list[str]:
    return [f"{rule!r} has no figures for the coefficients: {why}" for rule, why in reasons.items()]


def _warn_once(rules: Iterable[str], tally: Tally, remarks: Remarks) -> None:
    errors, messages = remarks.errors, _missing_figures(remarks.unmatched)
    failed = "; ".join(
        f"{rule!r} in {count:,}" + (f" (first: {errors[rule]})" if rule in errors else "")
        for rule, of_rule in zip(rules, tally.rules, strict=True)
        if (count := of_rule.failures)
    )
    if failed:
        messages.insert(0, f"of {tally.count:,} replicates, rules failed: {failed}; see failures()")
    if messages:
        warn("; ".join(messages))


def simulate(
    scenario: Scenario | Generator,
    models: Any = None,
    rules: Any = None,
    *,
    measures: Any = None,
    truth: Any = None,
    level: float | None = None,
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
    """Apply selection rules to the same simulated data sets, and measure their results.

    Parameters
    ----------
    scenario : Scenario or callable
        One of `robic.scenarios`, or a function of a `numpy.random.Generator` that returns
        (X, y, X_test, y_test) or a `Sample`; without test data there is no PMSE.
    models : optional
        The candidates, as for `select`: linear predictors, curves or densities. Where the
        generator's y is None, robic's rules fit a `MultivariateNormal` to X.
    rules : dict, list or one rule, default that of `select`
        A rule is a criterion, or a function of a `Fit` that is one; a number or "auto", as `fit`'s
        `beta`, for one model; a scikit-learn estimator; or a function of (X, y). That returns a
        fitted model, a prediction function, coefficients, or (coefficients, standard errors).
        Coefficients with labels are matched by those. Others are the intercept and then one per
        column of X, or with `polynomials` one per rising power.
    measures : str, dict or list of them, optional
        What to measure besides prediction. "coefficients" and "support" each give the tables of
        both names. "intervals", or "all", adds standard errors, coverage and rejection. A dict
        maps names to functions of (`RuleResult`, truth) that return a number.
    truth : array, dict, Series or any object, optional
        The true coefficients, in order or by name, unless the scenario states them. Any other
        object is for your own measures.
    level : float, default 0.95
        Of the intervals. Rejection is of a zero coefficient, by the test of size 1 - level.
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
        Once, if any rule failed on any replicate, or its coefficients could not be matched.

    Examples
    --------
    >>> scenario = robic.scenarios.shift()
    >>> study = robic.simulate(scenario, scenario.models, [robic.GIC(), robic.ICB()])
    >>> study.compare("ICB", "GIC").difference < 0
    True
    >>> study = robic.simulate(robic.scenarios.subsets(), rules="auto", measures="intervals")
    >>> np.round(study.coefficients()["coverage"], 1).min() >= 0.9
    np.True_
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
    check_scenario(scenario)
    seed = seed_of(rng, saved=checkpoint is not None)
    model = model_set(models)
    options_used, wanted = _options(scenario, options), read_measures(measures, level, truth)
    source, first = Source(scenario, seed).begin()
    named = None if rules is None else named_rules(rules, first.has_response)
    has_own_rule = named is None or any(isinstance(rule, BetaRule) for rule in named.values())
    if models is None and has_own_rule and not first.has_response:
        model = MultivariateNormal()
    named = named or named_rules(model.default_rule, first.has_response)
    job = Job(source, model, named, options_used, checkpoint is not None).checked(first)
    if wanted:
        job = job.with_measures(wanted, truth, first)
    settings, remarks = settings_of(job, first), Remarks()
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
            for _, (chunk, own) in zip(_spans(tally.count, replicates, size), chunks, strict=True):
                if store:
                    resume.save(store, job, tally.count, chunk)
                tally.add(chunk)
                remarks.add(own)
                advance(len(chunk.records))
    tally.finish()
    _warn_once(job.rules, tally, remarks)
    notes = _missing_figures(remarks.unmatched | remarks.without_coefficients)
    return Study(settings, tally, scenario, notes)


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
