"""Loading, exporting and evaluating policies."""
