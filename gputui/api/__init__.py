"""What stands behind `gputui.open`, `record`, `label` and `trace`."""
