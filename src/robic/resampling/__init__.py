"""The bootstrap: the whole choice of model and beta, repeated on perturbed copies of the data.

`runner` draws blocks of replicates from one of the `schemes`, and hands each to a `procedure`,
which is `linear` or `parametric`. The `result` widens their quantiles to hold the plain intervals,
for which `wider_models` adds the terms that the choice left out.
"""

from robic.resampling.result import Bootstrap
from robic.resampling.runner import bootstrap

__all__ = ["Bootstrap", "bootstrap"]
