"""Replay, verify, explain, export and erase."""
