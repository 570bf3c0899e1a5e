"""Linear fits on a curve's tangent, which answer questions about the curve without calling it."""

from typing import NamedTuple

from robic._backend import kernels
from robic._method import GivenStart, Method
from robic._typing import Floats
from robic.data.candidates import resolve
from robic.data.data import Data
from robic.data.design import plain_design
from robic.engine.plan import make_plan
from robic.engine.rules import BetaRule
from robic.models.linear.solve import fit_models


class Tangent(NamedTuple):
    """At some theta."""

    design: Floats
    residuals: Floats
    weights: Floats | None

    def fit(
        self,
        method: Method,
        rule: BetaRule,
        sigma: float,
        scale_x: Floats | None = None,
        scale_start: Floats | None = None,
    ) -> kernels.FitArrays:
        """Of the residuals over sigma, where `scale_x`, (n, q), may predict their log scale.

        Any given start stands for the curve itself, with that sigma or else with `scale_start`.
        """
        p, is_free = self.design.shape[1], method.estimates_dispersion
        data = Data(
            plain_design(p, False), self.design[None],
            (self.residuals / sigma).clip(-1e300, 1e300)[None],
            None if self.weights is None else self.weights[None],
            scale_x=None if scale_x is None else scale_x[None],
        )  # fmt: skip
        start = method.start
        if isinstance(start, GivenStart):
            scales = is_free + (0 if scale_x is None else scale_x.shape[1])
            last = [0.0] * scales if scale_start is None else scale_start.tolist()
            start = GivenStart((0.0,) * p + tuple(last))
        method = Method(method.family, method.divergence, None if is_free else 1.0, False, start)
        model = resolve(None, data.schema)
        return fit_models(data, model, model.columns, make_plan(method, (rule,))[0], 1)


def from_the_curve(method: Method) -> Method:
    """For a fit on the tangent that starts where the curve stands."""
    return method._replace(start=GivenStart(()))
