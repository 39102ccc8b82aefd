"""What the screen can show: this machine, or a file."""
