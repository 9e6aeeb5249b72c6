"""Dynamic systems seen through a comparator."""
