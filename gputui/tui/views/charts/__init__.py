"""Charts of a range in real units, beside large histograms."""
