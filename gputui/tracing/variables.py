"""What a traced program finds in its environment. Kept light, for `gputui.label`."""

FOLDER = "GPUTUI_TRACE"
LIBRARY = "GPUTUI_TRACE_LIBRARY"
CUPTIS = "GPUTUI_TRACE_CUPTIS"
"""The libraries to try, one a line."""
LABEL = "GPUTUI_TRACE_LABEL"
CHOICE = "GPUTUI_TRACE_CHOICE"
"""1 or 0, for the processes that are started under `gputui.trace`."""
