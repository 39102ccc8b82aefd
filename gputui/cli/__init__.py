"""The command line, a module for each command."""

RUN_GPUTUI = "import sys; del sys.path[0]; from gputui.cli.entry import main; main()"
"""For `python -c`. It takes the working folder off the path, so a user's own json.py stays out."""
