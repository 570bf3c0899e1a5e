"""Linear predictors, with any family.

`model` is the way in. `plan` and `solve` call the kernels, for rows that `whitening` and
`separation` may first have changed. `guards` is what robic's own rules add.
`assembly` makes a `LinearFit` of a choice, and `estimates` keeps the winners of a batch.
"""
