"""Candidate models that differ in their columns, as users describe them."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from robic import _limits

Names = tuple[Hashable, ...]


@dataclass(frozen=True)
class Polynomials:
    degrees: tuple[int, ...]


@dataclass(frozen=True)
class Nested:
    pass


@dataclass(frozen=True)
class Listed:
    """Models that the user wrote out, each as its columns or terms."""

    models: tuple[Names, ...]


@dataclass(frozen=True)
class Subsets:
    """Every subset of the terms, or the space that a `SubsetSearch` explores."""

    max_size: int | None
    keep: Names
    groups: tuple[Names, ...]


@dataclass(frozen=True)
class SubsetSearch(Subsets):
    """Its candidates depend on the data, and are known only once it is over."""


@dataclass(frozen=True)
class Stepwise(SubsetSearch):
    direction: str


@dataclass(frozen=True)
class Sparse(SubsetSearch):
    pass


ColumnSets = Polynomials | Nested | Listed | Subsets


def _names(columns: Any, what: str) -> Names:
    """Column numbers or names. A lone one stands for itself."""
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        columns = [columns]
    names = tuple(columns)
    for name in names:
        if isinstance(name, bool) or not isinstance(name, str | Integral):
            raise TypeError(f"{what} must hold column numbers or names, not {name!r}")
    return tuple(str(name) if isinstance(name, str) else int(name) for name in names)


def _search_options(
    max_size: int | None, keep: Any, groups: Any
) -> tuple[int | None, Names, tuple[Names, ...]]:
    members = groups.values() if isinstance(groups, Mapping) else groups
    return (
        None if max_size is None else _limits.integer(max_size, "max_size", 0),
        _names(keep, "keep"),
        tuple(_names(group, "groups") for group in members),
    )


def polynomials(degrees: Iterable[int] | int) -> Polynomials:
    """Polynomials of one predictor.

    Coefficients are in rising raw powers, from the first power if there is no intercept.

    Parameters
    ----------
    degrees
        Distinct degrees, from 0 to 30.

    Returns
    -------
    Polynomials
        The `models` argument of `select`, which then labels each model by its degree.

    Examples
    --------
    >>> robic.polynomials(range(1, 4))
    Polynomials(degrees=(1, 2, 3))
    """
    listed = degrees if isinstance(degrees, Iterable) else [degrees]
    checked = tuple(_limits.integer(degree, "degree", 0, _limits.MAX_DEGREE) for degree in listed)
    if not checked or len(set(checked)) < len(checked):
        raise ValueError(f"degrees must be distinct, and at least one, not {checked}")
    return Polynomials(checked)


def nested() -> Nested:
    """The first 1, 2, ... columns, or terms of a formula.

    Returns
    -------
    Nested
        The `models` argument of `select`.
    """
    return Nested()


def all_subsets(max_size: int | None = None, keep: Any = (), groups: Any = ()) -> Subsets:
    """Every subset of the columns, or of a formula's terms, the empty one included.

    An interaction enters only with its main effects, and each subset of terms is coded as its own
    formula would be.

    Parameters
    ----------
    max_size
        The most terms in a model, counting kept ones, and a group as one.
    keep
        Numbers or names of the columns or terms that are in every model.
    groups
        Lists of columns or terms, each of which enters or leaves whole.

    Returns
    -------
    Subsets
        The `models` argument of `select`.

    Examples
    --------
    Age, with at most two others, of which latitude and longitude together are one:

    >>> models = robic.all_subsets(max_size=3, keep="age", groups=[["lat", "lon"]])
    """
    return Subsets(*_search_options(max_size, keep, groups))


def stepwise(
    direction: str = "both", max_size: int | None = None, keep: Any = (), groups: Any = ()
) -> Stepwise:
    """Add or drop one term at a time, for as long as the criterion improves.

    Parameters
    ----------
    direction
        "forward" starts from the kept terms and only adds. "backward" starts from all the terms and
        only drops, so it needs more rows than coefficients. "both" starts as "forward" does, and
        may also drop. Where it stops, it tries all the terms, and goes on from there if that is
        better; this needs five rows for each coefficient, and no `max_size`.
    max_size, keep, groups
        As for `all_subsets`.

    Returns
    -------
    Stepwise
        The `models` argument of `select`, whose result lists the models that were visited.
    """
    _limits.one_of(direction, "direction", "both", "forward", "backward")
    return Stepwise(*_search_options(max_size, keep, groups), direction)


def sparse(max_size: int | None = None, keep: Any = (), groups: Any = ()) -> Sparse:
    """Choose a few terms among very many, which may far outnumber the rows.

    A robust lasso path proposes about a dozen models. Each is then fitted without shrinkage, and
    the criterion chooses among them. By default that is `ExtendedICB()`.

    Parameters
    ----------
    max_size
        The most terms in a model, counting kept ones. By default, the kept ones and a third as
        many as there are rows. A choice that reaches it gives a warning.
    keep, groups
        As for `all_subsets`.

    Returns
    -------
    Sparse
        The `models` argument of `select`, whose result lists the models that were proposed.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 5000))
    >>> y = 2 * X[:, 7] - X[:, 4000] + rng.normal(size=100) / 2
    >>> y[:10] += 20
    >>> robic.select(X, y, robic.sparse()).model
    (7, 4000)
    """
    return Sparse(*_search_options(max_size, keep, groups))


def as_column_sets(models: Any) -> ColumnSets:
    if isinstance(models, ColumnSets):
        return models
    if isinstance(models, str) or not isinstance(models, Iterable):
        raise TypeError(
            "models must be polynomials(...), nested(), all_subsets(), stepwise(), sparse(), or a "
            f"list of curves, of densities or of lists of columns, not {models!r}"
        )
    listed: list[Names] = []
    for model in models:
        if isinstance(model, str) or not isinstance(model, Iterable):
            raise TypeError(f"each of models must be a list of columns, not {model!r}")
        listed.append(_names(model, "models"))
        _limits.integer(len(listed), "the number of models", 1, _limits.MAX_MODELS)
    if not listed:
        raise ValueError("models is empty")
    return Listed(tuple(listed))
