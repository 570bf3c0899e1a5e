"""Prints the table of docs/curves.md: good fits from rough starts, and efficiency on clean data.

Usage: python benchmarks/curves.py [draws [rows]]
"""

import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

import robic

ROWS = 50
OUTLYING = 0.2
NOISE = 0.03  # of the curve's range
ROUGHNESS = 3  # each parameter of a start is off by a factor of up to this...
SHIFT = 2  # ...and a position by up to this many widths
GOOD = 1  # sigmas, in root mean square, from least squares on the good rows from the truth


class Case(NamedTuple):
    function: Callable
    truth: tuple
    x: Callable  # of n
    positions: tuple = ()  # pairs: the index of a position, and its width


def decay(x, amount, rate, floor):
    return amount * np.exp(-rate * x) + floor


def hill(x, bottom, top, ec50, slope):
    return bottom + (top - bottom) / (1 + (ec50 / x) ** slope)


def peak(x, height, centre, width, base):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + base


def michaelis(x, v, k):
    return v * x / (k + x)


def between(low, high):
    return lambda n: np.linspace(low, high, n)


TUNED = {
    "decay": Case(decay, (10, 0.6, 1), between(0, 10)),
    "dose-response": Case(hill, (5, 100, 1, 1.2), lambda n: np.geomspace(0.01, 100, n)),
    "peak": Case(peak, (8, 10, 1.5, 1), between(0, 20), ((1, 1.5),)),
    "Michaelis-Menten": Case(michaelis, (200, 0.1), between(0.02, 1.1)),
}
# The forms of some of NIST's Statistical Reference Datasets. Only Eckerle4 was used in tuning.
OTHERS = {
    "Misra1a": Case(lambda x, a, b: a * (1 - np.exp(-b * x)), (240, 0.004), between(80, 760)),
    "Chwirut": Case(
        lambda x, a, b, c: np.exp(-a * x) / (b + c * x), (0.19, 0.006, 0.0105), between(0.5, 6)
    ),
    "DanWood": Case(lambda x, a, b: a * x**b, (0.77, 3.86), between(1.3, 1.7)),
    "Rat42": Case(
        lambda x, a, b, c: a / (1 + np.exp(b - c * x)), (72, 2.6, 0.067), between(9, 79)
    ),
    "Eckerle4": Case(
        lambda x, a, b, c: a / b * np.exp(-0.5 * ((x - c) / b) ** 2),
        (1.55, 4.09, 451.5), between(425, 475), ((2, 4.09),),
    ),
    "MGH09": Case(
        lambda x, a, b, c, d: a * (x**2 + b * x) / (x**2 + c * x + d),
        (0.193, 0.191, 0.123, 0.136), lambda n: np.geomspace(0.06, 4, n),
    ),
    "Lanczos": Case(
        lambda x, a, b, c, d: a * np.exp(-b * x) + c * np.exp(-d * x),
        (1, 1, 1.6, 8), between(0, 3),
    ),
    "Gauss": Case(
        lambda x, a, b, c, d, e, f, g, h: a * np.exp(-b * x)
        + c * np.exp(-(((x - d) / e) ** 2)) + f * np.exp(-(((x - g) / h) ** 2)),
        (99, 0.0105, 100, 67, 23, 72, 179, 18), between(1, 250), ((3, 12), (6, 9)),
    ),
}  # fmt: skip


def scattered(rng, n):
    return rng.choice(n, round(OUTLYING * n), replace=False)


def in_a_run(rng, n):
    """Inside the range: a run at an end cannot be told from the curve's own course."""
    count = round(OUTLYING * n)
    return rng.integers(n // 2, n - count - n // 10) + np.arange(count)


# Which rows are outliers, and their shifts in sigmas.
OUTLIERS = {
    "near": (scattered, lambda rng, m: rng.uniform(5, 10, m)),
    "far": (scattered, lambda rng, m: rng.uniform(10, 50, m)),
    "both sides": (scattered, lambda rng, m: rng.uniform(5, 30, m) * rng.choice([-1, 1], m)),
    "wild": (scattered, lambda rng, m: 10 ** rng.uniform(2, 6, m)),
    "a run": (in_a_run, lambda rng, m: rng.uniform(10, 20, m)),
}


def rough_start(rng, case):
    start = np.array(case.truth) * ROUGHNESS ** rng.uniform(-1, 1, len(case.truth))
    for index, width in case.positions:
        start[index] = case.truth[index] + width * rng.uniform(-SHIFT, SHIFT)
    return start


def draw(rng, case, n, outliers=None):
    x = case.x(n)
    mean, good = case.function(x, *case.truth), np.ones(n, bool)
    sigma = NOISE * np.ptp(mean)
    y = mean + sigma * rng.standard_normal(n)
    if outliers is not None:
        rows = OUTLIERS[outliers][0](rng, n)
        y[rows] += sigma * OUTLIERS[outliers][1](rng, len(rows))
        good[rows] = False
    return x, y, good, sigma


def scipy_fit(case, x, y, start, **options):
    return least_squares(lambda theta: case.function(x, *theta) - y, start, **options).x


def ideal_fit(case, x, y):
    return scipy_fit(case, x, y, case.truth, method="lm")


def robic_fit(case, x, y, start):
    try:
        return robic.fit(x, y, model=robic.Curve(case.function, start)).coef
    except robic.FitError:
        return np.full(len(start), np.nan)


def cauchy_fit(case, x, y, start):
    return scipy_fit(case, x, y, start, loss="cauchy")


def share_of_good_fits(case, outliers, draws, fit=robic_fit, n=ROWS):
    rng, found = np.random.default_rng(0), 0
    for _ in range(draws):
        x, y, good, sigma = draw(rng, case, n, outliers)
        estimates = fit(case, x, y, rough_start(rng, case)), ideal_fit(case, x[good], y[good])
        ours, ideal = (case.function(x[good], *theta) for theta in estimates)
        found += np.sqrt(np.mean((ours - ideal) ** 2)) < GOOD * sigma
    return found / draws


def efficiency(case, draws, n=ROWS):
    """The mean squared error of least squares' curve, from the truth, over that of the default."""
    rng, errors = np.random.default_rng(1), np.zeros(2)
    for _ in range(draws):
        x, y, _, _ = draw(rng, case, n)
        estimates = ideal_fit(case, x, y), robic_fit(case, x, y, rough_start(rng, case))
        mean = case.function(x, *case.truth)
        errors += [np.mean((case.function(x, *theta) - mean) ** 2) for theta in estimates]
    return errors[0] / errors[1]


def main(draws=200, n=ROWS):
    heading = ["Curve", *(kind.capitalize() for kind in OUTLIERS), "Cauchy loss", "Efficiency"]
    print(f"| {' | '.join(heading)} |\n|{'---|' * len(heading)}")
    for name, case in (TUNED | OTHERS).items():
        shares = [share_of_good_fits(case, kind, draws, n=n) for kind in OUTLIERS]
        peer = np.mean(
            [share_of_good_fits(case, kind, draws // 10, cauchy_fit, n) for kind in OUTLIERS]
        )
        figures = (f"{share:.0%}" for share in (*shares, peer, efficiency(case, 2 * draws, n)))
        print(f"| {name} | {' | '.join(figures)} |")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main(*map(int, sys.argv[1:]))
