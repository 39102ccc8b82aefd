"""The latest of the history, read in a few milliseconds."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gputui.errors import GputuiError
from gputui.gpd.frames.descriptions import decode_event, decode_labels
from gputui.gpd.frames.samples import SamplesHead
from gputui.gpd.framing import Frame, Kind, Malformed, whole_frames
from gputui.history.places import Place, find_history
from gputui.model.annotations import Event, Label
from gputui.model.labels import ended

_FIRST_TRY_BYTES = 1 << 19
_MOST_FRAMES = 300
"""Of samples. A part that is being written has one for each, and the first frame waits for them."""
_LEFT_OUT = Kind.SYSTEM, Kind.END


class Recent(NamedTuple):
    frames: Sequence[Frame] = ()
    """To go before a live stream of this machine, which describes it."""
    labels: Sequence[Label] = ()
    """One that still runs ends now, since that stream will not tell of its end."""


def read_recent(place: Place, seconds: float) -> Recent:
    """Empty where it cannot be read."""
    now, frames = time.time(), list[Frame]()
    since = now - seconds
    with suppress(OSError, GputuiError, Malformed):
        for path in _written_since(place, since):
            tail, is_enough = _tail(path, since)
            frames[:0] = [it for it in tail if it.kind not in _LEFT_OUT]
            if is_enough:
                break
        said = (decode_labels(it.fields()) for it in frames if it.kind == Kind.LABELS)
        last = {change.id: change for changes in said for change in changes}.values()
        labels = [ended(it, now) if it.end is None else it for it in last if isinstance(it, Label)]
        return Recent([it for it in frames if it.kind != Kind.LABELS], labels)
    return Recent()


def recent_events(seconds: float) -> list[Event] | None:
    """Of this machine, oldest first. None if it has no history that can be read."""
    from gputui.gpd.skimming import skim

    if not (place := find_history()):
        return None
    since, events = time.time() - seconds, list[Event]()
    for path in _written_since(place, since):
        with suppress(OSError, GputuiError, Malformed):
            events += [
                decode_event(it.fields()) for it in skim(path).notes if it.kind == Kind.EVENT
            ]
    return sorted((it for it in events if it.time >= since), key=lambda it: it.time)


def _written_since(place: Place, since: float) -> Iterator[Path]:
    """Newest first."""
    for path in reversed(place.parts()):
        with suppress(OSError):
            if path.stat().st_mtime < since:
                return
            yield path


def _tail(path: Path, since: float) -> tuple[list[Frame], bool]:
    """Its frames from that moment on, and whether it reaches so far back."""
    with path.open("rb") as file:
        size, wanted = file.seek(0, 2), _FIRST_TRY_BYTES
        while True:
            start = file.seek(max(0, size - wanted))
            frames = list(whole_frames(file.read()))
            samples = [place for place, it in enumerate(frames) if it.kind == Kind.SAMPLES]
            for taken, place in enumerate(reversed(samples)):
                if (
                    taken == _MOST_FRAMES
                    or SamplesHead.decode(frames[place].fields()).start <= since
                ):
                    layouts = [it for it in frames[:place] if it.kind == Kind.LAYOUT]
                    return layouts[-1:] + frames[place:], True
            if not start:
                return frames, False
            wanted *= 3
