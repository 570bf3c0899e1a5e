"""The bootstrap: the whole choice of model and beta, repeated on perturbed copies of the data.

`runner` draws blocks of replicates from one of the `schemes`, and keeps a `record` of the engine's
choices. The `result` widens their quantiles to hold the plain intervals of the `neighbours` of the
chosen model, for which `wider_models` adds the terms that the choice left out.
"""

from robic.studies.bootstrap.result import Bootstrap
from robic.studies.bootstrap.runner import bootstrap

__all__ = ["Bootstrap", "bootstrap"]
