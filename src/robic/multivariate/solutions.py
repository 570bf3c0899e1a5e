"""What fitting some data sets gives, before it is shown to the user."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from robic._input.problem import Problem
from robic._typing import Codes, Floats, Mask
from robic.multivariate.estimates import Estimates


class Solutions(NamedTuple):
    """Arrays have a leading axis of replicates."""

    status: Codes
    estimates: Estimates  # an exact fit's whitening matrix describes its plane
    flat: Mask  # the columns that follow from earlier ones, in an exact fit
    discrete: Mask  # the columns with many ties
    values: Floats | None  # of a criterion, along its grid


def joined(parts: Sequence[Solutions], data: Problem, which: slice = slice(None)) -> Solutions:
    """The replicates of all the parts, or those that `which` takes of each. `data` holds them."""

    def join(name: str) -> Any:
        return np.concatenate([attrgetter(name)(part)[which] for part in parts])

    names = "beta", "location", "covariance", "whitening", "set_aside"
    fits = Estimates(
        data.x, data.weights, parts[0].estimates.gamma, *(join(f"estimates.{n}") for n in names)
    )
    values = None if parts[0].values is None else join("values")
    return Solutions(join("status"), fits, join("flat"), join("discrete"), values)


def one_replicate(data: Problem, solutions: Solutions, replicate: int) -> tuple[Problem, Solutions]:
    one = slice(replicate, replicate + 1)
    data = data.replicates(one)
    data = replace(data, kept_rows=~data.missing_rows()[0])  # the others stay, with no weight
    return data, joined([solutions], data, one)


def with_nan(estimates: Estimates, dropped: Mask) -> Estimates:
    """In place of the fits of the `dropped` replicates."""
    return replace(
        estimates,
        location=np.where(dropped[:, None], np.nan, estimates.location),
        whitening=np.where(dropped[:, None, None], np.nan, estimates.whitening),
    )
