"""Tells people when a job or a GPU needs them: what counts, how it reads, and where it goes."""
