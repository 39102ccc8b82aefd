"""Long series of parts, read at the cost of the range, and the recorder that is always on."""
