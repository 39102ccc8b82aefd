"""A recording that tells its warnings on stderr."""

from gputui.cli.output import say
from gputui.gpd.descriptions import decode_event
from gputui.gpd.framing import Kind
from gputui.model.annotations import Event
from gputui.sampling.client import Update
from gputui.sampling.messages import Options, Plan
from gputui.sampling.session import Session

_FAULTS = "lost", "stalled", "xid", "ecc"


class SpokenSession(Session):
    def __init__(self, options: Options, plan: Plan) -> None:
        self._down: set[str] = set()
        self._faults_told: set[tuple[str | None, str]] = set()
        super().__init__(options, plan)

    def observe(self, update: Update) -> None:
        for warning in update.warnings:
            self.tell(warning)
        for name, link in update.links.items():
            if link.problem:
                self._down.add(name)
                self.tell(f"{name}: {link.problem}")
            elif link.state == "ok" and name in self._down:
                self._down.remove(name)
                self.tell(f"{name} answers again")
        for found in update.frames:
            if found.kind == Kind.EVENT:
                self._tell_of_fault(decode_event(found.fields()))

    def tell(self, text: str) -> None:
        say(f"gputui: {text}")

    def _tell_of_fault(self, event: Event) -> None:
        """Once for each GPU and kind. The file has them all."""
        gpus = self.system.gpus if self.system else ()
        tag = next((gpu.tag for gpu in gpus if gpu.key == event.gpu), None)
        if tag and event.kind in _FAULTS and (event.gpu, event.kind) not in self._faults_told:
            self._faults_told.add((event.gpu, event.kind))
            self.tell(f"GPU {tag}: {event.text}")

    def say_if_no_gpu(self) -> None:
        if self.system and self.system.gpu_problem:
            self.tell(f"no GPU found, so only the host is recorded: {self.system.gpu_problem}")
