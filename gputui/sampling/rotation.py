"""Which file a recording writes now, and which old ones it removes."""

from pathlib import Path

from gputui.gpd.appending import FileBusy, FileExists
from gputui.gpd.locking import is_being_recorded
from gputui.gpd.parts import existing_parts, part_path
from gputui.gpd.writer import Writer
from gputui.sampling.messages import Plan


def first_writer(base: Path, plan: Plan) -> Writer:
    parts = list(existing_parts(base).values()) if plan.rotate else []
    for path in (base, *parts[-1:]):
        if is_being_recorded(path):
            raise FileBusy(path)
    if not plan.rotate:
        return Writer(base, plan.if_exists)
    if parts and plan.if_exists == "append":
        return Writer(parts[-1], "append")
    if parts and plan.if_exists == "refuse":
        raise FileExists(parts[0], "--force to replace its series or --append to continue it")
    for path in parts:
        path.unlink()
    return next_writer(base, plan)


def next_writer(base: Path, plan: Plan) -> Writer:
    parts = existing_parts(base)
    writer = Writer(part_path(base, max(parts, default=0) + 1), "refuse")
    if plan.keep:
        for path in [*parts.values(), writer.path][: -plan.keep]:
            path.unlink(missing_ok=True)
    return writer
