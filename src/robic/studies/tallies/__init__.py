"""Running sums of the records, from which every figure and its Monte Carlo error follow."""
