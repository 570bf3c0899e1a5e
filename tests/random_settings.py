"""Random settings with a known truth, on which the defaults are scored against the classical fit.

    python tests/random_settings.py [SEED [KIND ...]]

prints the table of docs/defaults.md. A setting's risk is the default's mean loss, over that of
maximum likelihood on the good rows alone. The rule's settings were chosen on seed 0.
"""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import robic

SETTINGS, DRAWS = 120, 40
CLEAN, WRONG_LAW, CONTAMINATED = GROUPS = "clean", "wrong law", "contaminated"


def one_of(rng, *options):
    return options[rng.integers(len(options))]


def between(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high))))


@dataclass
class Setting:
    """The first rows are bad. They lie about `size` standard deviations from the good ones."""

    model: str
    n: int
    p: int
    noise: str | None
    bad: str | None
    share: float
    size: float

    @classmethod
    def of(cls, rng, model, n, p, noises, bads):
        group = one_of(rng, CLEAN, WRONG_LAW if noises else CLEAN, CONTAMINATED, CONTAMINATED)
        is_wrong = group == WRONG_LAW or (group == CONTAMINATED and rng.random() < 0.25)
        noise = one_of(rng, *noises) if is_wrong and noises else None
        bad = one_of(rng, *bads) if group == CONTAMINATED else None
        share = one_of(rng, 0.03, 0.08, 0.15, 0.25, 0.33) if bad else 0
        return cls(model, n, p, noise, bad, share, one_of(rng, 5, 7, 12, 40))

    @property
    def group(self):
        return CONTAMINATED if self.bad else WRONG_LAW if self.noise else CLEAN

    @property
    def bad_rows(self):
        return int(self.share * self.n)

    def errors(self, rng, level):
        """Of unit size, but for the noise that grows with a level from -1 to 1."""
        if self.noise == "t":
            return rng.standard_t(4, self.n), np.ones(self.n)
        if self.noise == "skewed":
            return (rng.gamma(3, size=self.n) - 3) / np.sqrt(3), np.ones(self.n)
        sigma = np.exp(level * (self.noise == "growing"))
        return sigma * rng.normal(size=self.n), sigma

    def spoiled(self, rng, y, sigma, sides=(1,)):
        y, m = y.astype(float), self.bad_rows
        if self.bad == "shift":
            y[:m] += self.size * sigma[:m]
        elif self.bad == "scatter":
            y[:m] += self.size * sigma[:m] * rng.uniform(1, 3, m) * rng.choice(sides, m)
        elif self.bad == "code":
            y[:m] = y.max() + self.size * np.median(sigma)
        return y

    def loss(self, error):
        """Skewed noise has no one centre, so there a constant does not count."""
        return error.var() if self.noise == "skewed" else np.mean(error**2)


