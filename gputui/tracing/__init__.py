"""Traces the kernels of a wrapped command, or runs it under `ncu`."""
