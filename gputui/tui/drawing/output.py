"""The few bytes that turn one frame into the next."""

from collections.abc import Sequence
from itertools import compress, count
from operator import ne

from gputui.tui.drawing.canvas import BACKGROUND, Canvas
from gputui.tui.drawing.palette import Palette, Pen


def difference(old: Canvas, new: Canvas, palette: Palette) -> str:
    """Textual would send whole rows again, which is several times as much over SSH."""
    parts: list[str] = []
    pen: Pen | None = None
    rows = zip(new.chars, new.inks, new.papers, old.chars, old.inks, old.papers, strict=True)
    for y, row in enumerate(rows):
        if row[:3] == row[3:]:
            continue
        chars, inks, papers = row[:3]
        old_chars, old_inks, old_papers = row[3:]
        changed = _unlike(chars, old_chars)
        if inks != old_inks or papers is not old_papers:
            changed = sorted({*changed, *_unlike(inks, old_inks), *_unlike(papers, old_papers)})
        at = None
        for x in changed:
            char = chars[x]
            if not char or (char == " " == old_chars[x] and papers[x] == old_papers[x]):
                continue
            if x != at:
                parts.append(f"\x1b[{y + 1};{x + 1}H" if at is None else f"\x1b[{x + 1}G")
            wanted = inks[x], papers[x]
            if wanted != pen and not (char == " " and pen and pen[1] == papers[x] == BACKGROUND):
                parts.append(palette.change(pen, wanted))
                pen = wanted
            parts.append(char)
            at = x + 1
    return "".join(parts) + "\x1b[0m" if parts else ""


def _unlike(new: Sequence[str], old: Sequence[str]) -> list[int]:
    return [] if new is old or new == old else list(compress(count(), map(ne, new, old)))
