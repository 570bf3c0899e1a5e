"""Draws the replicates. Replicate r's data depends on the seed, the scenario and r alone."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from robic import _limits
from robic._typing import Floats
from robic.data.arrays import as_frame, column_names, shared_labels, to_floats, wrapped
from robic.scenarios import Sample, Scenario
from robic.studies.data.holdout import Holdout
from robic.studies.data.turns import Turns, turns_of_run
from robic.studies.labelled import by_label
from robic.studies.records import Fingerprints

Generator = Callable[[np.random.Generator], Any]
Names = tuple[str, ...] | None  # of the columns, where a generator's X is a frame

# A built-in scenario draws this many replicates, or fewer large ones, from one stream, since
# starting a stream costs more than drawing a small replicate. A change would change every study.
STREAM_REPLICATES = 64
STREAM_NUMBERS = 2**15
# A fingerprint keeps 24 of a mantissa's 52 bits, so that machines whose exp or sum differ in the
# last digit still agree on it. Checkpoints hold fingerprints, so their arithmetic must not change.
IGNORED_BITS = 28
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses nothing


class Draws(NamedTuple):
    """The data of R replicates."""

    x: Floats  # (R, n, p)
    y: Floats  # (R, n), or (R, 0) where the generator draws no response
    holdout: Holdout | None
    truths: list[Any] | None = None  # where a generator states them
    names: Names = None

    @property
    def has_response(self) -> bool:
        return self.y.shape == self.x.shape[:2]


def as_truth(stated: Any) -> Any:
    """A private copy. Numbers become an array, or keep their labels; any other object stays."""
    if isinstance(stated, list | tuple) or hasattr(stated, "__array__"):
        try:
            values = to_floats(stated, "truth").copy()
        except (TypeError, ValueError):
            return copy.deepcopy(stated)
        labelled = by_label(stated) if values.size in values.shape else None
        return values if labelled is None else labelled
    return copy.deepcopy(stated)


def scramble(bits: Fingerprints) -> Fingerprints:
    """In place, and one to one: each bit of the result depends on every bit of the number."""
    for _ in range(2):
        bits *= _SCRAMBLE
        bits ^= bits >> 32
    return bits


def seed_of(rng: Any, saved: bool) -> int:
    """One integer, which a checkpoint can hold."""
    if rng is None and saved:
        raise ValueError("a checkpoint needs a seed to resume from; pass rng=")
    if isinstance(rng, Integral):
        return _limits.integer(rng, "rng", 0)
    try:
        return int.from_bytes(np.random.default_rng(rng).bytes(16))
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be a seed that default_rng takes: {error}") from None


def _names_of(X: Any) -> Names:
    frame = None if X is None or type(X) is np.ndarray else as_frame(wrapped(X))
    names = None if frame is None else column_names(frame)
    return None if names is None else tuple(map(str, names))


def _in_order(x: Any, own: Names, names: Names, what: str) -> Any:
    """A frame's columns, matched to those of the first. A lone column needs no matching."""
    if x is None or not (own and names) or own == names or len(own) == len(names) == 1:
        return x
    if sorted(own) != sorted(set(names)):
        raise ValueError(f"{what} has the columns {list(own)}, but the first X has {list(names)}")
    return x[:, list(map(own.index, names))]


def _stacked(parts: list[Any], name: str, axes: int) -> Floats:
    """Each replicate's array in one. Where a part has 2 `axes`, a vector is one column."""
    arrays = [to_floats(part, f"the generator's {name}") for part in parts]
    if len({array.shape for array in arrays}) > 1 or not 1 <= arrays[0].ndim <= axes:
        shapes = sorted({array.shape for array in arrays})[:3]
        raise ValueError(f"the generator's {name} must keep one shape of {axes} axes, not {shapes}")
    stacked = np.array(arrays)
    return stacked if stacked.ndim > axes else stacked[..., None]


