"""The squared distance that a normal row passes with a given chance, in small samples too.

A new row's distance from the mean and covariance of n rows is a multiple of an F variable. A robust
fit is as variable as that of fewer rows. A fitted row pulls the fit towards itself, and so is
nearer than a new one, by an amount that follows from its weight.
"""

import math

import numpy as np

from robic._typing import Floats

THREE_SIGMA = math.erfc(3 / math.sqrt(2))  # the chance of a flag, as for regression
MOST_DOF = 1e8  # the F law is then chi-squared to six digits, and beyond it loses them
PULL_STEPS = 20  # of a fixed-point iteration that gains about a digit in each


def shape_efficiency(beta: Floats, p: int) -> Floats:
    """Of the covariance apart from its size, on normal data; the least of any of its parts."""
    return (1 + beta**2 / (1 + 2 * beta)) ** -(p / 2 + 2)


def new_row_cutoff(rate: float, rows: Floats, beta: Floats, p: int) -> Floats:
    """Exact at beta = 0."""
    from scipy.special import betaincinv

    dof = np.clip(rows * shape_efficiency(beta, p) - p, 1, MOST_DOF)
    share = betaincinv(dof / 2, p / 2, rate)
    return (dof + p + 1) * (1 - share) / share


def fitted_row_cutoff(rate: float, rows: Floats, beta: Floats, p: int) -> Floats:
    """Exact at beta = 0, where it is a quantile of Wilks's beta law."""
    apart = new_row_cutoff(rate, rows - 1, beta, p)
    cutoff = apart
    for _ in range(PULL_STEPS):
        weight = np.exp((p / 2 + 2) * np.log1p(beta) - beta * cutoff / 2)
        cutoff = (rows - 1) * apart / (rows + weight * apart)
    # One row more than columns fits exactly, each at the greatest possible distance, rows - 1.
    return np.where(rows <= p + 1, rows, cutoff)
