"""Numbers as any locale writes them."""

import re
from contextlib import suppress

from gputui.importers.hints import DecimalMark
from gputui.importers.logs.conventions import Convention
from gputui.model.kernels import Shape

_LONGEST = 48
_LARGEST = 1e30
_MAX_REMEMBERED = 100_000
_MAX_DIMENSION = 1 << 40
_GAPS = "' \u2019\u00a0\u2009\u202f"
# India groups the higher digits in twos.
_WRITTEN = {
    mark: re.compile(
        rf"[-+]?(\d+|[1-9]\d{{0,2}}([{apart}]\d{{2,3}})*[{apart}]\d{{3}})"
        rf"([{decimal}]\d+)?([eE][-+]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, decimal, apart in (("point", ".", "," + _GAPS), ("comma", ",", "." + _GAPS))
}
_TO_PYTHON = {
    "point": str.maketrans("", "", "," + _GAPS),
    "comma": str.maketrans(",", ".", "." + _GAPS),
}


class Numerals:
    """`1.234` is read as the file's other numbers show, which may take a second reading."""

    def __init__(self, given: DecimalMark | None) -> None:
        self._convention = Convention("--decimal", given)
        self._known: dict[str, float | None] = {}
        self.usual: DecimalMark | None = None
        """The decimal mark to take where the file gives no clue."""

    @property
    def doubt(self) -> str | None:
        return self._convention.doubt

    def correction(self) -> str | None:
        return self._convention.correction(self.usual)

    def number(self, text: str, line: int) -> float | None:
        with suppress(KeyError):
            return self._known[text]
        if len(text) > _LONGEST:
            return None
        readings = {
            mark: value
            for mark, pattern in _WRITTEN.items()
            if pattern.fullmatch(text)
            and abs(value := float(text.translate(_TO_PYTHON[mark]))) < _LARGEST
        }
        if self.doubt is None:
            self._convention.doubt_line = line
        if len(self._known) > _MAX_REMEMBERED:
            self._known.clear()
        found = self._known[text] = self._convention.choose(text, readings)
        return found

    def whole(self, text: str, line: int) -> int | None:
        """None also for `8.1097E+14`, which a spreadsheet has cut the last digits from."""
        if text.isdecimal() and len(text) <= _LONGEST:
            return int(text)
        value = self.number(text, line)
        if value is None or value < 0 or is_rounded(text):
            return None
        return round(value)


def is_rounded(text: str) -> bool:
    return re.fullmatch(r"\d([.,]\d{1,10})?[eE]\+?1[1-9]", text) is not None


def shape(text: str) -> Shape | None:
    """From `(256, 1, 1)`, `{256; 1; 1}` or `{ 256 1 }`."""
    sizes = re.findall(r"[0-9]+", text[: _LONGEST * 2])
    return as_shape(*map(int, sizes)) if 1 <= len(sizes) <= 3 else None


def as_shape(x: int | None, y: int | None = 1, z: int | None = 1) -> Shape | None:
    return (x, y, z) if x and y and z and max(x, y, z) < _MAX_DIMENSION else None


def in_blocks(items: Shape | None, block: Shape | None) -> Shape | None:
    """AMD and OpenCL count a grid in work-items."""
    if not items or not block:
        return None
    return as_shape(*(-(-whole // part) for whole, part in zip(items, block, strict=True)))
