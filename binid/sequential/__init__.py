"""One value per channel, found by moving its threshold a step at a time."""
