"""Computes the reference values from the definition of rho, without robic.

    python tests/make_reference_values.py            compare with the files in tests/data
    python tests/make_reference_values.py --write    replace them

The loss has several minima, and for the Gaussian no least one. The estimate is:

- for the Gaussian, the minimum reached from the S-estimate with 50% breakdown, which is found by
  refining the best of thousands of fits through p rows;
- for the other models, the lowest of the minima reached from the maximum likelihood fit, from the
  DPD's minimum next to it, and from least-squares fits to random halves of the rows;
- for `epilepsy` alone, the same without the random halves. They reach lower minima there,
  and test_reference.py requires robic to find one by default and this one from a given start.

Everything is computed on whitened columns, where differences of gradients are accurate. Losses and
traces do not depend on that choice, and coefficients are mapped back.
"""

import argparse
import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

import dispersion_reference
import numpy as np
import numpy_reference
from scipy import optimize, special

DATA = Path(__file__).parent / "data"
SHIPPED = Path(__file__).parents[1] / "src/robic/datasets"
TOLERANCE = 1e-7

TABLES = {
    "carrots": "binomial", "cubic": "gaussian", "epilepsy": "poisson", "hbk": "gaussian",
    "lifetimes": "exponential", "newcomb": "gaussian", "phones": "gaussian",
    "salinity": "gaussian", "stackloss": "gaussian", "stars": "gaussian",
}  # fmt: skip
LOSSES = [("dpd", 0.0), ("dpd", 0.25), ("dpd", 0.5), ("gamma", 0.25), ("gamma", 0.5)]
DISPERSION_TABLES = {
    "negbin": "real/poisson-quine", "betabinomial": "real/binomial-rotifer",
    "gamma": "real/gaussian-ozone", "variance": "real/gaussian-engel",
}  # fmt: skip


@dataclass(frozen=True)
class Problem:
    """A table and a loss. `X` is whitened, and `unwhiten` maps coefficients to the table's."""

    oracle: ModuleType
    X: np.ndarray
    y: np.ndarray
    unwhiten: np.ndarray
    options: dict

    @classmethod
    def load(cls, name, family, divergence):
        paths = [SHIPPED / f"{name}.csv", DATA / f"reference/{name}.csv", DATA / f"{name}.csv"]
        header, *lines = next(filter(Path.exists, paths)).read_text().splitlines()
        table = np.loadtxt(lines, delimiter=",", ndmin=2)
        X, y, options = table[:, :-1], table[:, -1], {"family": family, "divergence": divergence}
        if "trials" in header.split(","):
            X, options["trials"] = X[:, :-1], X[:, -1]
        design = np.c_[np.ones(len(y)), X]
        triangle = np.linalg.qr(design, mode="r")
        unwhiten = np.linalg.inv(triangle / triangle[0, 0])
        oracle = dispersion_reference if family in DISPERSION_TABLES else numpy_reference
        return cls(oracle, (design @ unwhiten)[:, 1:], y, unwhiten, options)

    @property
    def design(self):
        return np.c_[np.ones(len(self.y)), self.X]

    def loss(self, theta, power):
        return self.oracle.rho(theta, self.X, self.y, power, **self.options).sum()

    def gradients(self, theta, power):
        return self.oracle.gradients(theta, self.X, self.y, power, **self.options)

    def hessian(self, theta, power):
        return self.oracle.hessians(theta, self.X, self.y, power, **self.options).sum(0)

    def trace(self, theta, beta, B):
        G = self.gradients(theta, beta).T @ self.gradients(theta, B)
        return np.trace(np.linalg.solve(self.hessian(theta, beta), G))


def descend(problem, theta, beta):
    """Quasi-Newton steps, each short enough to stay in the basin of the start."""
    family, p = problem.options["family"], problem.design.shape[1]
    units = np.ones(len(theta))
    if family in ("gaussian", "variance"):
        units[:p] = np.exp(theta[p])

    def objective(u):
        return problem.loss(u * units, beta), problem.gradients(u * units, beta).sum(0) * units

    u, reach = theta / units, 0.25
    for _ in range(200):
        box = optimize.Bounds(u - reach, u + reach)
        previous = u
        u = optimize.minimize(objective, u, jac=True, method="L-BFGS-B", bounds=box).x
        if np.abs(u - previous).max() < 0.99 * reach:
            return u * units
    raise ArithmeticError("the descent found no minimum")


def polish(problem, theta, beta):
    """Newton's method, to rounding. It proves the point a minimum."""
    for _ in range(20):
        hessian = problem.hessian(theta, beta)
        np.linalg.cholesky(hessian)
        step = np.linalg.solve(hessian, problem.gradients(theta, beta).sum(0))
        theta = theta - step
        if np.abs(step).max() < 1e-10 * np.abs(theta).max():
            return theta
    raise ArithmeticError("Newton's method did not converge")


def s_scales(residuals, p):
    """Solves sum(1 - exp(-3 r^2 / 2 s^2)) = (n - p) / 2 along the last axis."""
    square = np.median(residuals**2, -1, keepdims=True) + 1e-12
    for _ in range(40):
        total = -np.expm1(-1.5 * residuals**2 / square).sum(-1, keepdims=True)
        square *= total / ((residuals.shape[-1] - p) / 2)
    return np.sqrt(square)


