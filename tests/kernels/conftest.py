from tests.reports.conftest import gputui

__all__ = ["gputui"]
