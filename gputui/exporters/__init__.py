"""Writes a recording out for other programs, or as a recording of its own."""
