"""Array code with no files and no models."""
