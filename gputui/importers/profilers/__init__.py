"""Other profilers' files. `importers.formats` picks the reader, which gives a `Profile`."""
