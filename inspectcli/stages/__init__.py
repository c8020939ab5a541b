"""One function per command, over streams of records."""
