"""Says why a job is slow: the causes of its lost time, each with a change and its gain."""

from gputui.analysis.causes.explaining import explain, explain_all, format_speedup
from gputui.analysis.causes.results import Cause, Explanation, Kind, Location

__all__ = ["Cause", "Explanation", "Kind", "Location", "explain", "explain_all", "format_speedup"]
