"""Who held which GPU when, what came of it, and what was wasted."""
