"""The user's arrays, frames and formulas become one checked `Problem` and its candidate models.

`data_sets` is the way in, `groups` the way in for groups of unequal size, and `new_rows` the way in
for `predict`. `row_options`, `weights` and `variance_model` read the options that go with the rows.

Only formulas need pandas and formulaic. `formulas` runs their steps in order: `syntax` finds the
terms, `variables` evaluates them (with `columns` and `expressions`) and settles the rows, and
`encoding` makes the matrix.
"""
