"""The method in plain NumPy, written from its definition: the tests' oracle and the benchmarks'
baseline. It shares no code with robic."""

import numpy as np
from scipy import special

BETAS = np.arange(0.1, 2, 0.2)


def log_density(family, y, eta, log_scale=0.0, trials=1):
    if family == "gaussian":
        return -0.5 * ((y - eta) * np.exp(-log_scale)) ** 2 - log_scale - 0.5 * np.log(2 * np.pi)
    if family == "poisson":
        return y * eta - np.exp(eta) - special.gammaln(y + 1)
    if family == "exponential":
        return -eta - y * np.exp(-eta)
    with np.errstate(divide="ignore"):
        return np.log(special.comb(trials, y)) + y * eta - trials * np.log(1 + np.exp(eta))


def mass(family, power, eta, log_scale, trials):
    if family == "gaussian":
        return (2 * np.pi * np.exp(2 * log_scale)) ** (-power / 2) / np.sqrt(1 + power)
    if family == "exponential":
        return np.exp(-power * eta) / (1 + power)
    top = np.max(trials) if family == "binomial" else 60 + 3 * np.exp(eta.real.max())
    counts = np.arange(int(top) + 1)[:, None]
    with np.errstate(invalid="ignore"):
        terms = np.exp((1 + power) * log_density(family, counts, eta, trials=trials))
    return np.nansum(terms, 0)


def rho(theta, X, y, power, family="gaussian", divergence="dpd", trials=1):
    """Per row, for a model with an intercept. Complex theta gives exact derivatives."""
    eta, log_scale = theta[0] + X @ theta[1 : X.shape[1] + 1], theta[-1]
    level = log_density(family, y, eta, log_scale, trials)
    if power == 0:
        return -level
    M = mass(family, power, eta, log_scale, trials)
    if divergence == "gamma":
        return (1 - np.exp(power * level) * M ** (-power / (1 + power))) / power
    return (1 - np.exp(power * level)) / power + (M - 1) / (1 + power)


def gradients(theta, *args, **options):
    steps = 1e-30j * np.eye(len(theta))
    return np.stack([rho(theta + step, *args, **options).imag * 1e30 for step in steps], -1)


def hessians(theta, *args, **options):
    def slope(step):
        return gradients(theta + step, *args, **options) - gradients(theta - step, *args, **options)

    return np.stack([slope(step) / 2e-6 for step in 1e-6 * np.eye(len(theta))], -1)


def criterion(theta, X, y, beta, B, **options):
    G = gradients(theta, X, y, beta, **options).T @ gradients(theta, X, y, B, **options)
    H = hessians(theta, X, y, beta, **options).sum(0)
    return 2 * rho(theta, X, y, B, **options).sum() + 2 * np.trace(np.linalg.solve(H, G))


def kappa(power):
    return power / (1 + power) ** 1.5


def reweighted_fits(x, y, degrees=range(1, 6)):
    """The slides' iteration, one candidate at a time, from least squares; no criterion."""
    fits = []
    for degree in degrees:
        design = x[:, None] ** np.arange(degree + 1)
        start = np.linalg.lstsq(design, y)[0]
        for beta in BETAS:
            coef, residual = start, y - design @ start
            sigma, change = residual.std(), np.inf
            for _ in range(500):
                weight = np.exp(residual**2 * (-beta / 2 / sigma**2))
                left = design.T * weight
                previous = coef, sigma
                coef = np.linalg.solve(left @ design, left @ y)
                residual = y - design @ coef
                sigma = (weight @ residual**2 / max(weight.sum() - len(y) * kappa(beta), 1)) ** 0.5
                change = max(abs(coef - previous[0]).max(), abs(sigma - previous[1]))
                if change < 1e-8:
                    break
            fits.append(coef)
    return fits


def _newton_system(columns, y, coef, sigma, beta):
    """Scores (R, k, n) and the Hessian (R, k, k), in units of sigma; columns is (R, p, n)."""
    z = (y - (coef[:, None] @ columns)[:, 0]) / sigma[:, None]
    square = z * z
    weight = np.exp(square * (-beta / 2))
    pull, excess = weight * z, square - 1
    spread = weight * excess
    count, p, n = columns.shape
    hessian = np.empty((count, p + 1, p + 1))
    hessian[:, :p, :p] = (columns * (weight * (1 - beta * square))[:, None]) @ columns.mT
    hessian[:, p, :p] = hessian[:, :p, p] = np.matvec(columns, pull * (2 - beta * excess))
    hessian[:, p, p] = 2 * np.vecdot(pull, z) - beta * np.vecdot(spread, excess)
    hessian[:, p, p] += n * beta * kappa(beta)
    return z, weight, pull, spread, hessian


def _descend(columns, y, coef, sigma, beta):
    n, active = y.shape[1], np.arange(len(y))
    for _ in range(200):
        z, weight, pull, spread, hessian = _newton_system(
            columns, y, coef[active], sigma[active], beta
        )
        score = np.column_stack([np.matvec(columns, pull), spread.sum(1) + n * kappa(beta)])
        step = np.linalg.solve(hessian, score[..., None])[..., 0]
        decrement = np.vecdot(step, score)
        unsafe = (decrement < 0) | (decrement > 0.1 * n) | (abs(step[:, -1]) > 0.5)
        if unsafe.any():
            some, w, right = columns[unsafe], weight[unsafe], score[unsafe, :-1]
            move = np.linalg.solve((some * w[:, None]) @ some.mT, right[..., None])[..., 0]
            squares = np.vecdot(pull[unsafe], z[unsafe]) - np.vecdot(move, right)
            step[unsafe, :-1] = move
            step[unsafe, -1] = np.log(squares / np.maximum(w.sum(1) - n * kappa(beta), 1)) / 2
        coef[active] += step[:, :-1] * sigma[active, None]
        sigma[active] *= np.exp(step[:, -1])
        moving = unsafe | (decrement > 1e-8)
        if not moving.any():
            return
        if not moving.all():
            active, columns, y = active[moving], columns[moving], y[moving]


def batched_icb(x, y, degrees=range(1, 6), B=1.0):
    """IC_B as (replicates, degrees, betas): Newton from the MLE, with warm starts along beta."""
    count, n = y.shape
    basis = np.linalg.qr(np.polynomial.polynomial.polyvander(x - 0.5, max(degrees)))[0].mT * n**0.5
    values = np.empty((count, len(degrees), len(BETAS)))
    for row, degree in enumerate(degrees):
        columns = np.ascontiguousarray(basis[:, : degree + 1])
        coef = np.matvec(columns, y) / n
        sigma = (y - np.vecmat(coef, columns)).std(1)
        own, judged = np.empty((2, count, degree + 2, n))
        for column, beta in enumerate(BETAS):
            _descend(columns, y, coef, sigma, beta)
            z, _, pull, spread, hessian = _newton_system(columns, y, coef, sigma, beta)
            weight = np.exp(z * z * (-B / 2))
            np.multiply(columns, pull[:, None], out=own[:, :-1])
            np.multiply(columns, (weight * z)[:, None], out=judged[:, :-1])
            own[:, -1], judged[:, -1] = spread + kappa(beta), weight * (z * z - 1) + kappa(B)
            trace = np.linalg.trace(np.linalg.solve(hessian, own @ judged.mT))
            loss = (n * kappa(B) - weight.sum(1)) / B
            size = (2 * np.pi * sigma**2) ** (-B / 2)
            values[:, row, column] = 2 * size * (loss + trace) + 2 * n / (B * (1 + B))
    return values
