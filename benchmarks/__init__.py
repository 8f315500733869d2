"""Programs that measure speed and correctness on outside data."""
