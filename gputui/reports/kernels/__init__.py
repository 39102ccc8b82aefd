"""Kernels as tables, text and JSON."""
