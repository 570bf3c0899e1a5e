"""The models with a dispersion, in plain NumPy from their definitions, without robic.

The interface is that of `numpy_reference`. theta is the intercept, the slopes, and then:

    negbin        log alpha; the variance is mu + alpha mu^2
    betabinomial  log alpha; the beta law has a = pi / alpha and b = (1 - pi) / alpha
    gamma         log alpha; the shape is 1 / alpha, and the density is that of log y
    variance      the intercept and slopes of log sigma on Z, which is X unless it is given

Complex theta gives exact first derivatives, as long as its imaginary part is tiny. Ratios of gamma
functions are written so that they do not cancel as alpha goes to 0.
"""

import numpy as np
from scipy import special, stats

FAMILIES = ["negbin", "betabinomial", "gamma", "variance"]
LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


def _complex_step(function, derivative):
    """Extends a real function to first order in the imaginary part, without losing digits."""

    def extended(x):
        value = function(np.real(x))
        return value + 1j * x.imag * derivative(x.real) if np.iscomplexobj(x) else value

    return extended


_log1p = _complex_step(np.log1p, lambda x: 1 / (1 + x))
_expm1 = _complex_step(np.expm1, np.exp)
_log_gamma = _complex_step(special.gammaln, special.digamma)


def _stirling_error(x):
    """log Gamma(x), less Stirling's approximation."""
    large = np.real(x) > 15
    u, v = 1 / np.where(large, x, 15), np.where(large, 15, x)
    series = u * np.polyval([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], u * u)
    return np.where(large, series, _log_gamma(v) - (v - 0.5) * np.log(v) + v - LOG_ROOT_2PI)


def _log_rise(x, count):
    """log of x (x + 1) ... (x + count - 1) / x^count."""
    stirling = (x + count - 0.5) * _log1p(count / x) - count
    return stirling + _stirling_error(x + count) - _stirling_error(x)


def _gamma_constant(shape):
    """k log k - k - log Gamma(k)."""
    return 0.5 * np.log(shape) - LOG_ROOT_2PI - _stirling_error(shape)


def log_density(family, y, eta, spread, trials=1):
    """`spread` is log alpha, or each row's log sigma."""
    if family == "variance":
        return -0.5 * ((y - eta) * np.exp(-spread)) ** 2 - spread - LOG_ROOT_2PI
    size = np.exp(-spread)
    if family == "gamma":
        residual = np.log(y) - eta
        return size * (residual - _expm1(residual)) + _gamma_constant(size)
    if family == "negbin":
        constant = _log_rise(size, y) - special.gammaln(y + 1)
        return constant + y * eta - (y + size) * _log1p(np.exp(eta + spread))
    if family != "betabinomial":
        raise KeyError(family)
    rest = trials - y
    log_hit, log_miss = -_log1p(np.exp(-eta)), -_log1p(np.exp(eta))
    ways = special.gammaln(trials + 1) - special.gammaln(y + 1) - special.gammaln(rest + 1)
    rises = _log_rise(size * np.exp(log_hit), y) + _log_rise(size * np.exp(log_miss), rest)
    return ways + y * log_hit + rest * log_miss + rises - _log_rise(size, trials)


def mass(family, power, eta, spread, trials=1):
    """M, the integral of the density to the power 1 + `power`."""
    if family == "variance":
        return np.exp(-power * (spread + LOG_ROOT_2PI)) / np.sqrt(1 + power)
    if family == "gamma":
        shape = np.exp(-spread)
        return np.exp((1 + power) * _gamma_constant(shape) - _gamma_constant((1 + power) * shape))
    if family == "negbin":
        # Terms beyond this quantile of the widest row are lost in rounding.
        size = min(np.exp(-np.real(spread)), 1e6)
        trials = stats.nbinom.isf(1e-16, size, size / (size + np.exp(np.real(eta).max()))) + 20
    counts = np.arange(int(np.max(trials)) + 1)[:, None]
    possible = counts <= trials
    level = log_density(family, counts * possible, eta, spread, trials)
    return (possible * np.exp((1 + power) * level)).sum(0)


def predictors(theta, X, family, Z=None):
    """eta without an offset, and the `spread` of `log_density`."""
    coef, rest = np.split(np.asarray(theta), [X.shape[1] + 1])
    spread = rest[0] + (X if Z is None else Z) @ rest[1:] if family == "variance" else rest[0]
    return coef[0] + X @ coef[1:], spread


def rho(theta, X, y, power, family, divergence="dpd", trials=1, Z=None, offset=0.0):
    """Per row, for a model with an intercept."""
    eta, spread = predictors(theta, X, family, Z)
    level = log_density(family, y, eta + offset, spread, trials)
    if power == 0:
        return -level
    M = mass(family, power, eta + offset, spread, trials)
    if divergence == "gamma":
        return -_expm1(power * (level - np.log(M) / (1 + power))) / power
    return -_expm1(power * level) / power + (M - 1) / (1 + power)


def gradients(theta, *args, **options):
    """(n, k)."""
    steps = 1e-30j * np.eye(len(theta))
    return np.stack([rho(theta + step, *args, **options).imag * 1e30 for step in steps], -1)


def _step_sizes(theta, X, family, Z):
    """Changes of each parameter that move no row's law by more than a small share of its width."""

    def reach(columns):
        return np.r_[1, np.abs(columns).max(0)]

    spread = predictors(theta, X, family, Z)[1]
    if family == "variance":
        return 5e-4 * np.r_[np.exp(spread.min()) / reach(X), 1 / reach(X if Z is None else Z)]
    width = min(np.exp(spread / 2), 1) if family == "gamma" else 0.5
    return 5e-4 * np.r_[width / reach(X), 1]


def hessians(theta, X, y, power, family, **options):
    """(n, k, k), by fourth-order differences of the exact gradients."""

    def change(step):
        ahead, behind = (
            gradients(theta + side * step, X, y, power, family, **options) for side in (1, -1)
        )
        return ahead - behind

    steps = np.diag(_step_sizes(theta, X, family, options.get("Z")))
    return np.stack([(8 * change(h) - change(2 * h)) / (12 * h.sum()) for h in steps], -1)


def trace(theta, X, y, beta, B, **options):
    G = gradients(theta, X, y, beta, **options).T @ gradients(theta, X, y, B, **options)
    return np.trace(np.linalg.solve(hessians(theta, X, y, beta, **options).sum(0), G))


def criterion(theta, X, y, beta, B, **options):
    """IC_B."""
    return 2 * rho(theta, X, y, B, **options).sum() + 2 * trace(theta, X, y, beta, B, **options)
