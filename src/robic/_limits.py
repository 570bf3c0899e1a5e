"""Limits on size, and the checks of scalar arguments."""

import math
from numbers import Integral, Real

MAX_COLUMNS = 1000  # in one model, besides the intercept: a pass costs its square
MAX_TERMS = 5000  # from one product in a formula; a search may use more than one model holds
MAX_DEGREE = 30  # higher raw powers cannot be told apart in double precision
MAX_MODELS = 2**20  # every subset of 20 terms
MAX_BETAS = 10_000  # a hundred times the finest published grid
MAX_OUTPUT = 2**29  # numbers in one result array: 4 GiB
MAX_POWER = 100.0  # the efficiency there is 0.3%
MIN_POWER = 1e-100  # a smaller positive power is 0 to rounding
MAX_TRIALS = MAX_WEIGHT = 1e15  # whole numbers are exact as doubles to a little past here


def set_checked(frozen: object, **fields: object) -> None:
    """Stores the checked form of a frozen dataclass's arguments."""
    for name, value in fields.items():
        object.__setattr__(frozen, name, value)


def check_output(size: int, what: str, advice: str) -> None:
    if size > MAX_OUTPUT:
        raise ValueError(
            f"{what} would hold {size:,} numbers, over the limit of {MAX_OUTPUT:,}; {advice}"
        )


def real(value: object, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number in [low, high]."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not (low <= number <= high and math.isfinite(number)):
        raise ValueError(f"{name} must be a finite number from {low:g} to {high:g}, not {value}")
    return number


def power(value: object, name: str) -> float:
    number = real(value, name, 0, MAX_POWER)
    return number if number >= MIN_POWER else 0.0


def level(value: object, name: str = "level") -> float:
    """A coverage or a chance, strictly between 0 and 1."""
    number = real(value, name)
    if not 0 < number < 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {value}")
    return number


def integer(value: object, name: str, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not low <= int(value) <= high:
        bound = f"at least {low:,}" if int(value) < low else f"at most {high:,} (the limit)"
        raise ValueError(f"{name} must be {bound}, not {int(value):,}")
    return int(value)


def one_of(value: object, name: str, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value
