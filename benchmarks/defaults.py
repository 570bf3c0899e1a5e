"""Prints the tables of docs/defaults.md: the defaults on real and on simulated data."""

import warnings
from dataclasses import dataclass

import numpy as np
import statsmodels.api as sm
from scipy.special import expit
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.model_selection import KFold

import robic

DRAWS = 1000
FOLDS = KFold(5, shuffle=True, random_state=0)
CRITERIA = None, robic.ICB()  # the default of `select`, and the published rule


def shipped(name):
    return getattr(sm.datasets, name).load_pandas().data


def real_tables():
    """Each table's name, response, predictors and options. All ship with the two libraries."""
    for name, response, columns in [
        ("engel", "foodexp", "income"),
        ("grunfeld", "invest", "value capital"),
        ("stackloss", "STACKLOSS", "AIRFLOW WATERTEMP ACIDCONC"),
        ("statecrime", "murder", "hs_grad poverty single urban"),
        ("ccard", "AVGEXP", "AGE INCOME OWNRENT"),
        ("heart", "survival", "age"),
        ("fair", "affairs", "rate_marriage age yrs_married religious"),
    ]:
        yield name, shipped(name)[response], shipped(name)[columns.split()], {}
    for load, response in [
        (load_diabetes, "target"),
        (load_wine, "alcohol"),
        (load_iris, "petal width (cm)"),
    ]:
        frame = load(as_frame=True).frame
        y, X = frame.pop(response), frame.drop(columns="target", errors="ignore")
        yield load.__name__.removeprefix("load_"), y, X, {}
    visits, cancer, strikes, schools = map(shipped, ["randhie", "cancer", "strikes", "star98"])
    yield "randhie", visits.pop("mdvis"), visits, {"family": "poisson"}
    yield "cancer", cancer.cancer, np.log(cancer[["population"]]), {"family": "poisson"}
    yield "strikes", strikes.duration, strikes[["iprod"]], {"family": "exponential"}
    pupils = {"family": "binomial", "trials": (schools.NABOVE + schools.NBELOW).to_numpy()}
    yield "star98", schools.NABOVE, schools[["LOWINC", "PERMINTE", "AVYRSEXP", "PTRATIO"]], pupils


def spoil(rng, y, trials):
    """A tenth of the responses gain 5 standard deviations, or go to the far end of the trials."""
    ruined = y + np.ceil(5 * y.std()) if trials is None else np.where(2 * y < trials, trials, 0)
    return np.where(rng.permutation(len(y)) < len(y) // 10, ruined, y)


def cross_validate(y, X, family="gaussian", trials=None):
    """The cells of one real table's row."""
    y, X, rng = y.to_numpy(float), X.to_numpy(float), np.random.default_rng(0)
    # Predictions by the default and by maximum likelihood; then by both after the spoiling.
    predicted, bounds = np.empty((4, len(y))), np.empty((len(y), 2))
    for train, test in FOLDS.split(X):
        old, new = (None, None) if trials is None else (trials[train], trials[test])
        fits = [
            robic.fit(X[train], response, beta=beta, family=family, trials=old)
            for response in (y[train], spoil(rng, y[train], old))
            for beta in ("auto", 0)
        ]
        predicted[:, test] = [fit.predict(X[test], trials=new) for fit in fits]
        bounds[test] = fits[0].predict_interval(X[test], trials=new)
    mae, mse = np.abs(predicted - y).mean(1), np.square(predicted - y).mean(1)
    ratios = mae[0] / mae[1], np.sqrt(mse[0] / mse[1]), mae[2] / mae[1], mae[3] / mae[1]
    whole = robic.fit(X, y, family=family, trials=trials)
    shares = np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1])), whole.outliers.mean()
    described = "{} × {}".format(*X.shape), whole.family
    return *described, *map("{:.2f}".format, ratios), *map("{:.1%}".format, shares)


