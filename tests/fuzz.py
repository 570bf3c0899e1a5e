"""Seeded hostile input over every option at once: python tests/fuzz.py FIRST_SEED COUNT.

A case must give a sound result, or an error that names a flaw which the case really has. One
that hangs ends the process. `make fuzz` runs this under the sanitizers.
"""

import faulthandler
import re
import sys
import warnings
from functools import partial

import numpy as np
from numpy.testing import assert_array_equal
from scipy import stats
from support import FAMILIES, draw

import robic

TIMEOUT = 120  # seconds for one case, sanitizers included
FILLS = [0, 1, -1, 1e-320, 1e-300, 1e15, 1e150, 1e290, 1e300, -1e300, 1.79e308, -1.79e308]
RULES = [
    robic.ICB(), robic.Averaged(), robic.AIC(), robic.GIC([0, 0.3, 9]), robic.AICR(100),
    robic.ICB(0.3, [0.5, 1e-9], "expected"),
]  # fmt: skip
STARTS = ["robust", "robust", "mle", "lowest"]
WIDE = {"poisson": "negbin", "binomial": "betabinomial", "exponential": "gamma"}
# Where the kernels change course: one block, the rows that scaling probes, the subsample, one
# slab, and rows shared among threads.
ROW_THRESHOLDS = {256: 0.12, 1024: 0.03, 1560: 0.06, 1800: 0.06, 8192: 0.015, 40_000: 0.003}
# The same for columns: specialised loops, then fewer random subsets, then none.
COLUMN_THRESHOLDS = {9: 0.15, 100: 0.002, 256: 0.001}


def size_near(rng, thresholds, reach, small):
    chances = [*thresholds.values(), 1 - sum(thresholds.values())]
    centre = rng.choice([*thresholds, 0], p=chances)
    return int(centre + rng.integers(-reach, reach + 1) if centre else rng.integers(*small))


def odd_weights(rng, n):
    few = np.arange(n) < rng.integers(1, 6)
    return rng.permutation([
        rng.choice([0, 1e-300, 0.3, 1, 1e15], n), rng.random(n), rng.integers(0, 4, n),
        np.where(few, rng.choice([1e3, 1e9, 1e15]), 1), few * rng.choice([1, 50]),
        rng.lognormal(0, 3, n), 0.5 ** np.arange(n) * 1e9,
    ][rng.integers(7)]).astype(float)  # fmt: skip


def spoil(rng, array):
    for _ in range(rng.integers(1, 4)):
        value = rng.choice([*FILLS, np.inf, np.nan] if rng.random() < 0.3 else FILLS)
        array[rng.random(array.shape) < rng.choice([1.5 / len(array), 0.03, 0.15, 0.5, 1])] = value


