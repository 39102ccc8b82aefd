"""A trace's kernels, as lanes and a table."""
