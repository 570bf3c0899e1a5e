"""`Study` and `Sweep`, which present the tallies as tables."""
