"""Self-contained HTML pages, and the server."""
