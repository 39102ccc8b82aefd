"""A recording that tells its warnings on stderr."""

from gputui.cli.output import say
from gputui.sampling.client import Update
from gputui.sampling.session import Session


class SpokenSession(Session):
    def observe(self, update: Update) -> None:
        for warning in update.warnings:
            say(f"gputui: {warning}")

    def say_if_no_gpu(self) -> None:
        if self.system and self.system.gpu_problem:
            say(f"gputui: no GPU found, so only the host is recorded: {self.system.gpu_problem}")