def s_estimate(design, y, subsets=3000, refined=30):
    n, p = design.shape
    rows = np.random.default_rng(0).random((subsets, n)).argsort(1)[:, :p]
    coef = (np.linalg.pinv(design[rows]) @ y[rows, None])[..., 0]
    coef = coef[s_scales(y - coef @ design.T, p)[:, 0].argsort()[:refined]]
    for _ in range(60):
        residuals = y - coef @ design.T
        scales = s_scales(residuals, p)
        left = design.T * np.exp(-1.5 * (residuals / scales) ** 2)[:, None]
        coef = np.linalg.solve(left @ design, left @ y[:, None])[..., 0]
    return np.r_[coef[scales.argmin()], np.log(scales.min())]


def least_squares(problem, rows=slice(None)):
    """A rough theta, from the response on the scale of the link."""
    family, y, design = problem.options["family"], problem.y, problem.design
    if "trials" in problem.options:
        y = special.logit((y + 0.5) / (problem.options["trials"] + 1))
    elif family not in ("gaussian", "variance"):
        y = np.log(y + 0.5)
    coef = np.linalg.lstsq(design[rows], y[rows])[0]
    log_scale = np.log((y - design @ coef)[rows].std())
    rest = {"gaussian": [log_scale], "variance": np.r_[log_scale, np.zeros(len(coef) - 1)]}
    return np.r_[coef, rest.get(family, [-1.0] if family in DISPERSION_TABLES else [])]


def minima(problem, beta, halves):
    """The distinct minima that the starts reach, lowest first."""
    n, rng = len(problem.y), np.random.default_rng(0)
    starts = [descend(problem, least_squares(problem), 0)]
    if problem.options["divergence"] != "dpd":
        dpd = replace(problem, options=problem.options | {"divergence": "dpd"})
        starts.append(descend(dpd, starts[0], beta))
    starts += [least_squares(problem, rng.permutation(n)[: n // 2]) for _ in range(halves)]
    found = []
    for start in starts:
        theta = descend(problem, start, beta)
        if not any(np.allclose(theta, other, rtol=1e-2, atol=1e-2) for other in found):
            found.append(polish(problem, theta, beta))
    return sorted(found, key=lambda theta: problem.loss(theta, beta))


def estimate(problem, beta, halves):
    if beta == 0:
        return polish(problem, descend(problem, least_squares(problem), 0), 0)
    if problem.options["family"] == "gaussian":
        return polish(problem, descend(problem, s_estimate(problem.design, problem.y), beta), beta)
    return minima(problem, beta, halves)[0]


def entry(data, divergence, beta, halves=20):
    """One line of values.json."""
    problem = Problem.load(data, TABLES[data], divergence)
    theta, p = estimate(problem, beta, 0 if data == "epilepsy" else halves), len(problem.unwhiten)
    traces = {B: problem.trace(theta, beta, B) for B in sorted({0.0, beta, 1.0})}
    influence = np.linalg.solve(problem.hessian(theta, beta), problem.gradients(theta, beta).T)
    return {
        "data": data, "family": TABLES[data], "divergence": divergence, "beta": beta,
        "coef": (problem.unwhiten @ theta[:p]).tolist(),
        **({"scale": np.exp(theta[p])} if len(theta) > p else {}),
        "ic": {str(B): 2 * problem.loss(theta, B) + 2 * trace for B, trace in traces.items()},
        "trace": {str(B): trace for B, trace in traces.items()},
        "sandwich_stderr": np.linalg.norm(problem.unwhiten @ influence[:p], axis=1).tolist(),
    }  # fmt: skip


def dispersion_entry(model, divergence, beta=0.25, halves=3):
    """One line of dispersion_values.json, whose `ic` and `trace` are at B = 1."""
    problem = Problem.load(DISPERSION_TABLES[model], model, divergence)
    theta, p = estimate(problem, beta, halves), len(problem.unwhiten)
    trace = problem.trace(theta, beta, 1.0)
    if model == "variance":
        spread = {"scale_coef": (problem.unwhiten @ theta[p:]).tolist()}
    else:
        spread = {"dispersion": np.exp(theta[p])}
    return {
        "model": model, "data": DISPERSION_TABLES[model], "divergence": divergence, "beta": beta,
        "ic": 2 * problem.loss(theta, 1.0) + 2 * trace, "trace": trace,
        "coef": (problem.unwhiten @ theta[:p]).tolist(), **spread,
    }  # fmt: skip


def recorded(file):
    return json.loads((DATA / file).read_text())


def difference(new, old):
    """The largest relative difference between two entries; infinite if their forms differ."""
    if isinstance(old, dict):
        same_keys = list(new) == list(old)
        return max(difference(new[key], old[key]) for key in old) if same_keys else np.inf
    if isinstance(old, str) or old == 0:
        return 0.0 if new == old else np.inf
    return np.nan_to_num(np.abs(np.divide(new, old) - 1), nan=np.inf).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--write", action="store_true", help="replace the files")
    write = parser.parse_args().write
    files = {
        "values.json": (entry, [(data, *loss) for data in TABLES for loss in LOSSES]),
        "dispersion_values.json": (
            dispersion_entry,
            [(model, divergence) for divergence in ("dpd", "gamma") for model in DISPERSION_TABLES],
        ),
    }
    worst = 0.0
    for file, (compute, cases) in files.items():
        if write:
            lines = [json.dumps(compute(*case)) for case in cases]
            (DATA / file).write_text("[\n" + ",\n".join(lines) + "\n]\n")
            continue
        for case, old in zip(cases, recorded(file), strict=True):
            gap = difference(compute(*case), old)
            print(f"{gap:8.1e}", *case, flush=True)
            worst = max(worst, gap)
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
