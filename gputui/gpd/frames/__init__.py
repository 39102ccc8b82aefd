"""Each kind of frame, to and from the model."""
