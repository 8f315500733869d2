"""Unfinished work: the crash decision, the sweep, outbox dispatch and reconciliation."""
