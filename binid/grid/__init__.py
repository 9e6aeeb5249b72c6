"""Finitely many thresholds: which of them is nearest the value."""
