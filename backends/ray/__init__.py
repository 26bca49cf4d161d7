"""Places a plugin on the nodes of a Ray cluster."""
