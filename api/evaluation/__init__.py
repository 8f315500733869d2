"""Scores how an application reads a corpus of labelled conversations."""
