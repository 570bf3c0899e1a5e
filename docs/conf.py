"""Sphinx's settings, for `make docs`."""

import re

import robic

project, release = "robic", robic.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autosummary"]
html_theme = "furo"
html_show_copyright = False
templates_path = ["templates"]
smartquotes = False  # docstrings quote Python strings
default_role = "code"
myst_heading_anchors = 3  # links to headings are written as for GitHub

autodoc_typehints = "none"  # the docstrings give the types in words
autodoc_default_options = {
    "members": True,
    # Classes show what they inherit, except from Python and scikit-learn.
    "inherited-members": "object, dict, str, tuple, BaseException, BaseEstimator, "
    "_MetadataRequester, RegressorMixin, ClassifierMixin, OutlierMixin, EmpiricalCovariance",
    "exclude-members": "set_fit_request, set_predict_request, set_score_request",
}
numpydoc_show_class_members = False  # the members follow in full
maximum_signature_line_length = 88  # a longer signature gets a line for each parameter

# Every fit that users meet has these properties, so the reference does not call them abstract.
for name in robic.Fit.__abstractmethods__:
    if isinstance(member := getattr(robic.Fit, name), property):
        member.fget.__isabstractmethod__ = False


def shorten_grids(app, what, name, obj, options, signature, returns):
    """Shows a default grid of beta by its first two values and its last."""
    long_tuple = r"\(([\d.]+, [\d.]+), (?:[\d.]+, ){3,}([\d.]+)\)"
    return (re.sub(long_tuple, r"(\1, ..., \2)", signature), returns) if signature else None


def setup(app):
    app.connect("autodoc-process-signature", shorten_grids)
