"""The Python code inside a formula, such as `np.log(x)`, is run on columns.

An `Expression` remembers what it learns from the training rows: the state of formulaic's transforms
and summaries such as `x.mean()`. It also keeps the caller's constants and functions that it names.
"""

import ast
import copy
import pickle
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.code import sanitize_variable_names

# Code that names one of these deals with gaps, or with neighbouring rows, so it must see every row.
# Other code sees only complete rows, since `x > 0` would turn a gap into False.
SEES_EVERY_ROW = frozenset(
    {"fillna", "ffill", "bfill", "interpolate", "combine_first", "nan_to_num"}
    | {"isna", "isnull", "notna", "notnull", "isnan", "isfinite"}
    | {"lag", "shift", "diff", "pct_change", "rolling", "ewm", "expanding", "cumsum"}
)
_CALLED = "_called_"  # prefixes a function's name, so that a column of that name does not hide it
# The rewritten code's names for `Expression._call`, `_widened` and `_exclusive_or`. They cannot
# clash, since no function's name is a digit.
_CALL, _WIDEN, _XOR = f"{_CALLED}0", f"{_CALLED}1", f"{_CALLED}2"


class Categorised(NamedTuple):
    """The arguments of `C(...)`. Its levels are settled only once the rows are."""

    data: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


FUNCTIONS = {**TRANSFORMS, "C": Categorised, "offset": TRANSFORMS["I"]}


class Compiled(NamedTuple):
    code: CodeType
    values: dict[str, str]  # each name in the code, and the column or constant that it stands for
    functions: frozenset[str]
    sees_every_row: bool


def _call_to(name: str, *args: ast.expr, keywords: Any = ()) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(args), list(keywords))


class _Rewriter(ast.NodeTransformer):
    """Sends each call through `Expression._call`, and makes products in floating point."""

    def __init__(self, quoted: dict[str, str]) -> None:
        self.quoted, self.calls = quoted, 0
        self.functions: set[str] = set()

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(column))]):
                self.quoted[alias := f"_quoted_{len(self.quoted)}"] = column
                return ast.Name(alias, ast.Load())
            case ast.Call(ast.Name(name)):
                self.functions.add(name)
                node.func = ast.Name(_CALLED + name, ast.Load())
        self.generic_visit(node)
        self.calls += 1
        number = ast.Constant(self.calls)
        return _call_to(_CALL, number, node.func, *node.args, keywords=node.keywords)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.BitXor):
            return _call_to(_XOR, node.left, node.right)
        if isinstance(node.op, ast.Mult | ast.Pow):
            node.left, node.right = (_call_to(_WIDEN, at) for at in (node.left, node.right))
        return node

    def _leave(self, node: ast.expr) -> ast.expr:
        """Code that runs once per element has nothing to remember."""
        return node

    visit_Lambda = visit_ListComp = visit_DictComp = visit_SetComp = visit_GeneratorExp = _leave


@lru_cache(maxsize=256)
def compiled(source: str) -> Compiled:
    quoted: dict[str, str] = {}
    tree = ast.parse(sanitize_variable_names(source, {}, quoted, template="_q_{}"), mode="eval")
    rewriter = _Rewriter(quoted)
    nodes = list(ast.walk(ast.fix_missing_locations(rewriter.visit(tree))))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    free = [node.id for node in names if node.id not in bound and not node.id.startswith(_CALLED)]
    methods = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return Compiled(
        compile(tree, "<formula>", "eval"),
        {name: quoted.get(name, name) for name in free},
        frozenset(rewriter.functions),
        not SEES_EVERY_ROW.isdisjoint(methods | rewriter.functions),
    )


def caller_names() -> Mapping[str, Any]:
    """The variables in sight where robic was called."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("robic."):
        frame = frame.f_back
    return ChainMap(frame.f_locals, frame.f_globals)


def _widened(value: Any) -> Any:
    """Integer columns as floats, whose products cannot wrap round."""
    is_column = isinstance(value, pd.Series | np.ndarray)
    return value.astype(float) if is_column and value.dtype.kind in "iu" else value


def _exclusive_or(left: Any, right: Any) -> Any:
    """R's users write I(x^2), which Python would compute on integers without complaint."""
    if not (np.isin(left, (0, 1)).all() and np.isin(right, (0, 1)).all()):
        raise ValueError("inside a call, ^ is the exclusive or of Python; write ** for a power")
    return left ^ right


