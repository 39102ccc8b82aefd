"""Opens GPD files, and follows one that is still being written."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from gputui import progress
from gputui.errors import naming
from gputui.gpd.decoder import Decoder
from gputui.gpd.files import is_being_recorded
from gputui.gpd.frames.fields import optional
from gputui.gpd.frames.sample_arrays import Overflow
from gputui.gpd.framing import SIGNATURE, Damage, Frame, Kind, Malformed, Scanner, frame
from gputui.gpd.hosts import FileTracks
from gputui.model.jobs import Job, JobSnapshot
from gputui.model.processes import Process, Rewrite
from gputui.model.recording import Recording
from gputui.model.timeline import Span, Timeline
from gputui.units import format_clock

_READ_BYTES = 1 << 20
_REMEMBERED_BYTES = 256
EXPORT_START = SIGNATURE + frame(Kind.EXPORT, {})
StandIns = Callable[[Sequence[Path]], Mapping[Path, Sequence[Frame]]]
"""Of those files, the ones that need not be read, each with the frames to take in its place."""


class FileRecording(Recording):
    """A recording in one file, in the parts of a rotated series, or in several machines' files."""

    reloads = True
    """Whether `catch_up` reads all again where it must. If not, it sets `is_outdated`."""
    is_outdated = False

    def __init__(
        self,
        paths: Sequence[Path],
        name: str = "",
        list_again: Callable[[], Sequence[Path]] | None = None,
        rewrite: Rewrite | None = None,
        stand_ins: StandIns | None = None,
    ) -> None:
        """The last of `paths`, once read, is the one to follow, and to add labels to."""
        super().__init__({"": Timeline()}, name)
        self._list_again, self._rewrite = list_again or (lambda: paths), rewrite
        self._find_stand_ins = stand_ins or (lambda _: {})
        self._load(list(paths))

    def catch_up(self) -> bool:
        paths, last = list(self._list_again()), self.paths[-1]
        if not paths[-1].is_file():
            was_growing, self.growing = self.growing, False
            return was_growing
        same = paths == self._listed and self.growing == is_being_recorded(last)
        same = same and self._others == self._sizes_of_others()
        if same and last in self._stand_ins:
            return False
        offset = self._offset
        with naming(last):
            if same and self._read_on(last):
                self._settle()
                return self._offset > offset
        if self.reloads:
            self._load(paths)
        self.is_outdated = not self.reloads
        return self.reloads

    def choose(self, names: Sequence[str]) -> Recording:
        """A host that is chosen reads as it does from its own file, without others' labels."""
        super().choose(names)
        self._drop_labels_of_others()
        return self

    def _drop_labels_of_others(self) -> None:
        for id_ in self._tracks.labels_of_others(self.hosts.values()) if self._chosen else ():
            self.labels.pop(id_, None)

    def _settle(self) -> None:
        self._tracks.join_all()
        self._decoder.name_unknown_gpus()
        self._decoder.settle()
        self._adopt(self._decoder.hosts)
        self._drop_labels_of_others()
        for timeline in self.all_hosts.values():
            timeline.processes.rewrite = self._rewrite
            timeline.jobs.rewrite = self._rewrite and partial(_with_commands_of, self._rewrite)

    def _sizes_of_others(self) -> list[int]:
        """Other machines may be writing files of their own."""
        return [path.stat().st_size if path.exists() else 0 for path in self._also_growing]

    def _load(self, paths: list[Path]) -> None:
        self._listed, self._stand_ins = paths, self._find_stand_ins(paths)
        opened = [path for path in paths if path not in self._stand_ins]
        exports = [path for path in opened if len(paths) > 1 and _is_export(path)]
        if not 0 < len(exports) < len(paths):
            self._read_all(paths)
            return
        self._read_all(originals := [path for path in paths if path not in exports])
        copies = [path for path in exports if self._holds(FileRecording([path]))]
        if others := [path for path in exports if path not in copies]:
            self._read_all(others + originals)
        self._shared.warnings += [
            f"{path.name} was exported from the others, so it is left out" for path in copies
        ]

    def _holds(self, export: "FileRecording") -> bool:
        """Told by the readings, since an anonymised copy has nothing else in common."""
        parts, wholes = [it for it in export.hosts.values() if len(it)], self.all_hosts.values()
        return bool(parts) and all(any(_is_part(it, whole) for whole in wholes) for it in parts)

    def _read_all(self, paths: list[Path]) -> None:
        self.paths, self._tracks = paths, FileTracks()
        self._decoder = Decoder(self._tracks, Overflow())
        self._also_growing: list[Path] = []
        self._offset, self._last_bytes = 0, b""
        early_ends, early_end = list[str](), list[str]()
        for path in progress.tracked(paths, "Reading parts"):
            if path in self._stand_ins:
                with naming(path):
                    early_end = []
                    self._read_stand_in(path)
            # `--keep` may have removed the oldest part since the parts were listed.
            elif path is paths[-1] or path.exists():
                with naming(path):
                    early_ends += (early_end := self._read_whole(path))
                    if path is not paths[-1] or not self.growing:
                        self._tracks.end_all(cut_short=bool(early_end))
                self._also_growing += [path] * (self.growing and path is not paths[-1])
        self._others = self._sizes_of_others()
        with naming(paths[0]):
            self._settle()
        self.warnings.extend(early_ends)
        if early_end and not any(it.cut_short for it in self.all_hosts.values()):
            for timeline in self.all_hosts.values():  # Nothing tells whose the lost end was.
                timeline.cut_short = True

    def _read_stand_in(self, path: Path) -> None:
        frames = self._stand_ins[path]
        self._decoder.feed(self._noting_ends(frames))
        may_grow = path is self.paths[-1] or (bool(frames) and not self._decoder.finished)
        self.growing = may_grow and is_being_recorded(path)
        self._tracks.end_all(cut_short=not self.growing)

    def _read_whole(self, path: Path) -> list[str]:
        """Returns a warning if the file ends early."""
        decoder = self._decoder
        self._scanner, self._offset, self._last_bytes = Scanner(), 0, b""
        decoder.finished, latest_before = False, decoder.latest
        # Asked first: a recorder that finished during the reading would pass for a killed one.
        self.growing = is_being_recorded(path)
        self._is_blank = True
        self._read_on(path)
        if self.growing:
            return []
        decoder.feed(self._noting_ends(self._scanner.feed(b"", last=True)))
        if decoder.finished and not self._scanner.leftover:
            return []
        subject = path.name if len(self.paths) > 1 else "it"
        if self._is_blank and len(self.paths) > 1:
            return [f"{subject} holds nothing that can be read, and is passed over"]
        if decoder.latest is None and decoder.timeline.kernels:
            return [f"{subject} was cut short, so some of its kernels may be missing"]
        if decoder.latest is None or decoder.latest == latest_before:
            return [f"{subject} ends before its first sample"]
        last = format_clock(decoder.latest, 1, date=True)
        return [f"{subject} was cut short, or its recorder was killed; it is whole up to {last}"]

    def _read_on(self, path: Path) -> bool:
        """False if it is no longer the file that was read: it was repacked, or replaced."""
        with path.open("rb") as file:
            file.seek(self._offset - len(self._last_bytes))
            if file.read(len(self._last_bytes)) != self._last_bytes:
                return False
            while data := file.read(_READ_BYTES):
                self._offset += len(data)
                self._last_bytes = (self._last_bytes + data)[-_REMEMBERED_BYTES:]
                self._decoder.feed(self._noting_ends(self._scanner.feed(data)))
        return True

    def _noting_ends(self, items: Iterable[Frame | Damage]) -> Iterator[Frame | Damage]:
        for item in items:
            self._is_blank = False
            yield item
            if isinstance(item, Frame) and item.kind == Kind.END:
                with suppress(Malformed):
                    self._tracks.end(optional(item.fields(), "host", int) or 0)


