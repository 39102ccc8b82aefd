"""Statistics, verdicts, phases and findings."""
