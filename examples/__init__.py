"""Sample applications."""
