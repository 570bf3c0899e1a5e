"""Everything public has a docstring that names each parameter, and whose examples run."""

import doctest
import inspect
import re
from functools import cached_property

import matplotlib.pyplot as plt
import numpy as np
import pytest

import robic
from robic.engine.model import Model

MODULES = ["plot", "sklearn", "scenarios", "datasets"]
PARAMETERS = re.compile(
    r"^(?:Other )?Parameters\n-+\n(.*?)(?=^[\w ]+\n-{3,}$|\Z)",
    re.DOTALL | re.MULTILINE,
)


def is_ours(thing):
    return getattr(thing, "__module__", "").partition(".")[0] == "robic"


def members(cls):
    """Public methods and properties, with those inherited from robic's own classes.

    Those of a model are for the engine, and so is any that Sphinx is told to leave out.
    """
    if issubclass(cls, Model):
        return
    for base in filter(is_ours, cls.__mro__):
        for name, member in vars(base).items():
            if name.startswith("_") or inspect.getattr_static(cls, name) is not member:
                continue
            if re.fullmatch(r"set_\w+_request", name):  # scikit-learn attaches these to subclasses
                continue
            if ":meta private:" in (member.__doc__ or ""):
                continue
            if isinstance(member, property | cached_property) or inspect.isroutine(member):
                yield name, getattr(cls, name)


def public_objects():
    found = {"robic": robic} | {name: getattr(robic, name) for name in robic.__all__ + MODULES}
    for module in MODULES:
        for name, thing in vars(found[module]).items():
            defined_here = getattr(thing, "__module__", "").startswith(f"robic.{module}")
            if defined_here and callable(thing) and not name.startswith("_"):
                found[f"{module}.{name}"] = thing
    for owner, cls in list(found.items()):
        if inspect.isclass(cls):
            found |= {f"{owner}.{name}": member for name, member in members(cls)}
    return found


PUBLIC = public_objects()


def docstring(thing):
    """A method may inherit its docstring; a class may not, nor take the one of a dataclass."""
    if not inspect.isclass(thing):
        return inspect.getdoc(thing) or ""
    text = inspect.cleandoc(vars(thing).get("__doc__") or "")
    return "" if text.startswith(f"{thing.__name__}(") else text


def parameters(thing):
    if not inspect.isroutine(thing) or isinstance(thing, cached_property):
        return set()
    return set(inspect.signature(thing).parameters) - {"self"}


def documented(text):
    entries = re.findall(r"^\S[^:\n]*", "".join(PARAMETERS.findall(text)), re.MULTILINE)
    return {name.strip(" *\\") for entry in entries for name in entry.split(",")}


def undocumented(name):
    """A method may rely on one that it overrides, and **options stands for those of `fit`."""
    owner, _, attribute = name.rpartition(".")
    bases = getattr(PUBLIC.get(owner), "__mro__", [])
    overridden = [vars(base)[attribute] for base in bases if attribute in vars(base)]
    known = set()
    for thing in (PUBLIC[name], *filter(is_ours, overridden)):
        known |= documented(docstring(thing))
    if "options" in known:
        known |= documented(docstring(robic.fit))
    return sorted(parameters(PUBLIC[name]) - known)


def test_the_walk_reaches_every_kind_of_object():
    assert set(PUBLIC) >= {
        "fit", "Fit.conf_int", "Selection.model", "Selection.weights", "Study.summary",
        "datasets.stars", "scenarios.shift", "sklearn.DivergenceRegressor.fit",
    }  # fmt: skip


def test_everything_public_has_a_docstring():
    assert [name for name, thing in PUBLIC.items() if not docstring(thing)] == []


def test_every_parameter_is_documented():
    assert {name: left for name in PUBLIC if (left := undocumented(name))} == {}


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in docstring(PUBLIC[name])])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    scope, report = {"robic": robic, "np": np}, []
    examples = doctest.DocTestParser().get_doctest(docstring(PUBLIC[name]), scope, name, None, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    failed = runner.run(examples, out=report.append).failed
    plt.close("all")
    assert not failed, "".join(report)
