"""Starts the sampler process, talks to it, and starts it again if it dies."""

import itertools
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from gputui import debug
from gputui.control import protocol, requests
from gputui.control.protocol import Link, Options, Plan, Progress
from gputui.control.requests import Message, Request
from gputui.gpd.frames.descriptions import decode_labels, decode_system, label_fields
from gputui.gpd.frames.samples import SamplesHead
from gputui.gpd.framing import Frame, Kind, Scanner
from gputui.model.annotations import Label, LabelRemoval
from gputui.model.labels import OpenLabels
from gputui.model.system import System
from gputui.sampling.launching import launch

_MAX_QUICK_CRASHES = 5
_QUICK_S = 10.0
_CLOSE_TIMEOUT_S = 15.0
_EXIT_TIMEOUT_S = 2.0
_serials = itertools.count()


@dataclass
class Update:
    """What one read from the sampler brought."""

    frames: list[Frame] = field(default_factory=list)
    system: System | None = None
    """This machine's."""
    links: dict[str, Link] = field(default_factory=dict)
    """The hosts whose state has changed."""
    progress: list[Progress] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    ended: bool = False
    """Nothing more will come."""
    error: str | None = None


class SamplerProcess:
    """`deliver` is called on a reader thread. While it blocks, the sampler keeps a backlog."""

    def __init__(
        self, options: Options, deliver: Callable[[Update], None], plan: Plan | None = None
    ) -> None:
        serial = next(_serials)
        self.id = f"{os.getpid()}-{serial}" if serial else str(os.getpid())
        self.options, self._deliver = options, deliver
        self._plan = plan
        self._progress: Progress | None = None
        self._earlier: Progress | None = None
        """How far the recording had come when the sampler last died."""
        self._open_labels = OpenLabels()
        self._last_samples: Frame | None = None
        self._closing = self._done = False
        self._lock = threading.RLock()
        self._process = self._spawn([requests.StartRecording(vars(plan))] if plan else [])
        self._reader = threading.Thread(target=self._supervise, name="sampler", daemon=True)
        self._reader.start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def record(self, plan: Plan) -> None:
        with self._lock:
            self._plan, self._progress, self._earlier = plan, None, None
            self._send(requests.StartRecording(vars(plan)))

    def confirm(self) -> None:
        """The recording has really begun, and may replace an old one."""
        with self._lock:
            self._plan = self._plan and replace(self._plan, tentative=False)
            self._send(requests.Confirm())

    def stop_recording(self) -> None:
        self._plan = None
        self._send(requests.Stop())

    def put_label(self, change: Label | LabelRemoval) -> None:
        self._send(requests.PutLabel(label_fields(change)))

    def take_stacks(self, pid: int, seconds: float | None = None, host: int = 0) -> None:
        """Of that process's job, for that long or for ever; 0 stops. They come with the samples."""
        self._send(requests.TakeStacks(pid, seconds, host))

    def tell_exit(self, ended: requests.Ended) -> None:
        self._send(ended)

    def _send(self, order: Request) -> None:
        with self._lock:
            _write(self._process, requests.encode(order))

    def ask_to_close(self) -> None:
        """The sampler finishes any recording, and ends."""
        with self._lock, suppress(OSError):
            self._closing = True
            # A forked child of ours may hold the pipe open, so closing it is not enough.
            _write(self._process, None)
            if self._process.stdin:
                self._process.stdin.close()

    def close(self, timeout: float = _CLOSE_TIMEOUT_S) -> None:
        self.ask_to_close()
        self._reader.join(timeout)
        if self._reader.is_alive():
            self._process.kill()

    def _spawn(self, orders: list[Request]) -> subprocess.Popen[bytes]:
        process = launch(for_hosts=bool(self.options.hosts))
        follows = SamplesHead.decode(self._last_samples.fields()).end if self._last_samples else 0
        start = {"id": self.id, "owner": os.getpid(), "follows": follows}
        _write(
            process,
            {**start, "options": vars(self.options), "orders": list(map(requests.encode, orders))},
        )
        return process

    def _supervise(self) -> None:
        quick_crashes = 0
        while True:
            started = time.monotonic()
            crash = self._read_to_the_end(self._process)
            debug.log(f"the sampler ended: {crash or 'as it should'}")
            quick_crashes = quick_crashes + 1 if time.monotonic() - started < _QUICK_S else 1
            with self._lock:
                if crash and not self._closing and quick_crashes <= _MAX_QUICK_CRASHES:
                    try:
                        self._process = self._spawn(self._orders_to_resume(crash))
                        continue
                    except OSError as error:
                        crash = str(error)
            self._deliver(Update(ended=True, error=crash and f"the sampler failed: {crash}"))
            return

    def _read_to_the_end(self, process: subprocess.Popen[bytes]) -> str | None:
        """Why the process died, or None if it ended as it should."""
        assert process.stdout
        scanner = Scanner()
        while not self._done and (data := process.stdout.read(1 << 16)):
            frames = [item for item in scanner.feed(data) if isinstance(item, Frame)]
            self._deliver(self._interpret(frames))
        try:
            # A thread that is stuck in the driver keeps a process that has finished from going.
            process.wait(_EXIT_TIMEOUT_S if self._done else None)
        except subprocess.TimeoutExpired:
            return None
        with self._lock, process:
            errors = process.stderr.read() if process.stderr else b""
        if self._done or not process.returncode:
            return None
        if process.returncode < 0:
            return f"signal {-process.returncode}: {signal.strsignal(-process.returncode)}"
        last_words = errors.decode(errors="replace").strip().splitlines()[-1:]
        return last_words[0] if last_words else f"exit status {process.returncode}"

    def _interpret(self, frames: list[Frame]) -> Update:
        update = Update(frames=[found for found in frames if found.kind != Kind.NOTICE])
        for found in frames:
            if found.kind == Kind.SAMPLES:
                self._last_samples = found
            elif found.kind == Kind.SYSTEM and not self.options.hosts:
                update.system = decode_system(found.fields())
            elif found.kind == Kind.LABELS:
                for change in decode_labels(found.fields()):
                    self._open_labels.put(change)
            elif found.kind == Kind.NOTICE:
                match protocol.decode_notice(found.fields()):
                    case protocol.Warned(text):
                        debug.log(f"warning: {text}")
                        update.warnings.append(text)
                    case Progress() as progress:
                        update.progress.append(self._follow(progress))
                    case protocol.LinkChanged(name, link):
                        update.links[name] = link
                    case protocol.Finished():
                        self._done = True
        return update

    def _follow(self, progress: Progress) -> Progress:
        if earlier := self._earlier:
            progress = replace(
                progress,
                start=earlier.start or progress.start,
                end=progress.end or earlier.end,
                duration=earlier.duration,
                samples=earlier.samples + progress.samples,
            )
        self._progress = progress
        if progress.stopped:
            self._plan = None
        return progress

    def _orders_to_resume(self, crash: str) -> list[Request]:
        orders: list[Request] = []
        if plan := self._plan:
            if (progress := self._progress) and not progress.replacing:
                self._earlier = progress
                left = plan.duration and max(0.001, plan.duration - progress.elapsed)
                plan = replace(
                    plan, duration=left, if_exists="append", needs_driver=False, needs_gpus=()
                )
            orders.append(requests.StartRecording(vars(plan)))
        orders += (requests.PutLabel(label_fields(label)) for label in self._open_labels.values())
        text = f"the sampler died ({crash}) and was started again"
        return [*orders, requests.AddEvent("restart", text)]


def _write(process: subprocess.Popen[bytes], message: Message | None) -> None:
    # A sampler that has died is noticed, and replaced, by the reader thread.
    with suppress(OSError, ValueError):
        if process.stdin:
            process.stdin.write(requests.as_line(message))
