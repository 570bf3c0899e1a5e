"""Formulas, which alone need pandas and formulaic.

`reading` runs the steps in order: `syntax` finds the terms, `variables` evaluates them (with
`columns` and `expressions`) and settles the rows, and `encoding` makes the matrix.
"""
