"""Scoring findings against the truth."""
