"""What opens over the main screen. Imported on first use, to start quickly."""
