"""One host's GPUs over time."""
