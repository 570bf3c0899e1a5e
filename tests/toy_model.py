"""A whole kind of model, as docs/architecture.md describes: lifetimes of a known Weibull shape.

It is written for clarity: one parameter, derivatives by differences, and no search for a start.
"""

import numpy as np
from scipy import optimize, special, stats

from robic.errors import CONVERGED, Status
from robic.families import Divergence
from robic.inference.influences import FittedSample, Influence
from robic.models.named import NamedModel, Solution
from robic.results import Fit

STEP = 1e-4  # relative, of the differences


class Lifetimes(NamedModel):
    kind, names = "lifetime", ("life",)

    def __init__(self, shape):
        self.shape, self.name = shape, f"shape {shape}"

    def law(self, life):
        return stats.weibull_min(self.shape, scale=life)

    def rho(self, y, life, beta, divergence):
        k, t = self.shape, y / life
        log_density = np.log(k / life) + (k - 1) * np.log(t) - t**k
        if not beta:
            return -log_density
        power = 1 + beta * (k - 1) / k
        M = (k / life) ** beta * special.gamma(power) / (1 + beta) ** power
        if divergence is Divergence.GAMMA:
            return (1 - np.exp(beta * log_density) * M ** (-beta / (1 + beta))) / beta
        return (1 - np.exp(beta * log_density)) / beta + (M - 1) / (1 + beta)

    def log_unit(self, data):
        return 0.0

    def _solve(self, data, method, beta, requests=()):
        y, weights = data.y[0], data.frequencies()
        found = optimize.minimize_scalar(
            lambda life: weights @ self.rho(y, life, beta, method.divergence),
            bounds=np.median(y) * np.array([0.2, 20]),
            options={"xatol": 1e-9},
        )
        solution = Solution(CONVERGED, beta, np.array([found.x]), parameters=1)
        fit = self.unchosen_fit(data, method, solution)
        return solution._replace(statistics=tuple(map(fit.statistics, requests)))

    def solve_along(self, data, method, grid, is_guarded):
        return [self._solve(data, method, beta, grid.requests) for beta in grid.betas]

    def solve_automatically(self, data, method):
        return self._solve(data, method, 0.25)

    def fit_of(self, data, method, solution, origin):
        return LifetimesFit(self, data, method, solution, origin)


class LifetimesFit(Fit):
    coef = scale = fitted = None  # set below
    names, efficiency, _log_unit = Lifetimes.names, np.nan, 0.0

    def __init__(self, model, data, method, solution, origin):
        super().__init__(data, method, solution.beta, Status.CONVERGED, origin)
        self.model, self.family, self.coef, self.y = model, model.name, solution.coef, data.y[0]
        self.law, self.scale = model.law(self.coef[0]), 1.0
        self.fitted = np.full(len(self.y), self.coef[0] * special.gamma(1 + 1 / model.shape))

    @property
    def robustness_weights(self):
        return (self.law.pdf(self.y) / self.law.pdf(self.y).max()) ** self.beta

    @property
    def outliers(self):
        return self.tail_probability(None, self.y) < 0.0027

    def _around(self, power):
        lives = self.coef * (1 + STEP * np.array([[-1], [0], [1]]))
        return self.model.rho(self.y, lives, power, self.method.divergence)

    def _gradients(self, power):
        return ([-0.5, 0, 0.5] @ self._around(power))[:, None] / (STEP * self.coef)

    def _hessians(self, power):
        return ([1, -2, 1] @ self._around(power))[:, None, None] / (STEP * self.coef) ** 2

    def statistics(self, request):
        B = self.beta if request.power is None else request.power
        trace = (self.G(B) / self.H()).item()
        loss = self.frequencies @ self._around(B)[1]
        return {"loss": loss, "empirical_trace": trace, "coefficient_trace": trace}

    def _errors(self):
        sample = FittedSample(
            self.data, self.robustness_weights[None], np.array([self.beta]), np.array([self.n])
        )
        influence = Influence(self.gradients()[None] / (self.total_weight * self.H()))
        return sample, influence, sample.of_others(influence, fitted=1)

    def _covariance_root(self, kind):
        sample, influence, errors = self._errors()
        return sample.root(influence, errors)

    @property
    def _coefficient_dof(self):
        return self._errors()[2].dof[0]

    def _predict(self, X, offset, trials):
        return self.fitted[:1]

    def _predict_interval(self, X, level, kind, given):
        return np.array([self.law.interval(level)])

    def _smaller_tail(self, X, y, given):
        return np.minimum(self.law.cdf(y), self.law.sf(y))
