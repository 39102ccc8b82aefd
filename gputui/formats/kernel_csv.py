"""CSV of kernel intervals: a row for each kernel, copy, barrier and allocation."""

from collections.abc import Iterator, Sequence
from functools import cache

from gputui.analysis.kernel_range import Device, KernelRange
from gputui.errors import GputuiError
from gputui.formats.kernel_rows import exact_ns, portions
from gputui.formats.label_cells import quoted, text_cell
from gputui.model.kernels import NO_SIZE, Operation
from gputui.model.timeline import Span, Timeline

COLUMNS = (
    *("start_ns", "end_ns", "elapsed_s", "duration_ns", "count", "bytes", "kind", "gpu", "stream"),
    *("pid", "grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z", "name"),
)


def encode_kernel_csv(timeline: Timeline, spans: Sequence[Span]) -> Iterator[bytes]:
    if not timeline.kernels:
        raise GputuiError("this holds no kernels; trace a program with `gputui record --kernels`")
    kernels, zero = KernelRange(timeline, spans), exact_ns(timeline, timeline.origin)

    @cache
    def described(operation: Operation) -> str:
        name, gpu, work, stream, pid, grid, block = operation
        numbers = stream, pid, *(grid or [None] * 3), *(block or [None] * 3)
        device = quoted(text_cell(Device.of(timeline.system, gpu).tag))
        return ",".join((str(work), device, *map(_number, numbers), quoted(text_cell(name))))

    endings = [described(it) for it in kernels.log.operations] if kernels.devices else []
    yield (",".join(COLUMNS) + "\n").encode()
    for rows in portions(kernels):
        columns = (it.tolist() for it in (*rows[:3], rows.all_sizes()))
        yield "".join(
            f"{start},{end},{(start - zero) / 1e9:.9f},{end - start},1,"
            f"{'' if size == NO_SIZE else size},{endings[place]}\n"
            for place, start, end, size in zip(*columns, strict=True)
        ).encode()
    for operation, launches, total, *_ in kernels.untimed:
        yield f",,,{_number(total)},{launches},,{described(operation)}\n".encode()


def _number(value: int | None) -> str:
    return "" if value is None else str(value)
