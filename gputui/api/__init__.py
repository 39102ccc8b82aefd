"""What stands behind `gputui.open`, `gputui.record` and `gputui.label`."""
