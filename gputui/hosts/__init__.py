"""Other machines, sampled through the user's own `ssh`."""
