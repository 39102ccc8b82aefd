"""A running sampler, as the screen, the server and `status` read it."""
