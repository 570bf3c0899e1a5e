"""Linear fits on a curve's tangent, which answer questions about the curve without calling it."""

from typing import NamedTuple

from robic._core.backend import kernels
from robic._core.plan import make_plan
from robic._core.solve import fit_models
from robic._input.candidates import resolve
from robic._input.problem import Problem
from robic._input.schema import plain_schema
from robic._options import Method
from robic._typing import Floats
from robic.criteria import Criterion


class Tangent(NamedTuple):
    """At some theta."""

    design: Floats
    residuals: Floats
    weights: Floats | None

    def fit(
        self, method: Method, rule: Criterion, sigma: float, scale_column: Floats | None = None
    ) -> kernels.FitArrays:
        """Of the residuals over sigma. A given start is the curve itself, with that sigma."""
        p, is_free = self.design.shape[1], method.estimates_dispersion
        data = Problem(
            plain_schema(p, False), self.design[None],
            (self.residuals / sigma).clip(-1e300, 1e300)[None],
            None if self.weights is None else self.weights[None],
            scale_x=None if scale_column is None else scale_column[None, :, None],
        )  # fmt: skip
        # So the start is always the same, and its plan is made once.
        zeros = (0.0,) * (p + is_free + (scale_column is not None))
        method = method._replace(
            known_scale=float(not is_free), adapts_dispersion=False, given_theta=zeros
        )
        model = resolve(None, data.schema)
        return fit_models(data, model, model.columns, make_plan(method, data, (rule,)), 1)
