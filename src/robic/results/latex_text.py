"""Users' text for pdfLaTeX. It stays text, and the signs that statisticians type become its own."""

import re
import unicodedata
from itertools import groupby
from typing import Any

from robic.results.text import printable

_TEXT = {
    **{c: f"\\{c}" for c in "&%$#_{}"},
    # After the end of a row, these two would be read as its options.
    "[": "{[}", "*": "{*}",
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",  # the default text font has no straight double quote
}  # fmt: skip
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega epsilon phi vartheta varrho varpi "
    "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SIGNS = {
    "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "≃": "simeq", "∼": "sim", "≡": "equiv",
    "∝": "propto", "≪": "ll", "≫": "gg", "∞": "infty", "√": "surd", "ℓ": "ell", "∂": "partial",
    "∇": "nabla", "∆": "Delta", "∑": "sum", "∏": "prod", "∫": "int", "∈": "in", "∉": "notin",
    "⊂": "subset", "⊆": "subseteq", "∪": "cup", "∩": "cap", "∅": "emptyset", "⊥": "perp",
    "⊤": "top", "⊗": "otimes", "⋅": "cdot", "∗": "ast", "∘": "circ", "∓": "mp", "∣": "mid",
    "‖": "Vert", "↔": "leftrightarrow", "⇒": "Rightarrow", "⋯": "cdots", "ħ": "hbar",
    "ℏ": "hbar", "≅": "cong", "∥": "parallel", "∧": "wedge", "∨": "vee", "⊕": "oplus", "⊙": "odot",
    "☉": "odot", "⌀": "oslash", "⇌": "rightleftharpoons", "⩽": "leq", "≦": "leq", "⩾": "geq",
    "≧": "geq", "≲": r"stackrel{<}{\sim}", "≳": r"stackrel{>}{\sim}", "✓": "surd",
}  # fmt: skip
# What pdfLaTeX has only in mathematics.
_MATH = {
    **{sign: f"\\{name}" for sign, name in _SIGNS.items()},
    **{
        letter: f"\\{name}"
        for letter, name in zip(
            "αβγδεζηθικλμνξπρςστυφχψωϵϕϑϱϖΓΔΘΛΞΠΣΥΦΨΩ", _GREEK.split(), strict=True
        )
    },
    **dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "oABEZHIKMNOPTX", strict=True)),  # they look like Latin letters
    "−": "-", "′": "'", "″": r"{}^{\prime\prime}", "⁄": "/",
}  # fmt: skip
_ACCENTS = {
    "\u0300": "grave", "\u0301": "acute", "\u0302": "hat", "\u0303": "tilde", "\u0304": "bar",
    "\u0305": "bar", "\u0306": "breve", "\u0307": "dot", "\u0308": "ddot", "\u030c": "check",
    "\u20d7": "vec",
}  # fmt: skip
_SCRIPTS = {"<super>": "^", "<sub>": "_"}
LAST_LATIN = "\u017f"  # pdfLaTeX takes the letters of Europe's Latin alphabets as they are
# A character, with the accents that combine with it.
_CHARACTER = re.compile(f".[{''.join(_ACCENTS)}]*", re.DOTALL)
_LIGATURE = re.compile(r"([-',])(?=\1)")  # TeX joins each of these pairs into another sign


def _script(character: str) -> str:
    """TeX's sign for a superscript or a subscript; nothing for any other character."""
    kind, *codes = unicodedata.decomposition(character[0]).split() or [""]
    is_letter = character in "ªº" or len(codes) > 1  # or a word, as in the sign for a trade mark
    return "" if is_letter else _SCRIPTS.get(kind, "")


def _in_math(character: str) -> str | None:
    """None unless it is a letter, a digit or a known sign, with accents that TeX has."""
    if character in _MATH:
        return _MATH[character]
    if character[0] not in _MATH:  # a subscript or a bold letter becomes the plain one
        character = unicodedata.normalize("NFKD", character)
    base, accents = character[0], character[1:]
    if not (base in _MATH or (base.isascii() and (base.isalnum() or base in "+=()"))):
        return None
    found = _MATH.get(base, base)
    for accent in accents:
        if accent not in _ACCENTS:
            return None
        found = f"\\{_ACCENTS[accent]}{{{found}}}"
    return found


def _on_the_line(character: str) -> str:
    if len(character) == 1 and character <= LAST_LATIN and character not in _MATH:
        return _TEXT.get(character, character)
    if (math := _in_math(character)) is not None:
        return f"${math}$"
    plain = unicodedata.normalize("NFKC", character)  # of a ligature, a fraction or a unit
    return "".join(map(_on_the_line, plain)) if plain != character else character


def escape(value: Any) -> str:
    """Letters of other scripts stay as they are, for an engine that has them."""
    text = unicodedata.normalize("NFC", str(value))
    text = printable("".join(" " if unicodedata.category(c) == "Zs" else c for c in text))
    pieces: list[str] = []
    for script, run in groupby(_CHARACTER.findall(text), _script):
        characters = list(run)
        found = [_in_math(character) for character in characters] if script else [None]
        if None in found:
            pieces += map(_on_the_line, characters)
        else:
            body = " ".join(map(str, found)) if "\\" in str(found) else "".join(map(str, found))
            pieces.append(f"${script}{body}$" if len(body) == 1 else f"${script}{{{body}}}$")
    return _LIGATURE.sub(r"\1{}", "".join(pieces))
