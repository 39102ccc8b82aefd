"""Keeps labelled data that the user had no chance to save, and finds it again."""

import os
import time
from pathlib import Path

from gputui.folders import rescue_folder
from gputui.tui.documents.document import Document

_OFFERED = ".offered"


def rescue(document: Document) -> Path | None:
    # The first frame does not wait for the exporters.
    from gputui.formats.saving import write_file
    from gputui.formats.several_hosts import encode_hosts

    if not (labels := document.unsaved_labels()) or not document.has_samples:
        return None
    rescue_folder().mkdir(0o700, parents=True, exist_ok=True)
    when = time.strftime("%Y%m%d-%H%M%S")
    path = rescue_folder() / f"{Path(document.name).stem[:40]}-{when}-{os.getpid()}.gpd"
    span = document.span._replace(end=max(document.span.end, *(label.start for label in labels)))
    write_file(path, encode_hosts("gpd", document.hosts, [span]), overwrite=False)
    return path


def to_offer() -> list[Path]:
    """Rescued files that the user has not been told of, newest first."""
    found = (p for p in rescue_folder().glob("*.gpd") if not p.with_suffix(_OFFERED).exists())
    return sorted(found, key=lambda path: -path.stat().st_mtime)


def note_offered(path: Path) -> None:
    path.with_suffix(_OFFERED).touch()
