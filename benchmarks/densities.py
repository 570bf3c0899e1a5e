"""Prints the tables of docs/densities.md.

python benchmarks/densities.py             risk and coverage of the default fit
python benchmarks/densities.py choice      the default choice among laws with a pole or a long tail
python benchmarks/densities.py catalogue   every law of scipy.stats, on one sample each
"""

import sys
import warnings

import numpy as np
from scipy import stats
from scipy.stats._distr_params import distcont, distdiscrete  # the shapes of SciPy's own tests

import robic

DRAWS, ROWS = 300, 100
CASES = (
    (stats.norm(0, 1), {}, [0, 1]),
    (stats.weibull_min(1.5), {"loc": 0}, [1.5, 1]),
    (stats.gamma(3), {"loc": 0}, [3, 1]),
    (stats.lognorm(0.6), {"loc": 0}, [0.6, 1]),
    (stats.nbinom(4, 0.4), {}, [4, 0.4]),
)
SLOW = {"genhyperbolic", "dpareto_lognorm", "ncf"}  # seconds each; name them to run


def spoil(y, law, share, rng):
    """Moves some rows three times as far from the median as the cut-off for outliers."""
    median, cut = law.ppf([0.5, 0.99865])
    count = round(share * len(y))
    moved = median + 3 * (cut - median) * rng.normal(1, 0.1, count)
    return np.concatenate([np.round(moved) if hasattr(law, "pmf") else moved, y[count:]]), count


def accuracy():
    rng = np.random.default_rng(0)
    print("| Law | Clean | 10% outliers | 20% outliers |\n|---|---|---|---|")
    for law, fixed, truth in CASES:
        model, cells = robic.Density(law.dist, fixed=fixed), []
        grid = law.ppf((np.arange(2000) + 0.5) / 2000)
        ideal = (law.logpmf if model.discrete else law.logpdf)(grid).mean()
        for share in (0, 0.1, 0.2):
            losses, covered = [], []
            for _ in range(DRAWS):
                y, count = spoil(law.rvs(ROWS, random_state=rng), law, share, rng)
                fit = robic.fit(None, y, model=model)
                oracle = robic.fit(None, y[count:], model=model, beta=0)
                losses.append([ideal - each.log_density(grid).mean() for each in (fit, oracle)])
                low, high = fit.conf_int().T
                covered.append((low < truth) & (truth < high))
            cells.append(f"{np.divide(*np.mean(losses, 0)):.2f}, {np.mean(covered):.1%}")
        print(f"| `{model.name}` | {' | '.join(cells)} |")


def choice(draws=40, rows=300):
    """Outliers are given as multiples of the cut-off for flagging."""
    rng = np.random.default_rng(0)
    families = stats.gamma, stats.weibull_min, stats.lognorm
    models = [robic.Density(family, fixed={"loc": 0}) for family in families]
    outliers = {
        "Clean": lambda: np.empty(0),
        "10% near 1.5": lambda: rng.normal(1.5, 0.15, rows // 10),
        "20% near 3": lambda: rng.normal(3, 0.3, rows // 5),
        "10% from 1 to 10": lambda: rng.uniform(1, 10, rows // 10),
    }
    print(f"| Law | {' | '.join(outliers)} |\n|---|{'---|' * len(outliers)}")
    for law in (stats.gamma(0.3), stats.gamma(0.6), stats.weibull_min(0.5), stats.lognorm(1.5)):
        shares = []
        for multiples in outliers.values():
            right = 0
            for _ in range(draws):
                y, bad = law.rvs(rows, random_state=rng), law.isf(0.00135) * multiples()
                y[: len(bad)] = bad
                right += robic.select(None, y, models).model == law.dist.name
            shares.append(f"{right / draws:.0%}")
        print(f"| `{law.dist.name}({law.args[0]})` | {' | '.join(shares)} |")


def catalogue(named):
    """The gain in log-likelihood over the true law is about half the number of parameters."""
    for name, shapes in dict(each for each in distcont + distdiscrete if each[0]).items():
        if not isinstance(name, str) or (name not in named if named else name in SLOW):
            continue
        family = getattr(stats, name)
        try:
            model, law = robic.Density(family), family(*shapes)
            y = law.rvs(200, random_state=1)
            fit = robic.fit(None, y, model=model)
        except ValueError as error:
            print(f"{name}: {error}")
            continue
        gain = fit.log_density(y) - (law.logpmf if model.discrete else law.logpdf)(y)
        print(f"{name}: beta {fit.beta:g}, gain {gain[np.isfinite(gain)].sum():.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["catalogue"]:
        catalogue(sys.argv[2:])
    elif sys.argv[1:] == ["choice"]:
        choice()
    else:
        accuracy()
