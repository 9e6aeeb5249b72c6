"""Systems identified sample by sample."""