def compare_selections(y, X):
    """The held-out errors, coverage and share flagged of `select`: by default, and by `ICB()`."""
    y, X = y.to_numpy(float), X.to_numpy(float)
    # Predictions by the two, and by least squares.
    predicted, covered = np.empty((3, len(y))), np.empty((2, len(y)))
    for train, test in FOLDS.split(X):
        fits = [robic.select(X[train], y[train], None, rule).best for rule in CRITERIA]
        for number, fit in enumerate(fits):
            low, high = fit.predict_interval(X[test]).T
            covered[number, test] = (low <= y[test]) & (y[test] <= high)
        fits.append(robic.fit(X[train], y[train], beta=0))
        predicted[:, test] = [fit.predict(X[test]) for fit in fits]
    rmse = np.sqrt(np.square(predicted - y).mean(1))
    flagged = [robic.select(X, y, None, rule).best.outliers.mean() for rule in CRITERIA]
    columns = (".2f", rmse[:2] / rmse[2]), (".1%", covered.mean(1)), (".1%", flagged)
    return [f"{ours:{style}} ({published:{style}})" for style, (ours, published) in columns]


def count_replaced_fits(name):
    """How often the default selection leaves `ICB()`'s fit, on a scenario with equal noise."""
    scenario = robic.scenarios.NAMED[name]()
    x, Y = scenario.draw(np.random.default_rng(0), 10 * DRAWS)
    ours, published = (robic.select_many(x, Y, scenario.models, rule).beta for rule in CRITERIA)
    return f"{name}: {np.sum(ours != published)} of {len(Y)} fits replaced"


def mixed_poisson(alpha):
    return lambda rng, eta, X: rng.negative_binomial(1 / alpha, expit(-eta - np.log(alpha)))


# How responses are drawn from the linear predictor: the options of the fit, and the sampler.
GAUSSIAN, POISSON, BINOMIAL, EXPONENTIAL = (
    {"family": name} for name in ("gaussian", "poisson", "binomial", "exponential")
)
LAWS = {
    "Gaussian": (GAUSSIAN, lambda rng, eta, X: rng.normal(eta)),
    "t₃ noise": (GAUSSIAN, lambda rng, eta, X: eta + rng.standard_t(3, eta.shape)),
    "Skewed noise": (GAUSSIAN, lambda rng, eta, X: eta + rng.exponential(1, eta.shape) - 1),
    "σ = exp(0.6x₁)": (GAUSSIAN, lambda rng, eta, X: rng.normal(eta, np.exp(0.6 * X[..., 0]))),
    "Poisson": (POISSON, lambda rng, eta, X: rng.poisson(np.exp(eta))),
    "Counts with α = 0.5": (POISSON, mixed_poisson(0.5)),
    "Counts with α = 0.1": (POISSON, mixed_poisson(0.1)),
    "Binary": (BINOMIAL, lambda rng, eta, X: rng.binomial(1, expit(eta))),
    "500 trials with α = 0.04": (
        BINOMIAL | {"trials": 500},
        lambda rng, eta, X: rng.binomial(500, rng.beta(25 * expit(eta), 25 * expit(-eta))),
    ),
    "Exponential": (EXPONENTIAL, lambda rng, eta, X: rng.exponential(np.exp(eta))),
    "Gamma with α = 2": (EXPONENTIAL, lambda rng, eta, X: rng.gamma(0.5, 2 * np.exp(eta))),
    "Gamma with α = 0.1": (EXPONENTIAL, lambda rng, eta, X: rng.gamma(10, np.exp(eta) / 10)),
}


@dataclass
class Case:
    """The first `percent` of the rows have y shifted, or set; or they are a cloud at (x, y)."""

    law: str
    n: int
    k: int
    intercept: float = 1
    percent: int = 0
    shift: float = 0
    y: float | None = None
    x: float | None = None

    def describe(self):
        law = self.law if self.intercept == 1 else f"{self.law}, a = {self.intercept}"
        if self.x is not None:
            bad = f"cloud at ({self.x}, {self.y})"
        else:
            bad = f"shifted by {self.shift}" if self.y is None else f"set to {self.y}"
        cells = law, f"{self.percent}% {bad}" if self.percent else "", f"{self.n} × {self.k}"
        return [cell.replace("-", "−") for cell in cells]

    def measure(self):
        rng, (options, sample) = np.random.default_rng(0), LAWS[self.law]
        X, bad = rng.normal(size=(DRAWS, self.n, self.k)), self.n * self.percent // 100
        slope = 0.7 / np.sqrt(self.k)
        Y = sample(rng, self.intercept + slope * X.sum(2), X).astype(float)
        Y[:, :bad] = Y[:, :bad] + self.shift if self.y is None else self.y
        if self.x is not None:
            X[:, :bad] = rng.normal(self.x, 0.3, X[:, :bad].shape)
            Y[:, :bad] += rng.normal(size=(DRAWS, bad)) if options is GAUSSIAN else 0
        default = robic.fit_many(X, Y, **options)
        oracle = robic.fit_many(X[:, bad:], Y[:, bad:], beta=0, **options)
        truth = [self.intercept] + [slope] * self.k
        ours, ideal = (np.nanmean(np.square(fits.coef - truth)) for fits in (default, oracle))
        low, high = np.moveaxis(default.conf_int()[:, 1:], 2, 0)
        covered = np.mean((low <= slope) & (slope <= high))
        return f"{ours / ideal:.2f}", f"{covered:.1%}", str(np.isnan(default.coef[:, 0]).sum())


