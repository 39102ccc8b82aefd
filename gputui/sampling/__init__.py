"""The sampler process, and the ways to talk to it."""
