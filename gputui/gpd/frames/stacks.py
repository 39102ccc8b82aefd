"""The frame that holds sampled stacks, and the inspections of their processes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.fields import optional_microseconds, to_milliseconds, without_empty
from gputui.gpd.framing import (
    MAX_FRAME_BYTES,
    Kind,
    Malformed,
    OverLimit,
    deflate,
    frame,
    inflate,
    pack,
    unpack,
)
from gputui.model.stacks import (
    MAX_DEPTH,
    MAX_PAGE_S,
    MAX_THREADS,
    Frame,
    Inspection,
    Resources,
    StackPage,
    StackRecord,
    StackSample,
    Thread,
)

_FULL_BYTES = 256 << 10
_ENTRY_BYTES = 12
"""What an entry of a list is taken to need, which also keeps lists within their limit."""
_FLAGS = {None: 0, False: 1, True: 2}
_TRUTHS = None, False, True, None


class _Table(dict[Any, int]):
    def place(self, entry: Any) -> int:
        return self.setdefault(entry, len(self))


class StackPacker:
    """Each text, frame, stack and thread stands once in a page, which decodes alone."""

    def __init__(self, host: int = 0) -> None:
        self._host = host
        self._begin()

    def _begin(self) -> None:
        self._texts, self._frames, self._stacks = _Table(), _Table(), _Table()
        self._processes, self._threads = _Table(), _Table()
        self._frame_rows: list[list[int | None]] = []
        self._stack_rows: list[list[int]] = []
        self._samples: list[list[int]] = []
        self._inspections: list[dict[str, Any]] = []
        self._start, self._end, self._size = math.inf, -math.inf, 0

    def add(self, record: StackRecord) -> bytes:
        length = max(self._end, record.time) - min(self._start, record.time)
        page = self.flush() if length >= MAX_PAGE_S or self._size > _FULL_BYTES else b""
        self._start, self._end = min(self._start, record.time), max(self._end, record.time)
        started = optional_microseconds(record.started)
        at, process = to_milliseconds(record.time), self._processes.place((record.pid, started))
        if isinstance(record, StackSample):
            threads = [number for thread in record.threads for number in self._thread(thread)]
            self._samples.append([at, process, to_milliseconds(record.interval), *threads])
            self._size += _ENTRY_BYTES * (1 + len(record.threads))
        else:
            self._inspections.append({"at": at, "process": process, **_inspection_fields(record)})
            self._size += len(pack(self._inspections[-1]))
        return page

    def flush(self) -> bytes:
        if not self._size:
            return b""
        last = start = to_milliseconds(self._start)
        for row in self._samples:
            row[0], last = row[0] - last, row[0]
        for fields in self._inspections:
            fields["at"] -= start
        body = {
            "texts": [*self._texts],
            "frames": self._frame_rows,
            "stacks": self._stack_rows,
            "processes": [*self._processes],
            "threads": [*self._threads],
            "samples": self._samples,
            "inspections": self._inspections,
        }
        fields = {"start": 1000 * start, "span": to_milliseconds(self._end) - start}
        self._begin()
        return frame(Kind.STACKS, {**fields, "body": deflate(pack(body))}, host=self._host)

    def _thread(self, thread: Thread) -> tuple[int, int, int]:
        if (stack := self._stacks.place(thread.frames)) == len(self._stack_rows):
            self._stack_rows.append(list(map(self._frame, thread.frames)))
            self._size += 3 * len(thread.frames)
        truths = thread.on_cpu, thread.has_gil, thread.in_disk_wait
        flags = sum(_FLAGS[truth] << 2 * place for place, truth in enumerate(truths))
        described = thread.id, self._text(thread.name), thread.is_main
        return self._threads.place(described), stack, flags

    def _frame(self, it: Frame) -> int:
        if (place := self._frames.place(it)) == len(self._frame_rows):
            file, function, source = map(self._text, (it.file, it.function, it.source))
            self._frame_rows.append([file, it.line, function, it.own, source])
            self._size += _ENTRY_BYTES
        return place

    def _text(self, text: str | None) -> int | None:
        if text is None:
            return None
        self._size += (_ENTRY_BYTES + len(text)) * (text not in self._texts)
        return self._texts.place(text)


def _inspection_fields(it: Inspection) -> dict[str, Any]:
    names = "parent", "job", "rank", "on_gpu", "cores_allowed", "problem", "explanation"
    return without_empty(
        {
            **{name: getattr(it, name) for name in names},
            "role": it.role or None,
            "variables": dict(it.variables),
            "resources": [
                None if value is None else to_milliseconds(value) for value in it.resources
            ],
        }
    )


def decode_stack_page(
    fields: dict[str, Any], on_damage: Callable[[], None], limit: int = MAX_FRAME_BYTES
) -> StackPage:
    start = get.microseconds(fields, "start")
    span = get.bounded(fields, "span", 0, to_milliseconds(MAX_PAGE_S))
    body = get.required(fields, "body", bytes)

    def moment(after_ms: Any) -> float:
        if type(after_ms) is not int or not 0 <= after_ms <= span:
            raise Malformed("a time outside its frame")
        return (start + 1000 * after_ms) / 1e6

    def load() -> Sequence[StackRecord]:
        try:
            return _records(unpack(inflate(body, limit)), moment)
        except (Malformed, OverLimit, LookupError, TypeError, ValueError):
            on_damage()
            return ()

    return StackPage(moment(0), moment(span), load)


def _checked(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise Malformed("a value of the wrong type")
    return value


def _from_thousandths(number: Any) -> float:
    return get.bounded({"number": number}, "number", 0, 2**62) / 1000


def _records(body: dict[str, Any], moment: Callable[[Any], float]) -> list[StackRecord]:
    """A bad entry raises whatever using it does."""

    def table(name: str, read: Callable[[Any], Any]) -> dict[Any, Any]:
        return dict(enumerate(map(read, get.optional(body, name, list) or ())))

    texts = table("texts", lambda text: _checked(text, str))

    def text(place: Any) -> Any:
        return None if place is None else texts[place]

    def read_frame(row: Any) -> Frame:
        file, line, function, own, source, *_ = row
        return Frame(texts[file], _checked(line, int), texts[function], bool(own), text(source))

    def read_process(row: Any) -> tuple[int, float | None]:
        started = None if row[1] is None else get.moment({"started": row[1]}, "started")
        return _checked(row[0], int), started

    frames, processes = table("frames", read_frame), table("processes", read_process)
    stacks = table("stacks", lambda row: tuple(frames[place] for place in row[:MAX_DEPTH]))
    threads = table("threads", lambda row: (_checked(row[0], int), text(row[1]), bool(row[2])))
    known: dict[tuple[int, int, int], Thread] = {}

    def thread(key: tuple[int, int, int]) -> Thread:
        (id_, name, is_main), flags = threads[key[0]], key[2]
        truths = (_TRUTHS[flags >> shift & 3] for shift in (0, 2, 4))
        return known.setdefault(key, Thread(id_, name, stacks[key[1]], is_main, *truths))

    records: list[StackRecord] = list(
        table("inspections", lambda it: _inspection(it, moment, processes)).values()
    )
    at = 0
    for step, process, interval, *rest in get.optional(body, "samples", list) or ():
        keys = zip(*[iter(rest[: 3 * MAX_THREADS])] * 3, strict=True)
        found = tuple(known.get(key) or thread(key) for key in keys)
        pid, started = processes[process]
        seconds = max(0.001, _from_thousandths(interval))
        records.append(StackSample(moment(at := at + step), pid, started, found, seconds))
    return sorted(records, key=lambda record: record.time)


def _inspection(
    fields: Any, moment: Callable[[Any], float], processes: dict[int, tuple[int, float | None]]
) -> Inspection:
    stored = (get.optional(fields, "resources", list) or [])[: len(Resources._fields)]
    return Inspection(
        moment(fields["at"]),
        *processes[fields["process"]],
        parent=get.optional(fields, "parent", int),
        job=get.optional(fields, "job", str),
        role=get.optional(fields, "role", str) or "",
        rank=get.optional(fields, "rank", int),
        on_gpu=get.flag(fields, "on_gpu"),
        cores_allowed=get.numbers({"all": fields}, "all").get("cores_allowed"),
        variables=get.texts(fields, "variables"),
        resources=Resources(*(None if it is None else _from_thousandths(it) for it in stored)),
        problem=get.optional(fields, "problem", str),
        explanation=get.optional(fields, "explanation", str),
    )
