"""Other profilers' files. Each format's module has `recognises(source)` and `read(source)`."""
