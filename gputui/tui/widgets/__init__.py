"""Parts that any view may draw. Each is a function that draws on a frame."""
