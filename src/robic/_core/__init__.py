"""From a `Problem` to a choice: plan the fits, run the kernels, score and choose."""