@dataclass(frozen=True)
class Source:
    """Draws any range of a study's replicates."""

    scenario: Scenario | Generator
    seed: int
    turns: Turns = field(default_factory=turns_of_run)
    names: Names = None  # of replicate 0, which set the order of every replicate's columns

    def begin(self) -> "tuple[Source, Draws]":
        """Replicate 0, and the source that matches later ones to it."""
        first = self.draw(range(1))
        return replace(self, names=first.names), first

    @property
    def built_in(self) -> bool:
        return isinstance(self.scenario, Scenario)

    @property
    def block(self) -> int:
        """Replicates that share a random stream."""
        if not isinstance(self.scenario, Scenario):
            return 1
        numbers = self.scenario.n * (self.scenario.predictors + 1)
        return min(max(STREAM_NUMBERS // numbers, 1), STREAM_REPLICATES)

    def fingerprints(self, batch: Draws) -> Fingerprints:
        """(R,): a hash of every number that each replicate drew."""
        drawn = [batch.x, batch.y]
        if batch.holdout and not self.built_in:
            drawn += [batch.holdout.x, batch.holdout.target]
        values = np.concatenate([array.reshape(len(array), -1) for array in drawn], 1, dtype=float)
        values += 0.0  # one zero and one NaN, whatever their signs
        values[np.isnan(values)] = np.nan
        bits = values.view(np.uint64)
        bits += 1 << (IGNORED_BITS - 1)  # so that the shift rounds to nearest
        bits >>= IGNORED_BITS
        bits += np.arange(bits.shape[1], dtype=np.uint64) * _SCRAMBLE
        return scramble(bits).sum(1)

    def _stream(self, block: int) -> np.random.Generator:
        return np.random.Generator(
            np.random.PCG64(np.random.SeedSequence(self.seed, spawn_key=[block]))
        )

    def draw(self, span: range) -> Draws:
        scenario, size = self.scenario, self.block
        if not isinstance(scenario, Scenario):
            return self._generated(scenario, span)
        blocks = range(span.start // size, (span.stop - 1) // size + 1)
        parts = []
        for block in blocks:
            with self.turns.take(alone=scenario.calls_user_code):
                parts.append(scenario.draw(self._stream(block), size))
        wanted = slice(span.start % size, span.start % size + len(span))
        x, y = (np.concatenate(arrays)[wanted] for arrays in zip(*parts, strict=True))
        points, target, weights, least_pmse = scenario.test_points
        return Draws(x, y, Holdout(points[None], target[None], weights[None], least_pmse))

    def _sample(self, generator: Generator, replicate: int) -> tuple[Sample, Any]:
        """One replicate from a user's generator, and the names of its predictors, if any."""
        with self.turns.take():
            drawn = generator(self._stream(replicate))
            if not isinstance(drawn, tuple) or len(drawn) not in (2, 4, 5):
                raise TypeError(
                    "a generator must return (X, y), (X, y, X_test, y_test) or a "
                    "robic.scenarios.Sample, which may also state the truth"
                )
            # Copies, since a generator may reuse its buffers.
            *data, truth = Sample(*drawn)
            copies = [a if a is None else to_floats(a, "a sample").copy() for a in data]
            sample = Sample._make([*copies, truth if truth is None else as_truth(truth)])
            own, tested = _names_of(data[0]), _names_of(data[2])
            if own or tested:
                shared_labels({"the generator's X": data[0], "y": data[1]})
                shared_labels({"the generator's X_test": data[2], "y_test": data[3]})
        names = self.names or own
        if own != names and len(own or ()) > 1 and isinstance(sample.truth, np.ndarray):
            raise ValueError(
                f"X of replicate {replicate} has other columns, or another order, than the first; "
                "state its truth by name"
            )
        return sample._replace(
            X=_in_order(sample.X, own, names, f"X of replicate {replicate}"),
            X_test=_in_order(
                sample.X_test, tested or own, names, f"X_test of replicate {replicate}"
            ),
        ), names

    def _generated(self, generator: Generator, span: range) -> Draws:
        samples, (names, *_) = zip(*(self._sample(generator, r) for r in span), strict=True)

        def pair(xs: list[Any], ys: list[Any], suffix: str) -> tuple[Floats, Floats]:
            y = _stacked(ys, f"y{suffix}", 1)
            x = np.empty((*y.shape, 0)) if xs[0] is None else _stacked(xs, f"X{suffix}", 2)
            if x.shape[:2] != y.shape:
                raise ValueError(f"the generator's X{suffix} and y{suffix} differ in their rows")
            return x, y

        X, Y, X_test, Y_test, stated = map(list, zip(*samples, strict=True))
        truths = stated if any(truth is not None for truth in stated) else None
        if all(y is None for y in Y):
            return Draws(_stacked(X, "X", 2), np.empty((len(X), 0)), None, truths, names)
        x, y = pair(X, Y, "")
        if Y_test[0] is None:
            return Draws(x, y, None, truths, names)
        points, target = pair(X_test, Y_test, "_test")
        if points.shape[2] != x.shape[2]:
            raise ValueError("the generator's X and X_test differ in their columns")
        if not target.size:
            raise ValueError("the generator's y_test has no rows; return (X, y) for no test data")
        weights = np.broadcast_to(1 / target.shape[1], target.shape)
        return Draws(x, y, Holdout(points, target, weights, 0.0), truths, names)
