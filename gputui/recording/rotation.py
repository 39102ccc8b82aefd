"""Which file a recording writes now, and which old ones it replaces or removes."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from gputui.control.protocol import Plan
from gputui.errors import GputuiError
from gputui.gpd.files import (
    FileBusy,
    FileExists,
    NotAppendable,
    existing_parts,
    is_being_recorded,
    is_blank,
    part_path,
    try_lock,
)
from gputui.gpd.writer import Writer
from gputui.native.files import open_movable, remove_unless_open


class Replacement:
    """A recording that has a hidden name until it has begun, so that a false start costs none."""

    def __init__(self, path: Path, old: list[Path]) -> None:
        self._path, self._old = path, old
        # Opened for writing, since a file that its owner has made read-only is to be kept.
        self._claim = open(old[-1], "r+b", buffering=0, opener=open_movable)  # noqa: SIM115
        try:
            if not try_lock(self._claim.fileno()):
                raise FileBusy(old[-1])
            # A fixed name, so that the next attempt clears what a kill left here.
            target = path.resolve()
            staging = target.with_name(f".gputui-{zlib.crc32(os.fsencode(target.name)):08x}.new")
            staging.unlink(missing_ok=True)
            self.writer = Writer(staging, "refuse")
        except BaseException:
            self._claim.close()
            raise

    @property
    def is_in_place(self) -> bool:
        return self.writer.path == self._path

    def complete(self) -> None:
        self._claim.close()
        self.writer.move_to(self._path)
        for path in self._old:
            if path != self._path:
                path.unlink(missing_ok=True)

    def abandon(self) -> None:
        self._claim.close()
        if not self.is_in_place:
            self.writer.path.unlink(missing_ok=True)


def first_writer(base: Path, plan: Plan) -> Writer | Replacement:
    if base.exists() and not base.is_file():  # Root could replace even a device.
        raise GputuiError(f"{base} is not a regular file; name one")
    parts = list(existing_parts(base).values())
    for path in (base, *parts[-1:]):
        if is_being_recorded(path):
            raise FileBusy(path)
    if plan.rotate and parts and base.exists():
        raise GputuiError(f"{base} hides the rotated recording of that name; rename it")
    if plan.if_exists == "replace":
        first = part_path(base, 1) if plan.rotate else base
        old = [path for path in ((base, *parts) if plan.rotate else (base,)) if path.exists()]
        return Replacement(first, old) if old else Writer(first, "replace")
    # The plain name opens the whole series, unless a file of that name hides it.
    if not plan.rotate:
        if parts and not base.exists():
            raise FileExists(parts[0], "--rotate and --append to continue its series")
        return Writer(base, plan.if_exists)
    if base.exists():
        raise FileExists(base, "--force to replace it with a rotated series")
    if parts and plan.if_exists == "refuse":
        raise FileExists(parts[0], "--append to continue its series")
    while parts and _holds_nothing(parts[-1]):
        parts.pop().unlink()
    remove_old_parts(base, plan.keep)  # First, since the disk may be full.
    if parts:
        with suppress(NotAppendable):  # A damaged part stays as it is, and the series goes on.
            return Writer(parts[-1], "append")
    return next_writer(base, plan.keep)


def next_writer(base: Path, keep: int | None) -> Writer:
    """Whoever was let in to read the last part can read the new one."""
    parts = existing_parts(base)
    last = max(parts, default=0)
    writer = Writer(part_path(base, last + 1), "refuse")
    if parts:
        writer.share_like(parts[last])
    remove_old_parts(base, keep)
    return writer


def remove_old_parts(base: Path, keep: int | None) -> None:
    for path in list(existing_parts(base).values())[:-keep] if keep else ():
        remove_unless_open(path)


def _holds_nothing(path: Path) -> bool:
    with path.open("rb") as file:
        return is_blank(file)
