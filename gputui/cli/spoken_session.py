"""A recording that tells its warnings on stderr."""

from gputui.cli.output import say
from gputui.sampling.client import Update
from gputui.sampling.messages import Options, Plan
from gputui.sampling.session import Session


class SpokenSession(Session):
    def __init__(self, options: Options, plan: Plan) -> None:
        self._down: set[str] = set()
        super().__init__(options, plan)

    def observe(self, update: Update) -> None:
        for warning in update.warnings:
            say(f"gputui: {warning}")
        for name, link in update.links.items():
            if link.problem:
                self._down.add(name)
                say(f"gputui: {name}: {link.problem}")
            elif link.state == "ok" and name in self._down:
                self._down.remove(name)
                say(f"gputui: {name} answers again")

    def say_if_no_gpu(self) -> None:
        if self.system and self.system.gpu_problem:
            say(f"gputui: no GPU found, so only the host is recorded: {self.system.gpu_problem}")
