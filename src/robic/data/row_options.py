"""The options that describe the rows: `weights`, `offset`, `trials`, `cluster` and `hac`.

A data set calls `given`, `attach` and `check`, then drops its missing rows, and then calls `apply`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robic import _limits
from robic._method import LARGEST_SCALE
from robic.data.arrays import per_row
from robic.data.checks import refuse
from robic.data.data import Data
from robic.data.labels import read_clusters
from robic.data.options import Options
from robic.data.weights import with_weight_kind
from robic.families import FAMILIES, Family


def given(
    options: Options, table: Any, taken: Sequence[str], is_batch: bool = False
) -> tuple[dict[str, Any], Sequence[str]]:
    """Those with a value per row that the user set; and `taken`, with the column of `cluster`."""
    found = {}
    if options.weights is not None:
        found["weights"] = options.weights
    if options.offset is not None:
        found["offset"] = options.offset
    if options.trials is not None:
        found["trials"] = options.trials
    if options.cluster is not None:
        found["cluster"], columns = read_clusters(options.cluster, table, is_batch)
        taken = [*taken, *columns]
    return found, taken


def attach(data: Data, values: dict[str, Any]) -> Data:
    arrays: dict[str, Any] = {name: per_row(values[name], name, data.shape) for name in values}
    return data._replace(**arrays)


def check(data: Data, options: Options) -> None:
    family, keeps_gaps = FAMILIES[options.family], options.missing == "raise"
    if (weights := data.weights) is not None:
        most = _limits.MAX_WEIGHT if options.weight_kind == "frequency" else LARGEST_SCALE
        wrong = (weights < 0) | (weights > most) | (np.isnan(weights) & keeps_gaps)
        refuse(data, "weights", weights, wrong, f"non-negative and at most {most:g}")
    if data.cluster is not None and keeps_gaps:
        wrong = (
            np.isnan(data.cluster) if weights is None else np.isnan(data.cluster) & (weights > 0)
        )
        refuse(data, "cluster", data.cluster, wrong, "known, unless missing='drop'")
    if (trials := data.trials) is not None:
        if not family.has_trials:
            raise ValueError(f"trials applies to the binomial families, not to {family.name!r}")
        wrong = (trials < 1) | (trials > _limits.MAX_TRIALS) | (trials > np.floor(trials))
        refuse(data, "trials", trials, wrong, f"a whole number from 1 to {_limits.MAX_TRIALS:g}")


def refusals(data: Data, family: Family) -> dict[int, str]:
    """Why the options cannot apply, for each replicate where they cannot."""
    count, n = data.shape
    found: dict[int, str] = {}
    if data.hac is not None and data.hac >= n:
        reason = f"hac must be at most {n - 1:,}, one less than the rows, not {data.hac:,}"
        return dict.fromkeys(range(count), reason)
    if data.cluster is not None:
        codes = data.cluster
        if data.weights is not None:
            codes = np.where(data.weights > 0, codes, np.nan)
        is_one = ~(np.fmin.reduce(codes, 1) < np.fmax.reduce(codes, 1))
        found |= _for_each(is_one, count, "cluster must hold at least two clusters")
    if family.has_trials and family.has_dispersion:
        is_binary = np.ones(1, bool) if data.trials is None else ~(data.trials > 1).any(1)
        found |= _for_each(
            is_binary, count,
            f"family={family.name!r} needs trials above 1, since binary responses cannot show "
            "overdispersion; use family='binomial'",
        )  # fmt: skip
    return found


def _for_each(refused: Any, count: int, reason: str) -> dict[int, str]:
    """`refused` has an entry for each of `count` replicates, or one for all."""
    if not refused.any():
        return {}
    return dict.fromkeys(np.flatnonzero(np.broadcast_to(refused, count)).tolist(), reason)


def apply(data: Data, options: Options) -> Data:
    """Gives the weights their meaning, and raises if the options suit no replicate."""
    family = FAMILIES[options.family]
    if options.weights is not None or data.trials is not None:
        data = with_weight_kind(data, family, options.weight_kind)
    if options.hac is not None:
        data = data._replace(hac=int(options.hac))
    if data.hac is not None or data.cluster is not None or family.has_trials:
        refused = refusals(data, family)
        if refused and len(refused) == len(data.y):
            raise ValueError(refused[0])
    return data
