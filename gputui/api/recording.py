"""`gputui.record`"""

import os
import warnings
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gputui.api.labelling import flush_labels
from gputui.control.client import RECORDER_VARIABLE, enclosing_ids
from gputui.control.protocol import Options, Plan, wants_gpm
from gputui.errors import GputuiError
from gputui.gpd.files import IfExists
from gputui.gpd.frames.descriptions import decode_event
from gputui.gpd.framing import Kind
from gputui.native.scratch import Scratch
from gputui.sampling.client import Update
from gputui.sampling.session import Session
from gputui.units import parse_interval

if TYPE_CHECKING:
    from gputui.api.reading import Recording

_MOST_WARNINGS = 8


@contextmanager
def record(
    path: str | os.PathLike[str] | None = None, *, interval: float | str = 1.0, force: bool = False
) -> Iterator["Recording"]:
    """Record while a `with` block runs. The file, and what `as` names, are ready after it.

    Without a path, no file is left. `interval` is seconds, or text such as "250ms". `force`
    replaces a file that exists.
    Raises `GputuiError` if the recording cannot start. A later failure is only a warning.
    """
    seconds = parse_interval(str(interval))
    scratch = None
    if path is None:
        path = (scratch := Scratch()).path / "run.gpd"
    if not force and os.path.lexists(path):
        raise GputuiError(f"{path} exists; choose another name, or pass force=True to replace it")
    if_exists: IfExists = "replace" if force else "refuse"
    file = Path(path).absolute()
    plan = Plan(str(file), seconds, if_exists=if_exists, tentative=True)
    options = Options(seconds, gpm=wants_gpm(), stream=False, role="recorder", marks_own=True)
    session = _Block(options, plan)
    owner, has_started = os.getpid(), False
    try:
        from gputui.api.reading import Unfinished  # numpy loads while the sampler starts.

        wanted = weakref.ref((runs := [Unfinished()])[0])
        session.check_start()
        session.sampler.confirm()
        session.in_place.wait()
        has_started = True
        os.environ[RECORDER_VARIABLE] = session.nesting
        if session.system and session.system.driver_broken:
            _warn(f"only the host is recorded: {session.system.gpu_problem}")
        yield runs.pop()  # Unless the caller keeps it, the file need not be read.
    finally:
        if os.getpid() == owner:
            _finish(session)
            if has_started and (run := wanted()):
                run.finish(file)
            if scratch:
                scratch.close()
            for loss in session.losses:
                _warn(loss)
            if session.error and has_started:
                _warn(session.error)


class _Block(Session):
    def __init__(self, options: Options, plan: Plan) -> None:
        self.losses: deque[str] = deque(maxlen=_MOST_WARNINGS)
        super().__init__(options, plan)

    def observe(self, update: Update) -> None:
        events = (decode_event(it.fields()) for it in update.frames if it.kind == Kind.EVENT)
        self.losses.extend(event.text for event in events if event.kind == "dropped")


def _finish(session: Session) -> None:
    if others := [id_ for id_ in enclosing_ids() if id_ != session.sampler.id]:
        os.environ[RECORDER_VARIABLE] = ",".join(others)
    else:
        os.environ.pop(RECORDER_VARIABLE, None)
    flush_labels()
    session.sampler.close()


def _warn(problem: str) -> None:
    """Points at the user's `with` statement."""
    warnings.warn(f"gputui: {problem}", RuntimeWarning, stacklevel=4)
