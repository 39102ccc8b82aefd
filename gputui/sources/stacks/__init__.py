"""Python's stacks, read by py-spy from outside a job, and what else its processes tell."""
