"""CSV: a row for each sample and GPU, or for each kernel, copy, barrier and allocation."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache, lru_cache

import numpy as np

from gputui.analysis.kernels.range import Device, KernelRange
from gputui.errors import GputuiError
from gputui.exporters.rows import exact_ns, labels_by_row, portions
from gputui.model.blocks import DenseBlock
from gputui.model.catalogue import FIRST_COLUMNS
from gputui.model.kernels import NO_SIZE, Operation
from gputui.model.recording import Recording
from gputui.model.system import HOST
from gputui.model.timeline import Span, Timeline
from gputui.text import label_cell, quoted, some_of, text_cell
from gputui.units import format_iso

KERNEL_COLUMNS = (
    *("start_ns", "end_ns", "elapsed_s", "duration_ns", "count", "bytes", "kind", "gpu", "stream"),
    *("pid", "grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z", "name"),
)


def encode_csv(recording: Recording, spans: Sequence[Span]) -> Iterator[bytes]:
    several = len(recording.hosts) > 1
    metrics = (quoted(text_cell(id_)) for id_ in recording.catalogue)
    yield (",".join((*FIRST_COLUMNS, *metrics)) + ",host" * several + "\n").encode()
    for name, timeline in recording.hosts.items():
        yield from _rows(timeline, spans, f",{_label((name,))}" * several)


def _rows(timeline: Timeline, spans: Sequence[Span], ending: str) -> Iterator[bytes]:
    gpus = timeline.system.gpus
    tags, keys = [gpu.tag for gpu in gpus] or [""], [gpu.key for gpu in gpus] or [""]
    for span in spans:
        labels = labels_by_row(timeline, span)
        for block in timeline.tables_within(span):
            lines = []
            for time, rows in zip(
                block.times.tolist(), _cells(block, keys, timeline.catalogue), strict=True
            ):
                date = format_iso(time) if timeline.system.dated else ""
                when = f"{date},{round(time - timeline.origin, 3)}"
                label = _label(next(labels))
                for tag, cells in zip(tags, rows, strict=True):
                    lines.append(f"{when},{tag},{label},{','.join(cells)}{ending}\n")
            yield "".join(lines).encode()


def _cells(
    block: DenseBlock, gpus: Sequence[str], metrics: Collection[str]
) -> list[list[list[str]]]:
    """By sample, GPU and metric. Each distinct number is written out only once."""
    places = {column: place for place, column in enumerate(block.layout.columns)}
    wanted = [
        [places.get((gpu, metric), places.get((HOST, metric), -1)) for metric in metrics]
        for gpu in gpus
    ]
    values = np.vstack([block.values, np.full(len(block.times), np.nan)])
    distinct, codes = np.unique(values.ravel(), return_inverse=True)
    texts = np.array(list(map(_number, distinct.tolist())), object)
    cells: list[list[list[str]]] = texts[codes.reshape(values.shape).T[:, wanted]].tolist()
    return cells


def _number(value: float) -> str:
    return "" if value != value else str(int(value) if value.is_integer() else value)


@lru_cache(maxsize=256)
def _label(names: tuple[str, ...]) -> str:
    """Only text can need quotes."""
    return quoted(label_cell(names))


def encode_kernel_csv(recording: Recording, spans: Sequence[Span]) -> Iterator[bytes]:
    if len(recording.hosts) > 1:
        known = some_of(recording.hosts)
        raise GputuiError(f"kernels are written a host at a time; choose with --host from {known}")
    if not (timeline := recording.timeline).kernels:
        raise GputuiError("this holds no kernels; trace a program with `gputui record --kernels`")
    kernels, zero = KernelRange(timeline, spans), exact_ns(timeline, timeline.origin)

    @cache
    def described(operation: Operation) -> str:
        name, gpu, work, stream, pid, grid, block = operation
        numbers = stream, pid, *(grid or [None] * 3), *(block or [None] * 3)
        device = quoted(text_cell(Device.of(timeline.system, gpu).tag))
        return ",".join((str(work), device, *map(_whole_number, numbers), quoted(text_cell(name))))

    endings = [described(it) for it in kernels.log.operations] if kernels.devices else []
    yield (",".join(KERNEL_COLUMNS) + "\n").encode()
    for rows in portions(kernels):
        columns = (it.tolist() for it in (*rows[:3], rows.all_sizes()))
        yield "".join(
            f"{start},{end},{(start - zero) / 1e9:.9f},{end - start},1,"
            f"{'' if size == NO_SIZE else size},{endings[place]}\n"
            for place, start, end, size in zip(*columns, strict=True)
        ).encode()
    for operation, launches, total, *_ in kernels.untimed:
        yield f",,,{_whole_number(total)},{launches},,{described(operation)}\n".encode()


def _whole_number(value: int | None) -> str:
    return "" if value is None else str(value)
