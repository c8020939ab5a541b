"""Records, geometry and errors: what every other layer shares."""