def _is_summary(value: Any, rows: int) -> bool:
    """Whether it describes the whole column, as a mean does, rather than each of its rows."""
    if isinstance(value, np.ndarray | pd.Series | list):
        return getattr(value, "ndim", 1) == 0 or len(value) != rows
    return pd.api.types.is_scalar(value)


class _Module(NamedTuple):
    """Pickles a module by its name."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (self.name,)


class _Borrowed(dict[str, Any]):
    """The caller's objects. One that cannot be pickled is left behind, so that the fit can be."""

    def __reduce__(self) -> tuple[Any, ...]:
        kept = {}
        for name, value in self.items():
            portable = _Module(value.__name__) if isinstance(value, ModuleType) else value
            with suppress(pickle.PicklingError, AttributeError, TypeError):
                pickle.dumps(portable)
                kept[name] = portable
        return _Borrowed, (kept,)

    def __deepcopy__(self, memo: Any) -> "_Borrowed":
        return self  # never changed, and a copy made as for pickling would lose the lambdas


class Expression:
    """`columns` are the names that are read from the data; the others come from `caller`."""

    def __init__(self, source: str, columns: tuple[str, ...], caller: Mapping[str, Any]) -> None:
        self.source, self.columns = source, columns
        parts = compiled(source)
        names = (set(parts.values.values()) - set(columns)) | (parts.functions - set(FUNCTIONS))
        self._borrowed_names = sorted(name for name in names if name in caller)
        self._borrowed = _Borrowed({name: caller[name] for name in self._borrowed_names})
        for name, value in self._borrowed.items():
            if isinstance(value, list | dict | set | np.ndarray | pd.Series):
                self._borrowed[name] = copy.copy(value)  # the caller may change it later
        self._states: dict[int, dict[str, Any]] = {}  # these two go by the number of the call
        self._summaries: dict[int, Any] = {}

    def evaluate(self, columns: Mapping[str, Any], rows: int, learn: bool = False) -> Any:
        for name in self._borrowed_names:
            if name not in self._borrowed:
                raise ValueError(
                    f"{self.source!r} uses {name!r}, which could not be pickled with the fit; "
                    "define it at the top level of a module"
                )
        parts = compiled(self.source)
        values = ChainMap(dict(columns), self._borrowed, FUNCTIONS)
        functions = ChainMap(FUNCTIONS, self._borrowed, vars(import_module("builtins")))
        names = {alias: values[name] for alias, name in parts.values.items() if name in values}
        for name in parts.functions:
            if name not in functions:
                raise ValueError(f"{self.source!r} calls {name!r}, which is not defined")
            names[_CALLED + name] = functions[name]
        names |= {_CALL: partial(self._call, rows, learn), _WIDEN: _widened, _XOR: _exclusive_or}
        try:
            with np.errstate(all="ignore"):  # a NaN is reported later, with its row
                return eval(parts.code, names)
        except Exception as error:  # it is the user's code, and may raise anything
            raise ValueError(f"{self.source!r} cannot be evaluated: {error}") from error

    def _call(
        self, rows: int, learn: bool, number: int, function: Callable, /, *args: Any, **options: Any
    ) -> Any:
        """Makes the expression's call with this `number`, with what it learned in training."""
        if number in self._summaries:
            return self._summaries[number]
        if getattr(function, "__is_stateful_transform__", False):
            data, state = _widened(args[0]), self._states.setdefault(number, {})
            transform = partial(function, _state=state, **options)
            if learn and np.ndim(data) == 1 and (gaps := np.asarray(pd.isna(data))).any():
                transform(data[~gaps], *args[1:])  # or one gap would make the mean NaN
            return transform(data, *args[1:])
        if function is np.square or function is np.power or function is np.multiply:
            args = tuple(map(_widened, args))
        result = function(*args, **options)
        if learn and function is not len and _is_summary(result, rows):
            self._summaries[number] = result
        return result