def _is_export(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(EXPORT_START)) == EXPORT_START
    return False


def _is_part(part: Timeline, whole: Timeline) -> bool:
    for row in (0, len(part) - 1):
        found = whole.rows(Span(part.times[row], part.times[row]))
        if found.start == found.stop or _values(part, row) != _values(whole, found.start):
            return False
    return part.system.host_name == whole.system.host_name or not any(
        gpu.uuid for gpu in part.system.gpus
    )


def _values(timeline: Timeline, row: int) -> list[dict[str, float]]:
    """Without sparse series, whose values at an excerpt's edge depend on what was cut off."""
    each = (
        {id_: value for id_, value in values.items() if (device, id_) not in timeline.sparse}
        for device, values in timeline.readings(row).items()
    )
    return list(filter(None, each))


@lru_cache(maxsize=256)
def _rewritten_command(rewrite: Rewrite, command: str | None) -> str | None:
    return rewrite(Process(0, command=command)).command


def _with_commands_of(rewrite: Rewrite, snapshot: JobSnapshot) -> JobSnapshot:
    new = partial(_rewritten_command, rewrite)

    def job(old: Job) -> Job:
        return replace(old, command=new(old.command))

    commands = {text for it in snapshot.activities for text in (it.process.command, it.job.command)}
    if all(new(command) == command for command in commands):
        return snapshot
    return snapshot.rewritten(rewrite, job)
