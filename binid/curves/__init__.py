"""Response curves: the chance of a 1 as the threshold rises."""
