"""Which file a recording writes now, and which old ones it removes."""

from pathlib import Path

from gputui.gpd.appending import FileBusy, FileExists
from gputui.gpd.locking import is_being_recorded
from gputui.gpd.parts import existing_parts, part_path
from gputui.gpd.writer import Writer
from gputui.native.files import remove_unless_open
from gputui.sampling.messages import Plan


def first_writer(base: Path, plan: Plan) -> Writer:
    parts = list(existing_parts(base).values())
    for path in (base, *parts[-1:]):
        if is_being_recorded(path):
            raise FileBusy(path)
    # The plain name opens the whole series, unless a file of that name hides it.
    if not plan.rotate:
        if parts and not base.exists() and plan.if_exists != "replace":
            raise FileExists(parts[0], "--rotate and --append to continue its series")
        return Writer(base, plan.if_exists)
    if base.exists() and plan.if_exists != "replace":
        raise FileExists(base, "--force to replace it with a rotated series")
    if parts and plan.if_exists == "append":
        return Writer(parts[-1], "append")
    if parts and plan.if_exists == "refuse":
        raise FileExists(parts[0], "--force to replace its series or --append to continue it")
    for path in (base, *parts):
        path.unlink(missing_ok=True)
    return next_writer(base)


def next_writer(base: Path) -> Writer:
    return Writer(part_path(base, max(existing_parts(base), default=0) + 1), "refuse")


def remove_old_parts(base: Path, keep: int) -> None:
    for path in list(existing_parts(base).values())[:-keep]:
        remove_unless_open(path)
