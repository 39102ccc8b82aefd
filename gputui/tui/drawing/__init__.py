"""A grid of cells, and how it reaches the terminal."""
