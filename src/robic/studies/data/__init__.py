"""The replicates' training and test rows, and the turns that threads take at the user's code."""
