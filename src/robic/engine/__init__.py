"""From data and rules to choices, for every kind of model.

`model` says what a kind of model provides, and `run` is the one loop over it:

    task -> prepare -> plan -> solve -> scores -> choice -> review
"""
