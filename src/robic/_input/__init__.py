"""The user's arrays, frames and formulas become one checked `Problem` and its candidate models.

`problem` is the way in, and `new_rows` the way in for `predict`. Both use `arrays` and `schema`.

Only formulas need pandas and formulaic. `formulas` runs their steps in order: `syntax` finds the
terms, `variables` evaluates them (with `columns` and `expressions`) and settles the rows, and
`encoding` makes the matrix.
"""
