"""Linear equations in named coefficients, such as "a = b, c + 2*d = -1". Nothing in them is run.

Formulaic's parser of constraints would refuse "a = -1", and read "a = b = c" as one equation.
"""

import ast
import re
from itertools import pairwise

import numpy as np

from robic._typing import Floats

NUMBER = r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.]))"
UNKNOWN = r"(?P<unknown>[^-+*/=,()\s]+)"


def unknown_name(name: str, names: list[str]) -> ValueError:
    return ValueError(f"the fit has no coefficient {name!r}; it has {names}")


def _name_pattern(name: str) -> str:
    """Whatever its spaces and its kind of quotes, and with or without backticks."""
    pieces = ("['\"]" if c in "'\"" else re.escape(c) for c in re.findall(r"\w+|[^\s`]", name))
    return r"`?" + r"[\s`]*".join(pieces) + r"`?(?![\w.\[])"


def _as_python(text: str, names: list[str]) -> str:
    """A name may hold any character, so the one at position 3 becomes c3."""

    def plain(match: re.Match[str]) -> str:
        if match["unknown"]:
            raise unknown_name(match["unknown"], names)
        if match["number"]:
            return match["number"]
        # Names that differ only in their spaces share a pattern.
        return f" c{names.index(match[0])} " if match[0] in names else f" {match.lastgroup} "

    longest_first = sorted(enumerate(names), key=lambda item: -len(item[1]))
    patterns = [
        f"(?P<c{i}>{_name_pattern(name)})"
        for i, name in longest_first
        if re.search(r"[^\s`]", name)
    ]
    replaced = re.sub("|".join([*patterns, NUMBER, UNKNOWN]), plain, text)
    return " ".join(re.sub("==?", "==", replaced).split())


def _linear_form(node: ast.expr, width: int) -> Floats:
    """The multiple of each coefficient, and then a constant."""
    match node:
        case ast.Name(name):
            return np.eye(1, width + 1, int(name[1:]))[0]
        case ast.Constant(int() | float() as number):
            return np.append(np.zeros(width), float(number))
        case ast.UnaryOp(sign, operand):
            return _linear_form(operand, width) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(first, operator, second):
            left, right = _linear_form(first, width), _linear_form(second, width)
            match operator:
                case ast.Add():
                    return left + right
                case ast.Sub():
                    return left - right
                case ast.Mult() if not left[:-1].any():
                    return left[-1] * right
                case ast.Mult() if not right[:-1].any():
                    return left * right[-1]
                case ast.Div() if not right[:-1].any():
                    return left / right[-1]
    raise SyntaxError


def read_equations(text: str, names: list[str]) -> tuple[Floats, Floats]:
    """The matrix and the right-hand sides. A chain such as "a = b = 0" is several equations."""
    forms: list[Floats] = []
    try:
        with np.errstate(all="raise"):
            tree = ast.parse(_as_python(text, names), mode="eval").body
            for chain in tree.elts if isinstance(tree, ast.Tuple) else [tree]:
                if not isinstance(chain, ast.Compare):
                    raise SyntaxError
                sides = (
                    _linear_form(side, len(names)) for side in [chain.left, *chain.comparators]
                )
                forms += [left - right for left, right in pairwise(sides)]
    except (SyntaxError, ArithmeticError, RecursionError, MemoryError):
        raise ValueError(f"{text!r:.200} is not a linear equation in the coefficients") from None
    return np.array(forms)[:, :-1], -np.array(forms)[:, -1]