SOUND = [
    Case("Gaussian", 100, 3),
    Case("Gaussian", 20, 3),
    Case("Gaussian", 60, 12),
    Case("t₃ noise", 100, 3),
    Case("σ = exp(0.6x₁)", 200, 3),
    Case("Gaussian", 1000, 4, percent=10, shift=10),
    Case("Gaussian", 100, 3, percent=25, shift=5),
    Case("Gaussian", 100, 3, percent=35, shift=12),
    Case("Gaussian", 200, 4, percent=20, x=4, y=-5),
    Case("Gaussian", 200, 6, percent=35, x=3, y=-5),
    Case("Poisson", 100, 3),
    Case("Poisson", 15, 2),
    Case("Poisson", 100, 20),
    Case("Poisson", 500, 3, intercept=-3),
    Case("Poisson", 100, 3, percent=10, shift=40),
    Case("Poisson", 200, 3, percent=30, shift=25),
    Case("Poisson", 50, 3, percent=30, shift=60),
    Case("Poisson", 200, 4, percent=10, x=-4, y=30),
    Case("Counts with α = 0.5", 300, 2, intercept=2),
    Case("Counts with α = 0.1", 200, 2, intercept=6),
    Case("Counts with α = 0.5", 300, 2, intercept=2, percent=10, shift=300),
    Case("Binary", 100, 5, intercept=0),
    Case("Binary", 500, 3, intercept=-3),
    Case("Binary", 400, 3, intercept=0, percent=5, x=8, y=0),
    Case("500 trials with α = 0.04", 200, 2, intercept=0),
    Case("Exponential", 100, 5),
    Case("Exponential", 200, 3, percent=30, shift=500),
    Case("Exponential", 200, 4, percent=5, x=-4, y=30),
    Case("Gamma with α = 0.1", 100, 2),
]
HARD = [
    Case("Gaussian", 100, 3, percent=15, shift=4),
    Case("Gaussian", 50, 3, percent=20, shift=6),
    Case("Skewed noise", 100, 3),
    Case("Gaussian", 200, 4, percent=40, x=4, y=-5),
    Case("Gaussian", 200, 2, percent=40, x=3, y=-5),
    Case("Poisson", 100, 3, percent=20, shift=12),
    Case("Poisson", 200, 3, percent=20, y=0),
    Case("Binary", 400, 3, intercept=0, percent=10, x=5, y=0),
    Case("Exponential", 200, 3, percent=20, shift=100),
    Case("Exponential", 50, 3, percent=30, shift=500),
    Case("Gamma with α = 2", 200, 3, percent=30, shift=500),
]


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", robic.FitWarning)  # refusals are counted
    errors = "MAE", "RMSE", "Spoiled MAE", "The same by ML"
    print_row("Table", "n × k", "Fitted as", *errors, "Coverage", "Flagged")
    for name, y, X, options in real_tables():
        print_row(f"`{name}`", *cross_validate(y, X, **options))
    print()
    print_row("Table", "RMSE", "Coverage", "Flagged")
    for name, y, X, options in real_tables():
        if not options:
            print_row(f"`{name}`", *compare_selections(y, X))
    for name in ("shift", "heavy", "leverage"):
        print(count_replaced_fits(name))
    for cases in (SOUND, HARD):
        print()
        print_row("Law", "Bad rows", "n × k", "Risk", "Coverage", "Refused")
        for case in cases:
            print_row(*case.describe(), *case.measure())
