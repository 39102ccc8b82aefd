"""The latest of the history, read in a few milliseconds."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gputui.errors import GputuiError
from gputui.gpd.frames.samples import SamplesHead
from gputui.gpd.framing import Frame, Kind, Malformed, whole_frames
from gputui.history.places import Place, find_history
from gputui.model.annotations import Event

_FIRST_TRY_BYTES = 1 << 18
_LEFT_OUT = Kind.SYSTEM, Kind.END


def recent_frames(place: Place, seconds: float) -> list[Frame]:
    """To go before a live stream of this machine, which describes it. None if it cannot be read."""
    since, frames = time.time() - seconds, list[Frame]()
    with suppress(OSError, GputuiError, Malformed):
        for path in _written_since(place, since):
            tail, is_enough = _tail(path, since)
            frames[:0] = [it for it in tail if it.kind not in _LEFT_OUT]
            if is_enough:
                break
    return frames


def recent_events(seconds: float) -> list[Event] | None:
    """Of this machine, oldest first. None if it has no history that can be read."""
    from gputui.gpd.frames.descriptions import decode_event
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
            for place in reversed(range(len(frames))):
                found = frames[place]
                if found.kind == Kind.SAMPLES and SamplesHead.decode(found.fields()).start <= since:
                    layouts = [it for it in frames[:place] if it.kind == Kind.LAYOUT]
                    return layouts[-1:] + frames[place:], True
            if not start:
                return frames, False
            wanted *= 3
