"""Measuring blur, finding its kernel, and undoing it."""
