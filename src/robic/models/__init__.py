"""The kinds of model, each with only what is its own. `engine.model` says what they provide."""
