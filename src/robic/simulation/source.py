"""Seeding: replicate r's data depends on the seed, the scenario and r alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robic import _limits
from robic._input.arrays import to_floats
from robic._typing import Floats
from robic.scenarios import Holdout, Sample, Scenario

Generator = Callable[[np.random.Generator], Any]


class Batch(NamedTuple):
    x: Floats  # (R, n, p)
    y: Floats
    holdout: Holdout | None


def seed_of(rng: Any, saved: bool) -> int:
    """One integer, which a checkpoint can hold."""
    if rng is None and saved:
        raise ValueError("a checkpoint needs a seed to resume from; pass rng=")
    if rng is None or isinstance(rng, np.random.Generator | np.random.SeedSequence):
        return int.from_bytes(np.random.default_rng(rng).bytes(16))
    return _limits.integer(rng, "rng", 0)


def _stacked(parts: list[Any], name: str, axes: int) -> Floats:
    arrays = [to_floats(part, f"the generator's {name}") for part in parts]
    if len({array.shape for array in arrays}) > 1 or not 1 <= arrays[0].ndim <= axes:
        shapes = sorted({array.shape for array in arrays})[:3]
        raise ValueError(f"the generator's {name} must keep one shape of {axes} axes, not {shapes}")
    stacked = np.array(arrays)
    return stacked if stacked.ndim > axes else stacked[..., None]


@dataclass(frozen=True)
class Source:
    scenario: Scenario | Generator
    seed: int

    @property
    def block(self) -> int:
        """Replicates that share a random stream. Changing this would change every study."""
        if not isinstance(self.scenario, Scenario):
            return 1
        return min(max(2**15 // (self.scenario.n * (self.scenario.predictors + 1)), 1), 64)

    def _stream(self, block: int) -> np.random.Generator:
        return np.random.Generator(
            np.random.PCG64(np.random.SeedSequence(self.seed, spawn_key=[block]))
        )

    def draw(self, span: range) -> Batch:
        scenario, size = self.scenario, self.block
        if not isinstance(scenario, Scenario):
            return self._call(scenario, span)
        blocks = range(span.start // size, (span.stop - 1) // size + 1)
        xs, ys = zip(*(scenario.draw(self._stream(block), size) for block in blocks), strict=True)
        wanted = slice(span.start % size, span.start % size + len(span))
        return Batch(np.concatenate(xs)[wanted], np.concatenate(ys)[wanted], scenario.holdout)

    def _call(self, generator: Generator, span: range) -> Batch:
        samples = []
        for replicate in span:
            drawn = generator(self._stream(replicate))
            if not isinstance(drawn, tuple) or len(drawn) not in (2, 4):
                raise TypeError("a generator must return (X, y) or (X, y, X_test, y_test)")
            # Copies, since a generator may reuse its buffers.
            samples.append(
                Sample(*(a if a is None else to_floats(a, "a sample").copy() for a in drawn))
            )

        def pair(xs: list[Any], ys: list[Any], suffix: str) -> tuple[Floats, Floats]:
            y = _stacked(ys, f"y{suffix}", 1)
            x = np.empty((*y.shape, 0)) if xs[0] is None else _stacked(xs, f"X{suffix}", 2)
            if x.shape[:2] != y.shape:
                raise ValueError(f"the generator's X{suffix} and y{suffix} differ in their rows")
            return x, y

        X, Y, X_test, Y_test = map(list, zip(*samples, strict=True))
        x, y = pair(X, Y, "")
        if Y_test[0] is None:
            return Batch(x, y, None)
        points, target = pair(X_test, Y_test, "_test")
        if points.shape[2] != x.shape[2]:
            raise ValueError("the generator's X and X_test differ in their columns")
        return Batch(x, y, Holdout(points, target, np.ones(target.shape[1]) / target.shape[1], 0.0))
