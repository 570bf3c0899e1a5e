"""The package imports only downwards, and no object reaches into another.

Imports inside functions and under TYPE_CHECKING count like any other.
"""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

SRC = Path(__file__).parents[1] / "src"
# From the bottom. Those of one line may not import each other.
LAYERS = [
    "_typing _cpu _kernels _files _limits",
    "_backend",
    "errors",
    "families",
    "_method",
    "data",
    "inference",
    "criteria",
    "engine",
    "results",
    "models scenarios datasets",
    "studies",
    "api",
    "robic",
    "plot",
    "sklearn cli",
    "__main__",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
TREES = {
    ".".join(file.relative_to(SRC).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        file.read_text("utf-8")
    )
    for file in SRC.rglob("*.py")
}
MODULES = {*TREES, "robic._kernels"}


def imports(tree):
    """(module, name) for each import from robic. The name is None where it takes a module."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((a.name, None) for a in node.names if a.name.split(".")[0] == "robic")
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            for alias in node.names if node.module.split(".")[0] == "robic" else ():
                whole = f"{node.module}.{alias.name}"
                yield (whole, None) if whole in MODULES else (node.module, alias.name)


GRAPH = {module: {source for source, _ in imports(tree)} for module, tree in TREES.items()}


def layer(module):
    return module.removeprefix("robic.").split(".")[0]


def test_no_import_runs_against_the_layers():
    upward = [
        f"{module} imports {source}"
        for module, sources in GRAPH.items()
        for source in sources
        if layer(source) != layer(module) and LEVEL[layer(source)] >= LEVEL[layer(module)]
    ]
    assert len(GRAPH) > 100
    assert not upward


def test_there_is_no_cycle():
    assert set(TopologicalSorter(GRAPH).static_order()) >= set(GRAPH)  # raises CycleError


def test_nothing_above_the_models_knows_a_curve_or_a_density():
    """Plots draw what is particular to each kind, and the top level exports them."""
    knows = [
        f"{module} imports {source}"
        for module, sources in GRAPH.items()
        if module.startswith(("robic.api", "robic.studies"))
        for source in sources
        if source.startswith(("robic.models.curve", "robic.models.density"))
    ]
    assert not knows


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_private_members_stay_with_their_object():
    """A class may reach them in self, or in another object of the module that defines them."""
    # Python, IPython and SciPy document these.
    public_by_convention = {
        "_replace", "_fields", "_asdict", "_make", "_getframe", "_repr_html_", "_get_support",
        "_argcheck",
    }  # fmt: skip
    reached = []
    for module, tree in TREES.items():
        own = {
            node.name if isinstance(node, ast.FunctionDef) else node.attr
            for node in ast.walk(tree)
            if isinstance(node, ast.FunctionDef)
            or (isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self")
        }
        for node in ast.walk(tree):
            if not isinstance(node, ast.Attribute) or not is_private(node.attr):
                continue
            is_allowed = isinstance(node.ctx, ast.Load) and node.attr in own | public_by_convention
            if ast.unparse(node.value) not in ("self", "cls", "super()") and not is_allowed:
                reached.append(f"{module}: {ast.unparse(node)}")
        reached += [f"{module}: {name}" for _, name in imports(tree) if name and is_private(name)]
    assert not reached


def test_each_class_name_has_one_meaning():
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(module)
    assert not {name: modules for name, modules in homes.items() if len(modules) > 1}
