"""The names of a rotated recording's files: run.gpd becomes run.part0001.gpd, and so on.

Old parts are deleted by name, so a bare number will not do: run.2025.gpd is somebody's own file.
"""

import glob
import re
from pathlib import Path


def part_path(base: Path, number: int) -> Path:
    return base.with_name(f"{base.stem}.part{number:04}{base.suffix}")


def existing_parts(base: Path) -> dict[int, Path]:
    """Oldest first."""
    name = re.compile(rf"{re.escape(base.stem)}\.part([0-9]{{4,}}){re.escape(base.suffix)}")
    found = (
        (int(match[1]), path)
        for path in base.parent.glob(f"{glob.escape(base.stem)}.*")
        if (match := name.fullmatch(path.name))
    )
    return dict(sorted(found))


def series_of(part: Path) -> Path | None:
    """The name that a part's recording was given. None if it is not named as a part."""
    match = re.fullmatch(r"(.+)\.part[0-9]{4,}(\.[^.]*)?", part.name)
    return part.with_name(match[1] + (match[2] or "")) if match else None
