"""What every topic stands on: checks, channels, results, saved state and the driver of runs."""
