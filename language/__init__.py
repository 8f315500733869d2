"""Text to proposal, and outcome to prose."""
