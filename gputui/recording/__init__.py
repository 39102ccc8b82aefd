"""Writes what a sampler reports to a file, or to a rotated series."""