def hostile(seed):
    """X, y, the options of any call, and the models and rule of a selection."""
    rng = np.random.default_rng(seed)
    n, p = size_near(rng, ROW_THRESHOLDS, 9, (1, 40)), size_near(rng, COLUMN_THRESHOLDS, 2, (0, 6))
    n = min(n, 1800) if p > 20 else n
    X, y, _, options = draw(rng.choice(FAMILIES), n, p, seed, rng.choice([0, 0.2, 0.5]))

    def sometimes(chance=0.2):
        return rng.random() < chance

    if sometimes():
        X, y = X.round(), y.round()
    if p > 1 and sometimes():
        X[:, 1] = X[:, 0] + rng.choice([0, 1e-15, 1e-12, 1e-8]) * X[:, 1]
    if p and sometimes(0.1):
        X[:, -1] = np.arange(n) < rng.integers(4)
    if sometimes(0.1):
        X[n // 3 :], y[n // 3 :] = X[0], y[0]
    for array in (X, y):
        if sometimes(0.25):
            spoil(rng, array)
    if sometimes(0.3):
        options["weights"] = odd_weights(rng, n)
    if sometimes():
        options["offset"] = rng.normal(size=n)
        if sometimes(0.5):
            spoil(rng, options["offset"])
    if "trials" in options and sometimes():
        options["trials"] = options["trials"] * rng.choice([40, 1e4, 1e13])
    if options["family"] == "gaussian" and sometimes(0.15):
        options["scale"] = rng.choice([1e-300, 1e-3, 1, 1e300])
    if options["family"] in WIDE and sometimes(0.4):
        if options["family"] != "binomial" or "trials" in options:
            options["family"] = WIDE[options["family"]]
    elif options["family"] == "gaussian" and "scale" not in options and sometimes(0.3):
        options["dispersion"] = X[:, : rng.integers(3)]
    elif sometimes():
        options["dispersion"] = False
    options |= {
        "divergence": rng.choice(["dpd", "gamma"]), "start": rng.choice(STARTS),
        "intercept": p == 0 or sometimes(0.8), "missing": rng.choice(["raise", "drop"]),
        "n_jobs": int(rng.integers(1, 3)),
    }  # fmt: skip
    searches = [None, robic.nested(), robic.all_subsets(1), robic.stepwise(max_size=2)]
    models = robic.polynomials([1, 4, 11]) if p == 1 else searches[rng.integers(4) * (p < 20)]
    if models is None and sometimes(0.3):
        size = p + options["intercept"] + (options["family"] in WIDE.values())
        if options["family"] == "gaussian" and "scale" not in options:
            size += 1 + sum(np.shape(options.get("dispersion"))[1:])
        options["start"] = rng.normal(size=size) * rng.choice([0, 1, 1e3, 1e300])
    beta = ["auto", "auto", 0, 0.01, 0.5, 3][rng.integers(6)]
    if beta == "auto" and str(options["start"]) == "lowest":
        beta = 0.2
    rule = RULES[rng.integers(len(RULES))]
    if n > 250 and options["family"] not in ("gaussian", "exponential", "gamma"):
        rule = robic.ICB(betas=rule.betas[:2])  # a wide fit that runs away is slow
        models = None if p > 2 else models
    if n > 250 and max(rule.betas) > 9 and str(options["start"]) == "lowest":
        options["start"] = "robust"  # or it would run away from every start in turn
    return X, y, options, models, rule, beta


def flaws(X, y, options):
    """What an error other than a FitError may say about this case."""
    values = np.c_[X, y, options.get("offset", y)]
    found = []
    if np.isnan(values).any():
        found.append(r"is missing \(NaN\) in|the data is empty")
    if np.isinf(values).any():
        found.append("is -?inf in")
    counts = (y != np.floor(y)) * (options["family"] not in ("exponential", "gamma"))
    over = (y > options.get("trials", 1)) * ("binomial" in options["family"])
    zeros = (y == 0) * (options["family"] == "gamma")
    if options["family"] != "gaussian" and ((y < 0) | counts | over | zeros).any():
        found.append("response must be")
    return found


def attempt(job, allowed):
    try:
        return job()
    except robic.FitError as error:
        assert error.status not in ("converged", "exact_fit") or "overflows" in str(error)
    except ValueError as error:
        if not any(re.search(flaw, str(error)) for flaw in allowed):
            raise
    return None


def check_fit(fit, tame):
    assert fit.status in ("converged", "exact_fit") and fit.scale >= 0
    assert "Outlying rows" in repr(fit)
    assert ((fit.robustness_weights >= 0) & (fit.robustness_weights <= 1)).all()
    if tame and fit.status == "converged":
        assert not np.isnan(fit.fitted).any() and not np.isnan(fit.ic())
        assert np.isfinite(fit.stderr[~np.isnan(fit.coef)]).all()
        assert not np.isnan(fit.conf_int()[~np.isnan(fit.coef)]).any()


def check_other(job):
    """These models have more causes for refusal than `flaws` knows, so any ValueError passes."""
    if (result := attempt(job, ["."])) is not None:
        assert repr(result)
    return result


def general(options, *more):
    names = ["divergence", "weights", "missing", *["start"] * (str(options["start"]) == "lowest")]
    names += more
    return {name: options[name] for name in names if name in options}


def check_covariance(X, y, options, beta, seed):
    rows, given = np.c_[X[:, :30], y], general(options)
    given |= [{}, {"hac": 2}, {"cluster": np.arange(len(y)) // 3}][seed % 3]
    if cloud := check_other(lambda: robic.covariance(rows, beta=beta, **given)):
        assert np.isfinite(cloud.location).all() and (np.diag(cloud.covariance) >= 0).all()
        assert not (cloud.covariance_stderr < 0).any()
    groups = np.arange(len(y)) % 3
    check_other(lambda: robic.covariance_many(rows, beta, by=groups, **given).table())


def check_curve(X, y, options, beta, seed):
    x = X[:, 0] if X.shape[1] else np.arange(len(y))
    guide = [{"start": [1, 0.5, 0]}, {"bounds": (-9, 9)}, {"bounds": (-1e300, [1e300, 1, np.inf])}]
    decay = robic.Curve(lambda x, a, b, c: a * np.exp(-b * x) + c, **guide[seed % 3])
    given = general(options, "offset", "scale", "dispersion")
    if fit := check_other(lambda: robic.fit(x, y, model=decay, beta=beta, **given)):
        assert not np.isnan(fit.coef).all()


def check_density(X, y, options, beta, seed):
    laws = [(stats.logistic, None), (stats.gamma, {"loc": 0}), (stats.poisson, {"loc": 0})]
    law, fixed = laws[seed // len(OTHER_MODELS) % len(laws)]
    model = robic.Density(law, fixed=fixed)
    if fit := check_other(lambda: robic.fit(None, y, model=model, beta=beta, **general(options))):
        assert np.isfinite(fit.coef).all()


def check_sparse(X, y, options, beta, seed):
    if len(y) < 250 and isinstance(options["start"], str):
        wide = np.c_[X, np.random.default_rng(seed).normal(size=(len(y), 60))]
        check_other(lambda: robic.select(wide, y, robic.sparse(), **options))


def check_empty_levels(X, y, options, beta, seed):
    if len(y) < 250 and X.shape[1] and isinstance(options["start"], str):
        g, h = np.random.default_rng(seed).choice(list("abc"), (2, len(y)))
        d = {"x": X[:, 0], "g": g, "h": h, "y": np.where(g == "b", 0, y)}
        if fit := check_other(lambda: robic.fit("y ~ x + g * h", d, beta=beta, **options)):
            attempt(partial(fit.predict_interval, d), ["."])
        check_other(lambda: robic.select("y ~ x + g + h", d, robic.all_subsets(), **options))


def check_inference(X, y, options, beta, seed):
    """Dependent rows, kinds of weight, new rows and the bootstrap."""
    rng, n = np.random.default_rng(seed), len(y)
    options = options | [
        {}, {"cluster": rng.integers(rng.choice([2, 9, n + 1]), size=n)},
        {"hac": int(rng.choice([0, 3, n // 2]))},
    ][rng.integers(3)]  # fmt: skip
    if "weights" in options:
        options["weight_kind"] = rng.choice(["frequency", "sampling", "precision"])
    if not (fit := check_other(lambda: robic.fit(X, y, beta=beta, **options))):
        return
    new = {name: options[name] for name in ("offset", "trials") if name in options}
    given = {"dispersion": options["dispersion"]} if np.size(options.get("dispersion")) > 1 else {}
    for kind in ("robust", "sandwich", "model"):
        assert not (np.diag(fit.cov(kind)) < 0).any()
        restrictions = np.eye(len(fit.coef))[~np.isnan(fit.coef)][-3:]
        if test := attempt(partial(fit.wald_test, restrictions, kind=kind), ["."]):
            assert not (test.pvalue <= 0 or test.pvalue > 1)
    for kind in ("mean", "observation"):
        ends = attempt(partial(fit.predict_interval, X, kind=kind, **new, **given), ["."])
        assert ends is None or not (ends[:, 0] > ends[:, 1]).any()
    tails = attempt(lambda: fit.tail_probability(X, y, **new, **given), ["."])
    assert tails is None or not ((tails < 0) | (tails > 1)).any()
    if n < 250:
        check_other(lambda: robic.bootstrap(fit, 3, rng=0))


OTHER_MODELS = [check_covariance, check_curve, check_density, check_sparse, check_empty_levels]


def check(seed):
    """Returns whether the case had a fit."""
    X, y, options, models, rule, beta = hostile(seed)
    allowed = flaws(X, y, options)
    extremes = np.abs(
        np.c_[X, y, options.get("offset", y), np.full(len(y), options.get("scale", 1))]
    )
    tame = bool(((extremes < 1e9) & ((extremes > 1e-99) | (extremes == 0))).all())
    if fit := attempt(lambda: robic.fit(X, y, beta=beta, **options), allowed):
        check_fit(fit, tame)
    if selection := attempt(lambda: robic.select(X, y, models, rule, **options), allowed):
        check_fit(selection.best, tame)
        assert "Chosen" in repr(selection) and not np.isnan(selection.values).all()
    if selection and models is not None:
        picks = robic.select_many(X, [y, y], models, rule, **options)
        assert_array_equal(picks.coef[0], picks.coef[1])
        if not isinstance(rule, robic.Averaged):
            assert_array_equal(*picks.conf_int())
    check_inference(X, y, options, beta, seed)
    OTHER_MODELS[seed % len(OTHER_MODELS)](X, y, options, beta, seed)
    return bool(fit or selection)


def main(first, count):
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", robic.FitWarning)
    fitted = 0
    for seed in range(first, first + count):
        print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)
        faulthandler.dump_traceback_later(TIMEOUT, exit=True)
        fitted += check(seed)
    print(f"{count} cases from seed {first}: {fitted} fitted, and the rest clearly refused")
    return fitted


if __name__ == "__main__":
    faulthandler.enable()
    main(*map(int, sys.argv[1:] or (0, 1000)))