class Regression(Setting):
    @classmethod
    def draw(cls, rng):
        family, p = one_of(rng, "gaussian", "gaussian", "poisson", "binomial"), between(rng, 1, 12)
        n = between(rng, 14 * (p + 1), 1000)
        noises = ("t", "skewed", "growing") if family == "gaussian" else ("overdispersed",)
        bads = "shift", "scatter", "code", "cloud"
        return cls.of(rng, family, n, p, noises, bads[: 3 if family == "binomial" else 4])

    def responses(self, rng, eta):
        alpha = 0.3 * (self.noise is not None)
        if self.model == "gaussian":
            errors, sigma = self.errors(rng, np.tanh(eta - eta.mean()))
            return self.spoiled(rng, eta + errors, sigma, (-1, 1))
        if self.model == "poisson":
            mean = np.exp(eta)
            y = rng.poisson(rng.gamma(1 / alpha, alpha * mean) if alpha else mean)
            return self.spoiled(rng, y, 1 + np.sqrt(mean + alpha * mean**2)).round()
        chance = expit(eta - 3)
        chance = rng.beta(40 * chance, 40 * (1 - chance)) if alpha else chance
        sigma = np.full(self.n, 14 if alpha else 6)
        return self.spoiled(rng, rng.binomial(200, chance), sigma).round().clip(0, 200)

    def trial(self, rng):
        X, m, slope = rng.normal(size=(self.n, self.p)), self.bad_rows, 0.6 / np.sqrt(self.p)
        eta = 2 + slope * X.sum(1)
        y, options = self.responses(rng, eta), {"family": self.model, "n_jobs": 1}
        if self.model == "binomial":
            options["trials"], eta = 200, eta - 3
        if self.bad == "cloud":
            X[:m], y[:m] = X[:m] / 3 - 3 - self.size / 4, rng.choice(np.sort(y)[-self.n // 5 :], m)
        fits = robic.fit(X, y, **options), robic.fit(X[m:], y[m:], beta=0, **options)
        losses = [self.loss(fit.coef[0] + X[m:] @ fit.coef[1:] - eta[m:]) for fit in fits]
        return *losses, covers(fits[0], slope)[1:]


def decay(x, amount, rate, floor):
    return amount * np.exp(-rate * x) + floor


def saturation(x, top, half):
    return top * x / (half + x)


def logistic(x, bottom, top, middle, slope):
    return bottom + (top - bottom) * expit(slope * (x - middle))


def peak(x, height, centre, width, floor):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + floor


CURVES = {
    "decay": (decay, [30, 0.4, 3]), "saturation": (saturation, [40, 2]),
    "logistic": (logistic, [3, 30, 5, 1.2]), "peak": (peak, [40, 4, 0.9, 3]),
}  # fmt: skip


class Curve(Setting):
    @classmethod
    def draw(cls, rng):
        name = one_of(rng, *CURVES)
        p, noises = len(CURVES[name][1]), ("t", "skewed", "growing")
        return cls.of(rng, name, between(rng, 8 * p, 600), p, noises, ("shift", "scatter", "code"))

    def trial(self, rng):
        (function, truth), m = CURVES[self.model], self.bad_rows
        x = rng.permutation(np.linspace(0.05, 10, self.n))
        mean = function(x, *truth)
        errors, sigma = self.errors(rng, 2 * (mean - mean.min()) / np.ptp(mean) - 1)
        y = self.spoiled(rng, mean + errors, sigma, (-1, 1))
        rough = robic.Curve(function, truth * rng.uniform(0.8, 1.25, self.p))
        ideal = robic.fit(x[m:], y[m:], model=robic.Curve(function, truth), beta=0, start="mle")
        fits = robic.fit(x, y, model=rough), ideal
        return *(self.loss(fit.predict(x[m:]) - mean[m:]) for fit in fits), covers(fits[0], truth)


POSITIVE = {"loc": 0}
# The family, what is fixed, the true parameters, and a law that resembles it.
LAWS = {
    "normal": (stats.norm, {}, [3, 2], stats.t(5, 3, 2)),
    "logistic": (stats.logistic, {}, [3, 2], stats.t(3, 3, 3)),
    "Gumbel": (stats.gumbel_r, {}, [3, 2], stats.genextreme(-0.15, 3, 2)),
    "Weibull": (stats.weibull_min, POSITIVE, [1.6, 2], stats.lognorm(0.6, 0, 1.6)),
    "gamma": (stats.gamma, POSITIVE, [3, 2], stats.fisk(3.5, 0, 5)),
    "gamma with a pole": (stats.gamma, POSITIVE, [0.6, 2], stats.weibull_min(0.7)),
    "log-normal": (stats.lognorm, POSITIVE, [0.5, 2], stats.fisk(3.5, 0, 2)),
    "Poisson": (stats.poisson, {}, [6], stats.nbinom(20, 0.77)),
}


class Density(Setting):
    @classmethod
    def draw(cls, rng):
        name, bads = one_of(rng, *LAWS), ("shift", "scatter", "code")
        return cls.of(rng, name, between(rng, 30, 1200), len(LAWS[name][2]), ("other",), bads)

    def trial(self, rng):
        """The loss is the squared error of the distribution function."""
        family, fixed, truth, other = LAWS[self.model]
        law = other if self.noise else family(truth[0], *fixed.values(), *truth[1:])
        # A skewed law's unit is that of its long tail, as far out as 3 sigma.
        sigma = np.full(self.n, (law.isf(0.00135) - law.median()) / 3)
        y = self.spoiled(rng, law.rvs(self.n, random_state=rng), sigma)
        model = robic.Density(family, fixed=fixed)
        y, places = y.round() if model.discrete else y, law.ppf(np.linspace(0.02, 0.98, 25))
        fits = [
            robic.fit(None, rows, model=model, beta=beta)
            for rows, beta in ((y, "auto"), (y[self.bad_rows :], 0))
        ]
        losses = [np.mean((fit.distribution.cdf(places) - law.cdf(places)) ** 2) for fit in fits]
        return *losses, np.nan if self.noise else covers(fits[0], truth)


class Covariance(Setting):
    @classmethod
    def draw(cls, rng):
        p, bads = between(rng, 2, 21), ("shift", "scatter", "code")
        return cls.of(rng, "normal", between(rng, 10 * (p + 1), 1200), p, ("t", "skewed"), bads)

    def divergence(self, cloud):
        """Kullback and Leibler's. Under a wrong law only the covariance's shape has one meaning."""
        sizes = np.linalg.eigvalsh(cloud.covariance)
        if self.noise:
            return self.p * (np.log(sizes.mean()) - np.log(sizes).mean())
        return np.sum(sizes - 1 - np.log(sizes)) + cloud.location @ cloud.location

    def trial(self, rng):
        X, m = rng.normal(size=(self.n, self.p)), self.bad_rows
        if self.noise == "t":
            X *= np.sqrt(3 / rng.chisquare(5, (self.n, 1)))
        elif self.noise == "skewed":
            X = (rng.gamma(3, size=X.shape) - 3) / np.sqrt(3)
        radius = np.sqrt(self.p) + self.size - 1  # that of a typical row is the root of p
        directions = stats.uniform_direction(self.p).rvs(max(m, 2), random_state=rng)[:m]
        if self.bad == "scatter":
            X[:m] = radius * rng.uniform(1, 3, (m, 1)) * directions
        else:
            X[:m] = X[:m] * (self.bad == "shift") + radius * directions[:1]
        clouds = robic.covariance(X), robic.covariance(X[m:], beta=0)
        covered = np.nan if self.noise == "skewed" else covers(clouds[0], 0)
        return *map(self.divergence, clouds), covered


KINDS = {
    "regressions": Regression,
    "curves": Curve,
    "densities": Density,
    "covariances": Covariance,
}


def covers(result, truth):
    low, high = result.conf_int().T
    return (low <= truth) & (truth <= high)


def score(kind, seed, settings=SETTINGS, draws=DRAWS):
    """A row for each setting. A fit that fails is an error."""
    rows = []
    for number in range(settings):
        rng = np.random.default_rng([seed, number])
        setting = KINDS[kind].draw(rng)
        with warnings.catch_warnings(action="ignore", category=robic.FitWarning):
            own, ideal, covered = zip(*(setting.trial(rng) for _ in range(draws)), strict=True)
        found = {"risk": np.mean(own) / np.mean(ideal), "coverage": np.mean(covered)}
        rows.append(vars(setting) | found | {"group": setting.group})
    return pd.DataFrame(rows)


def summarise(scores):
    """The risk is a geometric mean."""
    by_group = scores.assign(
        risk=np.log(scores.risk), over_half=scores.risk > 1.5, over_3=scores.risk > 3
    ).groupby("group")
    table = by_group[["risk", "over_half", "over_3", "coverage"]].mean()
    return table.assign(risk=np.exp(table.risk), settings=by_group.size()).loc[list(GROUPS)]


if __name__ == "__main__":
    for kind in sys.argv[2:] or KINDS:
        scores = score(kind, int(sys.argv[1]) if sys.argv[1:] else 1)
        print(kind, summarise(scores).round(3), scores.nlargest(5, "risk").round(2), sep="\n")
