"""`gputui [FILE]`"""

import gc
import locale
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from gputui.cli import options
from gputui.cli.output import say
from gputui.errors import GputuiError
from gputui.sampling.messages import Options
from gputui.tui.documents.feed import Feed

_PLAIN_TERMINALS = ("linux", "vt", "ansi", "cons")


def monitor(
    files: Sequence[Path],
    demo: bool,
    interval: float | None,
    gpus: Sequence[int] | None,
    gpm: bool | None,
    history: float | None,
    theme: str | None,
    overlay: Path | None,
    ascii_only: bool | None,
    read_only: bool,
) -> None:
    if files and demo:
        raise click.UsageError("give either FILE or --demo, not both")
    if not _has_terminal():
        _print_instead(files, demo, gpus, gpm)
        return
    sampling = Options(interval or 1.0, gpus, gpm is not False, role="monitor")
    # The sampler opens the driver while numpy and Textual load.
    feed = None if files or demo else Feed(sampling)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()  # Until they have: imports make many objects and no garbage.
    try:
        from gputui.formats.loading import load
        from gputui.tui.documents.file import Demo, File
        from gputui.tui.launch import Choices, run_screen

        hints = options.import_hints()
        other = File(load(overlay, hints=hints)) if overlay else None
        plain = _lacks_unicode() if ascii_only is None else ascii_only
        source = feed or (Demo() if demo else File(load(*files, hints=hints), read_only=read_only))
        choices = Choices(sampling, hints, history, theme, other, plain, read_only)
        sys.exit(run_screen(source, choices, say))
    finally:
        if feed:
            feed.close()


def _has_terminal() -> bool:
    return all(map(os.isatty, (0, 1, 2))) and os.environ.get("TERM") != "dumb"


def _print_instead(
    files: Sequence[Path], demo: bool, gpus: Sequence[int] | None, gpm: bool | None
) -> None:
    from gputui.cli.status import print_status
    from gputui.cli.timelines import look_at_machine, read_files
    from gputui.tui.documents.file import DEMO_PATH

    timeline = read_files(files or [DEMO_PATH]) if files or demo else look_at_machine(gpus, gpm)
    if not len(timeline):
        raise GputuiError("the recording holds no samples")
    print_status(timeline)
    what = "the demo's last sample" if demo else "the last sample" if files else "one sample"
    say(f"gputui: with no terminal, this is {what}; for the screen, use `ssh -t` or `srun --pty`")


def _lacks_unicode() -> bool:
    """Python's own encoding says UTF-8 for the C locale, so the variables are asked."""
    if os.environ.get("TERM", "").startswith(_PLAIN_TERMINALS):
        return True
    # Python sets LC_CTYPE to this for itself and its children, where the locale is C or missing.
    own = None if os.environ.get("LC_CTYPE") == "C.UTF-8" else os.environ.get("LC_CTYPE")
    if not (name := os.environ.get("LC_ALL") or own or os.environ.get("LANG")):
        return False  # As in most containers, whose terminal is a modern one all the same.
    try:
        locale.setlocale(locale.LC_CTYPE, name)
    except locale.Error:
        return True
    return locale.nl_langinfo(locale.CODESET) != "UTF-8"
