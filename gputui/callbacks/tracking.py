"""What the callbacks share: the label of the phase, the counts, and the GPUs' readings."""

import os
import sys
import threading
import time
import warnings
import weakref
from collections import defaultdict
from contextlib import ExitStack

from gputui.analysis.jobs import jobs_at
from gputui.api.labelling import label
from gputui.api.logging import log
from gputui.control.protocol import Options, wants_gpm
from gputui.live.feed import Feed
from gputui.live.recording import LiveRecording
from gputui.model.system import Gpu, main_gpus
from gputui.model.timeline import Span
from gputui.reports.run.figures import PEAK_MEMORY
from gputui.reports.run.period import Period

TRAIN, EVAL, CHECKPOINT = "train", "eval", "checkpoint"
PREFIX = "gpu/"
VERDICT = PREFIX + "verdict"
_MEANS = "sm_active_pct", "tensor_active_pct", "gpu_util_pct", "power_w"
_KEPT_S, _LONGEST_MEAN_S = 60.0, 7200.0
_START_S, _LAST_SAMPLE_S = 10.0, 2.0


class Tracker:
    """Until it is started it holds nothing, so that a callback can be pickled."""

    def __init__(self) -> None:
        self.is_running = self._labels = False
        self._phase: str | None = None
        self._open = ExitStack()
        self._meter: _Meter | None = None
        self._counts: dict[str, float] = defaultdict(float)
        self._counted_from, self._ranks = 0.0, 1

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Tracker, ()

    def start(self, *, labels: bool, measures: bool = False, ranks: int = 1) -> None:
        """One rank of a host labels, and one of the job measures."""
        self.stop()
        self.is_running, self._labels, self._ranks = True, labels, ranks
        try:
            self._meter = _Meter() if measures else None
        except Exception as error:
            self._give_up(error)
        self._counts, self._counted_from = defaultdict(float), time.monotonic()

    def stop(self) -> None:
        self.enter(None)
        meter, self._meter, self.is_running = self._meter, None, False
        if meter:
            meter.close()

    def enter(self, phase: str | None) -> None:
        """Phases follow each other, so that `train` holds only training."""
        if phase != self._phase and self.is_running:
            self._open.close()
            self._phase = phase
            if phase and self._labels:
                self._open.enter_context(label(phase))

    def count(self, steps: int, **amounts: float | None) -> None:
        """This rank's share of the work."""
        done = {name: it for name, it in amounts.items() if it is not None}
        log(steps=steps or None, **done)
        if self._meter:
            self._counts["steps"] += steps
            for name, amount in done.items():
                self._counts[name] += amount * self._ranks

    def readings(self, *, is_last: bool = False) -> dict[str, float | str]:
        """Since the call that last gave any. There are none until another sample has come."""
        now = time.monotonic()
        try:
            found = self._meter.read(waits=is_last) if self._meter else None
        except Exception as error:
            self._give_up(error)
            return {}
        if found is None:
            return {}
        counts, seconds = self._counts, now - self._counted_from
        self._counts, self._counted_from = defaultdict(float), now
        found |= {f"{name}_per_s": amount / seconds for name, amount in counts.items() if seconds}
        return {PREFIX + name: value for name, value in found.items()}

    def _give_up(self, error: Exception) -> None:
        """Nothing here is worth a training run."""
        self._meter = None
        text = f"gputui: the logger gets no GPU readings: {error}"
        warnings.warn(text, RuntimeWarning, stacklevel=2)


class _Meter:
    """A sampler of its own, so that it needs no recording and takes little of the GIL."""

    def __init__(self) -> None:
        feed = Feed(Options(gpm=wants_gpm()))
        # Hugging Face's Trainer tells no callback of an exception.
        self.close = weakref.finalize(self, _close, feed, os.getpid())
        self._live = live = LiveRecording(feed)
        live.receive_until(lambda: len(live.timeline), _START_S)
        live.require_readings()
        self._read_until = live.timeline.span.end
        self._energy_wh = 0.0
        self._verdicts: dict[str, None] = {}
        self._keys: set[str] = set()
        self._unread_wh: dict[str, float] = defaultdict(float)
        """By GPU, of the samples that were let go before the logger asked."""
        self._lock, meter = threading.Lock(), weakref.ref(self)
        feed.wake = lambda: it._keep_up() if (it := meter()) else None

    def read(self, *, waits: bool) -> dict[str, float | str] | None:
        with self._lock:
            return self._read(waits=waits)

    def _keep_up(self) -> None:
        """On the feed's thread. A feed holds only a minute, and a logger may ask once a day."""
        if not self._lock.acquire(blocking=False):
            return
        try:
            self._live.receive()
            timeline = self._live.timeline
            if timeline.span.end - self._read_until > _LONGEST_MEAN_S:
                span = Span(self._read_until, self._read_until + _LONGEST_MEAN_S / 2)
                for one in Period(timeline, [span], timeline.system.gpus).gpus:
                    self._unread_wh[one.gpu.key] += one.energy_wh or 0
                self._let_go(span.end)
        finally:
            self._lock.release()

    def _let_go(self, until: float) -> None:
        self._read_until = until
        self._live.trim(until - _KEPT_S)

    def _read(self, *, waits: bool) -> dict[str, float | str] | None:
        live = self._live
        live.receive()
        if waits:
            now = live.now()
            live.receive_until(lambda: live.timeline.span.end > now, _LAST_SAMPLE_S)
        live.require_readings()
        timeline = live.timeline
        span = Span(max(self._read_until, timeline.origin), timeline.span.end)
        if span.duration <= 0:
            return None
        period = Period(timeline, [span], self._gpus())
        found: dict[str, float | str | None] = {name: period.mean(name) for name in _MEANS}
        found["mem_used_mib"] = PEAK_MEMORY.of(period)
        if (energy := period.energy_wh) is not None:
            energy += sum(self._unread_wh.pop(one.gpu.key, 0) for one in period.summed)
            found["energy_wh"] = self._energy_wh = self._energy_wh + energy
        if diagnosis := period.diagnosis:
            found["verdict"] = verdict = diagnosis.verdict.value
            self._verdicts[verdict] = None
            # Most loggers take only numbers.
            found |= {f"verdict/{it}": float(it == verdict) for it in self._verdicts}
        self._let_go(span.end)
        return {name: value for name, value in found.items() if value is not None}

    def _gpus(self) -> list[Gpu]:
        """The job's on this host. Where it is seen on none, all."""
        timeline = self._live.timeline
        for job in jobs_at(timeline, timeline.span.end) or ():
            if os.getpid() in job.pids:
                self._keys.update(job.gpus)
        # In a container the driver may list other PIDs.
        cuda = sys.modules["torch"].cuda
        uuid = cuda.is_initialized() and str(cuda.get_device_properties(cuda.current_device()).uuid)
        gpus = timeline.system.gpus
        own = [it for it in gpus if it.key in self._keys or (uuid and uuid in (it.uuid or ""))]
        return own or list(main_gpus(gpus))


def _close(feed: Feed, owner: int) -> None:
    if os.getpid() == owner:  # A loader's worker must not end its parent's.
        feed.close()
