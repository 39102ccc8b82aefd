"""The process that records a history, keeps it within its limits, and has it indexed."""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gputui.cli import RUN_GPUTUI
from gputui.cli.history.alerts import stored_alerter
from gputui.cli.output import say, say_dated
from gputui.cli.record.standalone import record_until_stopped
from gputui.control.protocol import Options, Plan, wants_gpm
from gputui.errors import GputuiError, cause
from gputui.gpd.files import is_being_recorded, try_lock
from gputui.history.places import Place
from gputui.history.upkeep import Settings, admit_readers, create_folder, remove_old_parts
from gputui.model.processes import is_same_start
from gputui.native import signals
from gputui.native.files import open_movable

if TYPE_CHECKING:
    from gputui.alerts.alerter import Alerter

_UPKEEP_EVERY_S, _RETRY_S, _STOP_TIMEOUT_S = 60.0, 30.0, 60.0


def command_for(place: Place, action: str) -> list[str]:
    scope = ["--system"] * place.is_machine_wide
    return [sys.executable, "-c", RUN_GPUTUI, "history", action, *scope]


class Status:
    """What the process tells through a file, which it keeps locked while it runs."""

    def __init__(self, place: Place) -> None:
        self.path = place.folder / "recorder.json"
        try:
            told = dict(json.loads(self.path.read_bytes()))
        except (OSError, ValueError, TypeError):
            told = {}
        self._pid, self._started = told.get("pid"), told.get("started", 0.0)
        self.problem: str | None = told.get("problem")
        self.slurm_job: str | None = told.get("slurm_job")
        self.is_running = is_being_recorded(self.path)
        self.has_begun = self.is_running and bool(told.get("has_begun"))

    def stop(self) -> None:
        """Returns once the last part is complete."""
        if not self.is_running:
            return
        import psutil

        with suppress(psutil.Error, ValueError):
            # In a container with the same home and host name, that PID is another process.
            it = psutil.Process(self._pid) if self._pid else None
            if it and is_same_start(it.create_time(), self._started):
                it.terminate()
                deadline = time.monotonic() + _STOP_TIMEOUT_S
                while is_being_recorded(self.path) and time.monotonic() < deadline:
                    time.sleep(0.02)
        if is_being_recorded(self.path):
            raise GputuiError(
                f"the history's recorder, PID {self._pid}, cannot be stopped from here"
            )


def record_history(place: Place, started: Callable[[], None]) -> None:
    """Until it is told to stop. Once it has begun, it tries again after any failure."""
    import psutil

    create_folder(place)
    settings, has_begun = Settings.of(place), threading.Event()
    identity: dict[str, object] = {"pid": os.getpid(), "started": psutil.Process().create_time()}
    identity["slurm_job"] = os.environ.get("SLURM_JOB_ID")
    with open(Status(place).path, "a+b", buffering=0, opener=open_movable) as status:
        if not try_lock(status.fileno()):
            raise GputuiError("the history is being recorded already")

        def tell(**more: object) -> None:
            with suppress(OSError):  # The disk may be full.
                status.truncate(0)
                status.write(json.dumps(identity | more).encode())

        def begun() -> None:
            admit_readers(place, settings.readers)
            tell(has_begun=True)
            if not has_begun.is_set():
                has_begun.set()
                started()
                threading.Thread(target=_keep_up, args=(place, settings), daemon=True).start()

        tell()
        alerter = stored_alerter(place)
        while True:
            try:
                remove_old_parts(place, settings)
                _record(place, settings, begun, alerter)
            except GputuiError as error:
                tell(problem=str(error))
                if not has_begun.is_set():
                    raise
                say_dated(f"gputui: {error}")
            else:
                tell()
                return
            for number in signals.ENDING:
                signal.signal(number, signal.SIG_DFL)
            time.sleep(_RETRY_S)
            if not _is_in_place(status.fileno()):
                return


def _is_in_place(descriptor: int) -> bool:
    """If its folder was deleted, nothing could find this process to stop it."""
    return bool(os.fstat(descriptor).st_nlink)


def _record(
    place: Place, settings: Settings, begun: Callable[[], None], alerter: "Alerter | None"
) -> None:
    # What one user calls a phase is no business of a machine's readers, so that takes no labels.
    role = None if place.is_machine_wide else "history"
    options = Options(settings.interval_s, gpm=wants_gpm(), stream=False, role=role)
    plan = Plan(str(place.base), settings.interval_s, None, settings.part_s, None, "append", True)
    record_until_stopped(options, plan, begun, alerter)


def _keep_up(place: Place, settings: Settings) -> None:
    """Indexing takes numpy, and so a process of its own that ends again."""
    indexed: list[Path] = []
    indexer: subprocess.Popen[bytes] | None = None
    due = 0.0
    while True:
        try:
            remove_old_parts(place, settings)
            admit_readers(place, settings.readers)
            is_idle = indexer is None or indexer.poll() is not None
            if is_idle and time.monotonic() >= due and (finished := place.parts()[:-1]) != indexed:
                indexed, due = finished, time.monotonic() + _UPKEEP_EVERY_S
                indexer = subprocess.Popen(command_for(place, "index"), stdin=subprocess.DEVNULL)
        except (OSError, GputuiError) as error:
            say(f"gputui: cannot look after {place.folder}: {cause(error)}")
        time.sleep(min(_UPKEEP_EVERY_S, settings.part_s))


def index_history(place: Place) -> None:
    """So that no reader has to wait for it, and those who cannot write there need not."""
    if sys.platform != "win32":
        os.nice(19)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from gputui.history.index import Index
    from gputui.history.jobs import JOBS
    from gputui.history.overview import Overview
    from gputui.history.series import Series
    from gputui.reports.usage.reading import USAGE

    gc.freeze()  # Or each part's many objects would have all the modules searched again.
    series = Series([place.base])
    with Index("", place.folder) as index:
        index.prune()
    if series.is_long:
        overview = Overview(series)
        overview.summarise(overview.missing())
        for summary in (JOBS, USAGE):
            for _ in series.summaries(summary):
                pass
        admit_readers(place, Settings.of(place).readers)
