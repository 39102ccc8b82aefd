"""Text for a person at a shell. Results go to stdout, and messages to stderr."""

import sys
from collections.abc import Collection, Sequence
from contextlib import suppress

from gputui.text import plain, width


def say(message: str) -> None:
    # The terminal may be gone, which must not stop a recording from being finished.
    with suppress(OSError):
        if sys.stderr:  # It is None after `2>&-`, and `print` would then write to stdout.
            print(plain(message), file=sys.stderr, flush=True)


def table(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    """Aligned lines of plain text. `right` names the columns that hold numbers."""
    # Rich takes 44 ms to import and 22 ms for 20 rows of 8 cells; this takes 0.2 ms.
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            " " * (room - width(cell)) + cell
            if place in right
            else cell + " " * (room - width(cell))
            for place, (cell, room) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]
