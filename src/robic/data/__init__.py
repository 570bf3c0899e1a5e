"""The user's arrays, frames and formulas become checked `Data`, and its candidate models.

`data_sets` is the way in, `groups` the way in for groups of unequal size, and `new_rows` the way in
for `predict`. `row_options`, `weights` and `variance_model` read the options that go with the rows.
"""
