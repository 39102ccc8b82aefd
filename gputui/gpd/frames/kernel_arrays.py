"""Reads the frames that hold kernels. Their columns are inflated on first use."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import msgpack
import numpy as np

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.descriptions import MAX_DEVICES
from gputui.gpd.frames.kernels import MAX_FRAME_LAUNCHES
from gputui.gpd.framing import Malformed, OverLimit, inflate
from gputui.model.kernels import (
    LATEST_NS,
    MAX_NAME_LENGTH,
    Counters,
    Dropped,
    KernelNote,
    Operation,
    Shape,
    Total,
    Work,
)
from gputui.model.kernels.log import NO_ROWS, Batch, Integers, Rows

T = TypeVar("T")
_WORK = {int(work): work for work in Work}


class KernelFrames:
    """Every frame repeats its operations, so one copy of each is kept for all."""

    def __init__(self, on_damage: Callable[[], None]) -> None:
        self._on_damage = on_damage
        self._texts: dict[str, str] = {}
        self._devices: set[str] = set()
        self._known: dict[tuple[str, str, bytes], Operation | None] = {}

    def batch(self, fields: dict[str, Any], body: dict[str, Any]) -> Batch:
        start = get.bounded(fields, "start", 0, LATEST_NS - 1)
        end = get.bounded(fields, "end", start, LATEST_NS - 1)
        count = get.bounded(fields, "rows", 1, MAX_FRAME_LAUNCHES)
        which, steps, durations = (
            get.required(fields, name, bytes) for name in ("which", "steps", "durations")
        )
        sizes = get.optional(fields, "sizes", bytes)
        listed = self._operations(body, self._texts_of(body))
        operations = [operation for operation in listed if operation]
        is_known = np.array([operation is not None for operation in listed], bool)

        def decoded() -> Rows:
            index, lasted = _column(which, count), _column(durations, count)
            starts = start + _column(steps, count).cumsum()
            stored_sizes = None if sizes is None else _column(sizes, count)
            _check_range(index, 0, len(is_known) - 1)
            _check_range(starts, start, end)
            _check_range(lasted, 0, end - start)
            _check_range(ends := starts + lasted, start, end)
            if stored_sizes is not None:
                _check_range(stored_sizes, 0, LATEST_NS)
                stored_sizes -= 1
            rows = Rows((is_known.cumsum(dtype=np.int32) - 1)[index], starts, ends, stored_sizes)
            return rows if is_known.all() else rows.taken(np.flatnonzero(is_known[index]))

        def load() -> Rows:
            try:
                return decoded()
            except Malformed:
                self._on_damage()
                return NO_ROWS

        return Batch(start, end, count, operations, load)

    def notes(self, body: dict[str, Any]) -> list[KernelNote]:
        texts = self._texts_of(body)
        operations = self._operations(body, texts)
        notes: list[KernelNote] = [
            Dropped(_amount(time), _amount(events)) for time, events in _entries(body, "dropped", 2)
        ]
        for place, launches, *times in _entries(body, "totals", 5):
            if operation := _item(operations, place):
                notes.append(Total(operation, _amount(launches), *map(_amount_if_any, times)))
        for place, duration, values in _entries(body, "counters", 3):
            if operation := _item(operations, place):
                notes.append(Counters(operation, _amount_if_any(duration), *_values(values, texts)))
        return notes

    def _texts_of(self, body: dict[str, Any]) -> list[str]:
        texts = get.required(body, "texts", list)
        if not all(type(text) is str and len(text) <= MAX_NAME_LENGTH for text in texts):
            raise Malformed("a name is not text, or too long")
        return [self._texts.setdefault(text, text) for text in texts]

    def _operations(self, body: dict[str, Any], texts: list[str]) -> list[Operation | None]:
        """None for a kind of work that a later version has added."""
        found, pack = [], msgpack.Packer().pack
        for name, gpu, *rest in _entries(body, "operations", 7):
            key = _item(texts, name), _item(texts, gpu), pack(rest)
            if key not in self._known:
                self._known[key] = _operation(*key[:2], rest)
            found.append(self._known[key])
        self._devices.update(operation.gpu for operation in found if operation)
        if len(self._devices) > MAX_DEVICES:
            raise OverLimit(f"its kernels ran on more than the limit of {MAX_DEVICES} devices")
        return found


def _operation(name: str, gpu: str, rest: list[Any]) -> Operation | None:
    code, *ids, grid, block = rest
    if (work := _WORK.get(_whole(code))) is None:
        return None
    stream, pid = (None if it is None else _whole(it) for it in ids)
    return Operation(name, gpu, work, stream, pid, _shape(grid), _shape(block))


def _entries(fields: Any, name: str, length: int) -> Iterator[list[Any]]:
    for entry in get.optional(fields, name, list) or ():
        if type(entry) is not list:
            raise Malformed(f"an entry of {name} is not a list")
        yield entry[:length] + [None] * (length - len(entry))


def _values(entries: Any, texts: list[str]) -> tuple[dict[str, float | str], dict[str, str]]:
    values: dict[str, float | str] = {}
    units = {}
    for name, unit, value in _entries({"values": entries}, "values", 3):
        if type(value) is str or (type(value) in (int, float) and math.isfinite(value)):
            values[_item(texts, name)] = value
            if _item(texts, unit):
                units[texts[name]] = texts[unit]
    return values, units


def _whole(value: Any) -> int:
    if type(value) is not int:
        raise Malformed("not an integer")
    return value


def _amount(value: Any) -> int:
    if not 0 <= (amount := _whole(value)) < LATEST_NS:
        raise Malformed("out of range")
    return amount


def _amount_if_any(value: Any) -> int | None:
    return None if value is None else _amount(value)


def _item(items: Sequence[T], place: Any) -> T:
    if not 0 <= (index := _whole(place)) < len(items):
        raise Malformed("an index is out of range")
    return items[index]


def _shape(value: Any) -> Shape | None:
    if value is None:
        return None
    if type(value) is not list or len(value) < 3:
        raise Malformed("not a shape")
    return _whole(value[0]), _whole(value[1]), _whole(value[2])


def _check_range(values: Integers, low: int, high: int) -> None:
    if values.min() < low or values.max() > high:
        raise Malformed("a column is out of range")


def _column(chunk: bytes, rows: int) -> Integers:
    try:
        raw = inflate(chunk, 8 * rows)
    except OverLimit as error:
        raise Malformed("a column is too large") from error
    if len(raw) % rows:
        raise Malformed("a column has the wrong size")
    words = np.zeros((rows, 8), np.uint8)
    for place, plane in enumerate(np.frombuffer(raw, np.uint8).reshape(-1, rows)):
        words[:, place] = plane
    return words.view("<i8").reshape(rows).astype(np.int64, copy=False)
