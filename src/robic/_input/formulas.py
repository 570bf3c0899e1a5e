"""Formulas, through formulaic. Several formulas share one matrix of all their columns."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from robic._input.arrays import as_frame
from robic._input.schema import Schema, Term
from robic._typing import Floats, Mask

try:
    import formulaic
    import pandas as pd
except ImportError as error:
    raise ImportError("formulas need robic's 'formula' extra: formulaic and pandas") from error


VARIABLE = re.compile(r"`([^`]+)`|(?<![\w.])(\w+)\b(?!\(|=[^=])")


class Encoding(NamedTuple):
    """Repeats the training encoding on new data."""

    specs: tuple[Any, ...]
    names: tuple[str, ...]

    def read(self, data: Any, needed: Sequence[int]) -> Floats:
        """Only the terms that hold a needed column are evaluated."""
        frame = to_pandas(data)
        x = np.zeros((len(frame), len(self.names)))
        wanted = {self.names[column] for column in needed}
        for spec in self.specs:
            terms = [term for term, _, columns in spec.structure if wanted.intersection(columns)]
            if terms:
                part = spec.subset(terms)
                matrix = _encode_new(part, frame)
                x[:, [self.names.index(name) for name in part.column_names]] = matrix
                wanted.difference_update(part.column_names)
        return x


class Encoded(NamedTuple):
    x: Floats
    y: Floats
    response: str
    schema: Schema
    encoding: Encoding
    models: tuple[tuple[int, ...], ...]  # each formula's columns


def to_pandas(data: Any) -> Any:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        return pd.DataFrame(dict(data))
    frame = as_frame(data, series=False)
    if frame is None:
        raise TypeError(f"a formula needs a data frame, not {type(data).__name__}")
    return frame.to_pandas()


def _refuse_missing(frame: Any, variables: Sequence[str]) -> None:
    for name in variables:
        absent = np.flatnonzero(frame[name].isna())
        if len(absent):
            (label,) = frame.index[absent[:1]].tolist()
            raise ValueError(
                f"column {name!r} has a missing value in row {label!r}; "
                "when fitting, missing='drop' leaves such rows out"
            )


def _encode_new(spec: Any, frame: Any) -> Floats:
    variables = sorted(spec.required_variables)
    for name in variables:
        if name not in frame:
            raise ValueError(f"X has no column {name!r}, which the model needs")
    _refuse_missing(frame, variables)
    with warnings.catch_warnings():
        warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
        try:
            return np.asarray(spec.get_model_matrix(frame), float)
        except formulaic.errors.DataMismatchWarning as mismatch:
            raise ValueError(f"X has a level that the fit has not seen. {mismatch}") from None
        except formulaic.errors.FormulaicError as error:
            raise ValueError(f"X cannot be encoded as in the fit: {error}") from None


def parse(formula: str, frame: Any) -> Any:
    try:
        available = {"__formulaic_variables_available__": list(map(str, frame.columns))}
        parsed = formulaic.Formula(formula, _context=available)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise ValueError(f"formula {formula!r} cannot be parsed: {error}") from None
    if not hasattr(parsed, "lhs") or isinstance(parsed.rhs, tuple):
        raise ValueError(f"formula {formula!r} must have the form 'response ~ terms'")
    return parsed


def complete_rows(parsed: Sequence[Any], frame: Any, drop: bool) -> Mask:
    """The rows that every formula can use. Stateful transforms must see no others."""
    used = {name for formula in parsed for name in formula.required_variables}
    # That leaves out the arguments of stateful transforms, such as center(x).
    code = " ".join(
        factor.expr
        for formula in parsed
        for term in (*formula.lhs, *formula.rhs)
        for factor in term.factors
        if factor.eval_method.value == "python"
    )
    used.update(quoted or plain for quoted, plain in VARIABLE.findall(code))
    variables = [name for name in frame.columns if name in used]
    if not drop:
        _refuse_missing(frame, variables)
        return np.ones(len(frame), bool)
    return frame[variables].notna().all(axis=1).to_numpy()


def encode(parsed: Sequence[Any], frame: Any, intercept: bool) -> Encoded:
    columns: dict[str, Floats] = {}
    terms: dict[str, Term] = {}
    specs, models, responses, intercepts = [], [], set(), set()
    for formula in parsed:
        if not intercept:
            rest = [term for term in formula.rhs if term.degree]
            formula = formulaic.Formula(lhs=formula.lhs, rhs=rest)
        try:
            left, right = formula.get_model_matrix(frame, output="numpy", na_action="ignore")
        except formulaic.errors.FormulaicError as error:
            raise ValueError(f"the formula cannot be evaluated: {error}") from None
        if left.shape[1] != 1:
            raise ValueError(f"the response {formula.lhs} must be one column of numbers")
        spec, matrix = right.model_spec, np.asarray(right, float)
        model: list[int] = []
        for term, _, names in spec.structure:
            if term.degree:
                for name, position in zip(names, spec.term_indices[term], strict=True):
                    columns.setdefault(name, matrix[:, position])
                own = tuple(map({name: i for i, name in enumerate(columns)}.__getitem__, names))
                terms.setdefault(str(term), Term(str(term), own, frozenset(map(str, term.factors))))
                model.extend(own)
        specs.append(spec)
        models.append(tuple(model))
        responses.add(str(formula.lhs))
        intercepts.add(any(not term.degree for term in formula.rhs))
    if len(responses) > 1 or len(intercepts) > 1:
        raise ValueError("formulas must share their response, and all or none have an intercept")

    names = tuple(columns)
    return Encoded(
        np.array(list(columns.values())).reshape(len(names), len(frame)).T,
        np.asarray(left, float)[:, 0],
        responses.pop(),
        Schema(len(names), intercepts.pop(), names, tuple(terms.values())),
        Encoding(tuple(specs), names),
        tuple(models),
    )
