"""amdgpu's binary table. It alone says why the clocks are held down."""

import struct
from pathlib import Path
from typing import NamedTuple


class Table(NamedTuple):
    """A field that this version or chip lacks is None."""

    temp_c: float | None = None
    hotspot_c: float | None = None
    memory_c: float | None = None
    busy_pct: float | None = None
    power_w: float | None = None
    throttlers: float | None = None
    """The bits that mean the same on every chip."""


class _Field(NamedTuple):
    offset: int
    kind: str = "H"
    per: int = 1


def _discrete(temps: int, busy: int, power: int) -> dict[str, _Field]:
    offsets = temps, temps + 2, temps + 4, busy, power
    return dict(zip(Table._fields, map(_Field, offsets), strict=False))


def _apu(temp: int, busy: int, power: int) -> dict[str, _Field]:
    """These are the usual units. Some firmware has others."""
    return {
        "temp_c": _Field(temp, per=100),
        "busy_pct": _Field(busy, per=100),
        "power_w": _Field(power, per=1000),
    }


_INSTINCT = {
    "hotspot_c": _Field(4),
    "memory_c": _Field(6),
    "power_w": _Field(10),
    "busy_pct": _Field(12),
}
_LAYOUTS = {
    (1, 0): _discrete(16, 28, 34),
    (1, 1): _discrete(4, 16, 22),
    (1, 2): _discrete(4, 16, 22),
    (1, 3): _discrete(4, 16, 22) | {"throttlers": _Field(112, "Q")},
    (1, 4): _INSTINCT,
    (1, 5): _INSTINCT,
    (2, 0): _apu(16, 40, 44),
    (2, 1): _apu(4, 28, 40),
    **{(2, minor): _apu(4, 28, 40) | {"throttlers": _Field(120, "Q")} for minor in (2, 3, 4)},
    (3, 0): {
        "temp_c": _Field(4, per=100),
        "busy_pct": _Field(42),
        "power_w": _Field(112, "I", 1000),
    },
}


def read_table(path: Path) -> Table:
    try:
        blob = path.read_bytes()
        size, major, minor = struct.unpack_from("<HBB", blob)
    except (OSError, struct.error):
        return Table()
    blob = blob[:size]
    values = {}
    for name, (offset, kind, per) in _LAYOUTS.get((major, minor), {}).items():
        width = struct.calcsize(kind)
        raw = blob[offset : offset + width]
        if len(raw) == width and raw != b"\xff" * width:
            value = int.from_bytes(raw, "little")
            values[name] = value if per == 1 else value / per
    return Table(**values)
