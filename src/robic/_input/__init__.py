"""The user's arrays, frames and formulas become one checked `Problem` and its candidate models."""
