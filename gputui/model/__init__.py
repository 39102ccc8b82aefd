"""What gputui knows about: metrics, devices, samples, labels and the timeline. No I/O."""
