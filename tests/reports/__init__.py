"""Reports and comparisons, as text, JSON and HTML."""
