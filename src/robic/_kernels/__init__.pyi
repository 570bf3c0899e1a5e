"""The interface of every kernel build. Callers check shapes; the kernels check values.

In shapes, R counts replicates, M models, S slots (fits per model), W the columns of the widest
model, and P predictors. Numbers are standardised unless they are said to be the user's.

The kernels lie below every other layer, so what they take from those is typed `Any`: `data_sets` is
a `Data`, a `fit` a `KernelFit`, `fits` a `Finished`, `layout` a density's `Layout`, and `settings`
the `RuleSettings`.
"""

from robic._kernels.covariance import *  # noqa: F403
from robic._kernels.curve import *  # noqa: F403
from robic._kernels.density import *  # noqa: F403
from robic._kernels.estimate import *  # noqa: F403
from robic._kernels.inference import *  # noqa: F403
from robic._kernels.regression import *  # noqa: F403
from robic._kernels.sparse import *  # noqa: F403
