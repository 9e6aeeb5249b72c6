"""One value per channel: adjustable and fixed thresholds."""
