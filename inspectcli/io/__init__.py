"""Reading and writing pictures, labels, streams and model files."""
