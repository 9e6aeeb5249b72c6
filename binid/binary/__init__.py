"""Models fitted to bits: response curves, FIR and rational systems."""
