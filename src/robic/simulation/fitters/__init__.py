"""Applies robic's criteria to a batch of replicates, with one `Fitter` per kind of model."""
