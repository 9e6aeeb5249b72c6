"""Systems identified from their steady output under a periodic input."""
