"""The ways to print or write a result: as text, as JSON or as a page."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gputui.cli import options
from gputui.cli.output import say
from gputui.errors import GputuiError

if TYPE_CHECKING:
    from gputui.model.recording import Recording
    from gputui.reports.tables import TextWriter

_NARROWEST, _WIDEST = 60, 100
page_output = click.option(
    "-o", "--output", type=options.PATH, metavar="OUT.html", help="Write a self-contained page."
)


def check_output(output: Path | None, files: Sequence[Path], *, as_json: bool) -> None:
    if output is None:
        return
    if as_json:
        raise click.UsageError("give either --json or -o, not both; redirect JSON with >")
    if str(output) != "-":
        from gputui.exporters.saving import check_destination

        check_destination(output, files)
    if output.suffix.lower() not in ("", ".html", ".htm"):
        raise GputuiError("-o writes HTML; end the name in .html, or redirect text or JSON with >")
    if str(output) == "-" and sys.stdout.isatty():
        raise GputuiError("a page is megabytes of HTML; name a file with -o")


def for_others(recording: "Recording") -> "Recording":
    """As a page shows it."""
    from gputui.model.recording import Recording
    from gputui.web.privacy import for_page

    return Recording({name: for_page(it) for name, it in recording.hosts.items()}, recording.name)


def write_page(output: Path, content: bytes, *, force: bool) -> None:
    from gputui.exporters.saving import write_file

    if str(output) == "-":
        click.echo(content, nl=False)
    else:
        write_file(output, [content], overwrite=force, private=True)
        say(f"gputui: wrote {output}")


def print_json(document: Any, *, err: bool = False) -> None:
    click.echo(json.dumps(document, indent=2 if _is_terminal(err) else None), err=err)


def print_text(
    write: Callable[["TextWriter"], None], *, whole_names: bool = False, err: bool = False
) -> None:
    """With `whole_names`, tables take all of a terminal's width, and are not cut in a pipe."""
    from gputui.reports.tables import TextWriter

    room = max(_NARROWEST, _columns(err) or _WIDEST)
    for_tables = room if _is_terminal(err) else sys.maxsize
    out = TextWriter(min(_WIDEST, room), for_tables if whole_names else None)
    write(out)
    click.echo("\n".join(out.lines).strip("\n"), err=err)


def _is_terminal(err: bool) -> bool:
    stream = sys.stderr if err else sys.stdout
    return bool(stream and stream.isatty())


def _columns(err: bool) -> int:
    """Zero if they are not known. `shutil` asks only stdout, which may be a wrapped command's."""
    with suppress(ValueError, OSError):
        return int(os.environ.get("COLUMNS") or os.get_terminal_size(2 if err else 1).columns)
    return 0
