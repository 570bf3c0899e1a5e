"""scikit-learn estimators: `robic.select` and `robic.covariance` behind `fit` and `predict`."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError("robic.sklearn needs robic's 'sklearn' extra: scikit-learn") from error

from robic.sklearn.classifier import DivergenceClassifier
from robic.sklearn.covariance import DivergenceCovariance
from robic.sklearn.regressor import DivergenceRegressor

__all__ = ["DivergenceClassifier", "DivergenceCovariance", "DivergenceRegressor"]
