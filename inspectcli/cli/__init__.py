"""Parsing, progress and exit codes. Everything heavy is imported inside the command that needs it."""
