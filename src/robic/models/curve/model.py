"""`Curve`: a mean function with nonlinear parameters, and Gaussian noise."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robic import _limits
from robic._method import LARGEST_SCALE, SMALLEST_SCALE, GivenStart, Method
from robic._typing import Floats
from robic.criteria.evidence import Request
from robic.data.arrays import as_frame, to_floats
from robic.data.data import Data
from robic.data.design import Orientation
from robic.data.formula_arguments import is_formula_list
from robic.engine.model import SHARED_OPTIONS
from robic.engine.plan import Grid
from robic.engine.rules import AUTO_BETA, FixedBeta
from robic.errors import COLLAPSED, CONVERGED, EXACT_FIT, INVALID, NOT_CONVERGED
from robic.models.curve.adequacy import may_have_missed
from robic.models.curve.fit import CurveDetails, CurveFit
from robic.models.curve.function import CurveFunction, arranged
from robic.models.curve.identification import examine
from robic.models.curve.path import fit_along, fit_automatically
from robic.models.curve.rows import CurveRows, Minimum
from robic.models.curve.starts import CurveStarts
from robic.models.curve.variance import fit_with_variance_model
from robic.models.linear.adequacy import TIED_SHARE, tied_response
from robic.models.named import NamedModel, Solution
from robic.models.named.signatures import parameter_names, read_bounds, signature_of
from robic.results.origin import Origin
from robic.results.text import either, milder_betas

MAX_PARAMETERS = 200  # the exact Hessian takes their square in calls of the function


@np.errstate(all="ignore")
def _default_start(lower: Floats, upper: Floats) -> Floats:
    """1 where that lies inside the bounds. On a bound, a parameter often has no effect."""
    middle = lower / 2 + upper / 2
    above, below = lower + np.fmax(abs(lower), 1), upper - np.fmax(abs(upper), 1)
    inside = np.select([np.isfinite(middle), np.isfinite(lower)], [middle, above], below)
    return np.where((lower < 1) & (upper > 1), 1.0, inside)


class Curve(NamedModel):
    """A curve to fit with `robic.fit(x, y, model=curve)`, or to compare in `robic.select`.

    The noise is Gaussian. `scale`, `dispersion` and `offset` apply as to a linear predictor.

    Parameters
    ----------
    function : callable
        `function(x, *parameters)` gives the mean of each row, as for SciPy's `curve_fit`. Where
        it is not finite, or raises ValueError or ArithmeticError, the fit takes a shorter step.
    start : array of shape (p,), optional
        A rough guess of the parameters. By default each is 1, if that lies inside its bounds, and
        else their middle, or some way from its one bound.
    bounds : (lower, upper) or scipy.optimize.Bounds, optional
        Each is one number, or one per parameter. The function is never called outside them, and
        the search covers the whole range of a parameter that has both.
    jac : callable, optional
        `jac(x, *parameters)` gives the derivatives, (n, p). By default they are differences.
    name : str, optional
        What `select` calls the model. By default, the function's name.
    names : list of str, optional
        Of the parameters. By default, those of the function's arguments.

    Attributes
    ----------
    name : str
    names : tuple of str

    Examples
    --------
    >>> def decay(t, amount, rate):
    ...     return amount * np.exp(-rate * t)
    >>> t = np.arange(12)
    >>> y = [10.1, 7.3, 5.6, 4.0, 9.0, 2.2, 1.7, 1.1, 1.0, 0.6, 0.5, 0.4]
    >>> fit = robic.fit(t, y, model=robic.Curve(decay, start=[5, 1]))
    >>> fit.names, fit.coef.round(1), fit.outlier_labels
    (['amount', 'rate'], array([10.1,  0.3]), [4])
    """

    kind = "curve"
    has_predictors = location_scale = True
    options = SHARED_OPTIONS | {"scale", "offset", "dispersion"}

    def __init__(
        self,
        function: Callable[..., Any],
        start: Any = None,
        bounds: Any = None,
        jac: Callable[..., Any] | None = None,
        name: str | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> None:
        if not callable(function) or not (jac is None or callable(jac)):
            wrong = jac if callable(function) else function
            raise TypeError(f"a curve and its jac must be functions, not {wrong!r}")
        if not isinstance(name, str | None):
            raise TypeError(f"name must be a string, not {name!r}")
        self.name = name or getattr(function, "__name__", "curve")
        signature = signature_of(function)
        if start is None:
            guess = np.ones(len(parameter_names(signature)))
        else:
            guess = np.atleast_1d(to_floats(start, "start"))
        if guess.ndim != 1 or not len(guess) or not np.isfinite(guess).all():
            raise ValueError(f"start must hold a finite guess of each parameter of {self.name!r}")
        count = _limits.integer(len(guess), "the number of parameters", 1, MAX_PARAMETERS)
        try:
            if signature is not None:
                signature.bind(None, *guess)
        except TypeError as error:
            raise TypeError(
                f"{self.name!r} cannot take x and the {count} parameters in start: {error}"
            ) from None

        if names is None:
            names = parameter_names(signature, count)
        self.names = tuple(map(str, names))
        if isinstance(names, str) or not len(self.names) == len(set(self.names)) == count:
            raise ValueError(f"names must be {count} distinct names, not {names!r}")
        ends = read_bounds(bounds, count)
        guess = _default_start(*ends) if start is None else guess
        self._function = CurveFunction(
            function, jac, self.name, self.names, np.vstack([guess, ends])
        )
        self._function.check_start()

    def __repr__(self) -> str:
        guesses = zip(self.names, self._function.start, strict=True)
        return f"<Curve {self.name}({', '.join(f'{name}={at:g}' for name, at in guesses)})>"

    def means(self, coef: Floats, x: Floats) -> Floats:
        """The curve at any parameters.

        Parameters
        ----------
        coef : ndarray of shape (p,)
        x : ndarray of shape (m, k)
            A lone predictor reaches the function as (m,).

        Returns
        -------
        ndarray of shape (m,)
        """
        return self._function.values(
            arranged(x, "vector" if x.shape[1] == 1 else "rows"), len(x), coef
        )

    def orient(self, X: Any, y: Any) -> tuple[Any, Orientation | None]:
        """An array keeps its own shape for the user's function, as in SciPy's curve_fit."""
        if X is None or isinstance(X, str | dict) or is_formula_list(X) or as_frame(X) is not None:
            return X, None
        X = to_floats(X, "X")
        if X.ndim != 2:
            return X, None
        n = np.size(y) if np.shape(y)[-1:] in ((), (1,)) else np.shape(y)[-1]
        return (X.T, "columns") if X.shape[0] != n == X.shape[1] else (X, "rows")

    def _starts(self, data: Data, method: Method) -> CurveStarts | None:
        """None if there are too few rows."""
        function, p, unit = self._function, len(self.names), float(np.exp(self.log_unit(data)))
        given, given_scale = method.start.theta if isinstance(method.start, GivenStart) else (), 0.0
        scales = method.estimates_dispersion + (
            0 if data.scale_x is None else data.scale_x.shape[2]
        )
        if isinstance(method.start, GivenStart):
            if len(given) not in (p, p + scales):
                more = f", and may end with {f'{scales} of ' * (scales > 1)}log(scale)" * (
                    scales > 0
                )
                raise ValueError(f"start must hold {p} parameters{more}, not {len(given)} numbers")
            function = function.starting_at(np.array(given[:p]))
        if len(given) > p:
            given_scale = float(np.clip(np.exp(given[p]) / unit, SMALLEST_SCALE, LARGEST_SCALE))
        n = live = data.y.shape[1]
        if data.weights is not None:
            n, live = data.weights.sum(), int(np.count_nonzero(data.weights))
        if n <= p or live < p + scales:
            return None
        return CurveStarts(CurveRows(function, data, method, unit), given_scale)

    def _solution(
        self, starts: CurveStarts, rows: CurveRows, found: Minimum, requests: Sequence[Request] = ()
    ) -> Solution:
        scales = (
            not found.holds_scale
            if found.scale_coef is None
            else np.isfinite(found.scale_coef).sum()
        )
        solution = Solution(
            found.status, found.beta, found.theta[:-1], found.theta[-1] * rows.unit,
            len(self.names) + int(scales),
        )  # fmt: skip
        if found.status > EXACT_FIT:
            return solution
        identification, warnings = examine(rows, found)
        if identification.aliased.all():
            reason = "the curve does not depend on any parameter here; try another start"
            return solution._replace(status=NOT_CONVERGED, reason=reason)
        if found.status == CONVERGED and may_have_missed(starts, rows, found):
            warnings.append(
                f"the curve {self.name!r} explains next to nothing of the data; if it should, give "
                "a nearer start, or finite bounds to search"
            )
        details = CurveDetails(rows.function, rows.unit, found, identification)
        solution = solution._replace(warnings=tuple(warnings), details=details)
        if found.status != CONVERGED or not requests:
            return solution
        if found.scale_coef is not None:
            fit = self.unchosen_fit(rows.data, rows.method, solution)
            return solution._replace(statistics=tuple(map(fit.statistics, requests)))
        statistics = rows.statistics(found, requests)
        for request, own in zip(requests, statistics, strict=True):
            if request.measure == "total_variance":  # which the kernels leave to the fit
                own |= self.unchosen_fit(rows.data, rows.method, solution).statistics(request)
        return solution._replace(statistics=statistics)

    @np.errstate(all="ignore")
    def solve_along(
        self, data: Data, method: Method, grid: Grid, is_guarded: bool
    ) -> list[Solution]:
        if (starts := self._starts(data, method)) is None:
            return [Solution(INVALID, beta, self._function.start) for beta in grid.betas]
        if data.scale_x is None:
            minima = fit_along(starts, grid.betas, is_guarded)
        else:
            minima = [fit_with_variance_model(starts, FixedBeta((beta,))) for beta in grid.betas]
        return [self._solution(starts, starts.rows, found, grid.requests) for found in minima]

    @np.errstate(all="ignore")
    def solve_automatically(self, data: Data, method: Method) -> Solution:
        if (starts := self._starts(data, method)) is None:
            return Solution(INVALID, np.nan, self._function.start)
        if data.scale_x is not None:
            found = fit_with_variance_model(starts, AUTO_BETA)
            return self._solution(starts, starts.rows.without(found.set_aside), found)
        return self._solution(starts, *fit_automatically(starts))

    def fit_of(self, data: Data, method: Method, solution: Solution, origin: Origin) -> CurveFit:
        return CurveFit(self, data, method, solution, origin)

    def explain(self, data: Data, method: Method, status: int, is_automatic: bool) -> str:
        reason = super().explain(data, method, status, is_automatic)
        if status == COLLAPSED and method.known_scale:
            return f"the fit collapsed: most rows lie beyond 3 times scale={method.known_scale:g}"
        if status == COLLAPSED:
            weights = data.frequencies()
            value, count = tied_response(data.y[0], weights)
            if count > max(TIED_SHARE * weights.sum(), len(self.names), weights.max()):
                remedies = either(*milder_betas(is_automatic), "a known scale")
                ties = f"{count:g} are {value + 0:g}"
                return f"the fit collapsed onto tied responses: {ties}; use {remedies}"
        if status == NOT_CONVERGED:
            return reason + ", or bounds, and check that the curve is smooth in its parameters"
        return reason
