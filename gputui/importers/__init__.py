"""Opens files: recordings, other programs' logs, and profilers' output."""
