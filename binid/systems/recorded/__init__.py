"""Systems fitted to a finished record."""
