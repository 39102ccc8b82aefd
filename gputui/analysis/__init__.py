"""Pure functions of a timeline and a range."""
