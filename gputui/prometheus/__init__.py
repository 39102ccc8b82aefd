"""Reads a fleet from an existing Prometheus, and names the metrics that gputui exports to it."""
