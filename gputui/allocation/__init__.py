"""Gives GPUs to a new job: which it may have, which are best, and which are promised."""
