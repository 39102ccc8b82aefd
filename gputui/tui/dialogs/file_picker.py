"""Finds a file by typing its path, or by walking the folders."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from rich.text import Text

from gputui.errors import GputuiError, cause
from gputui.gpd.parts import existing_parts
from gputui.tui.controls.destination import typed_path
from gputui.tui.dialogs.dialog import as_text
from gputui.tui.dialogs.filtered_list import FilteredList
from gputui.units import format_clock, format_mib

_MOST_READ, _MOST_LISTED = 20_000, 300
_NAME_CELLS = 38
_LIKELY = (".gpd", ".csv", ".log", ".txt", ".json", ".json.gz", ".ncu-rep", ".db", ".atp")


class FilePicker(FilteredList[Path]):
    def __init__(self, verb: str, folder: Path) -> None:
        super().__init__(verb, f"arrows choose  enter {verb.lower()}", "A name or a path")
        self._verb, self._folder = verb, folder.resolve()
        self._found: list[Path] = []

    def matching(self, typed: str) -> list[Text]:
        folder, start = self._split(typed)
        self.retitle(f"{self._verb} from {folder}")
        try:
            with os.scandir(folder) as listing:
                entries = [
                    entry
                    for entry in islice(listing, _MOST_READ)
                    if start.casefold() in entry.name.casefold()
                    and (not entry.name.startswith(".") or start.startswith("."))
                ]
                entries.sort(key=lambda entry: _rank(entry, start))
        except (OSError, ValueError) as error:
            self.complain(f"{folder}: {cause(error) if isinstance(error, OSError) else error}")
            entries = []
        self._found = [Path(entry) for entry in entries[:_MOST_LISTED]]
        if "..".startswith(start):
            self._found.insert(0 if start else len(self._found), folder / "..")
        return list(map(_describe, self._found))

    def choose(self, place: int | None) -> None:
        folder, start = self._split(self.input.value)
        path = folder / start if place is None else self._found[place]
        if os.path.isdir(path):  # noqa: PTH112 (it never raises)
            self._folder, self.input.value = path.resolve(), ""
            self.on_input_changed()
        elif place is None and not existing_parts(path):
            self.complain(f"There is no file {path}")
        else:
            # The name that a rotated recording was given stands for all its parts.
            self.finish(path)

    def _split(self, typed: str) -> tuple[Path, str]:
        """The folder to list, and the start of a name in it."""
        head, slash, start = typed.strip().rpartition("/")
        with suppress(GputuiError):
            if typed.lstrip().startswith("~"):
                return (typed_path(head), start) if slash else (typed_path(start), "")
        return self._folder / (head + slash), start


def _rank(entry: os.DirEntry[str], start: str) -> tuple[bool, int, str]:
    """The very name, then recordings, folders, logs and the rest."""
    name = entry.name.casefold()
    kind = 0 if name.endswith(_LIKELY[0]) else 1 if entry.is_dir() else 3 - name.endswith(_LIKELY)
    return entry.name != start, kind, name


def _describe(path: Path) -> Text:
    with suppress(OSError):
        if path.is_dir():
            return as_text(f"{path.name}/", "bold")
        name, status = as_text(path.name), path.stat()
        name.truncate(_NAME_CELLS, overflow="ellipsis", pad=True)
        when = format_clock(status.st_mtime, date=True)[:16]
        return name.append(f" {format_mib(status.st_size / 2**20):>9}  {when}", "dim")
    return as_text(path.name)
