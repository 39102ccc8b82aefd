"""The parts of the main screen. Each is a function that draws a scene on its canvas."""
