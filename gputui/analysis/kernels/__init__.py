"""Figures of traced kernels."""
