"""The jobs: their list on the main screen, their signals, and a page for each."""
