"""What stands behind the names that `gputui` exports."""
