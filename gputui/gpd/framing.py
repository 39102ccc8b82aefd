"""The outer layer: a signature, then frames that each vouch for themselves."""

import struct
import zlib
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Any, BinaryIO, NamedTuple

import msgpack

from gputui.errors import GputuiError

VERSION = 1
MAGIC = b"\x89GPD\r\n\x1a\n"
SIGNATURE = MAGIC + struct.pack("<H", VERSION)
MAX_FRAME_BYTES = 4 << 20
"""Limits a payload, and anything inflated from one."""
MAX_EXPANSION = 100
"""How many times their stored size the frames may inflate to, after the first few MiB."""
MAX_ITEMS = 1 << 16
"""Limits a msgpack array or map."""

_SYNC = b"\xf7GF\x8e"
_HEAD = struct.Struct("<4sBBII")
_HEADER = struct.Struct("<4sBBIII")
HEADER_BYTES = _HEADER.size
_DEFLATED = 1
_LOOKAHEAD_BYTES = 262
"""The part of its window that zlib cannot refer back to."""
_MAX_RECHECKS = 8
"""How often over a stream may be checksummed in vain, for headers that lie inside each other."""


class Kind(IntEnum):
    SYSTEM = 1
    LAYOUT = 2
    SAMPLES = 3
    PROCESSES = 4
    LABELS = 5
    EVENT = 6
    END = 7
    LAUNCHES = 8
    KERNEL_NOTES = 9
    EXPORT = 10
    """Empty. It begins a file that was made from other data, which may lie beside it."""
    POINTS = 11
    JOBS = 12
    STACKS = 13
    ALLOCATIONS = 17
    NOTICE = 128
    """From the sampler to the program that started it. Never stored."""


class OverLimit(GputuiError):
    """Input past a documented limit."""


class Malformed(Exception):
    """A frame whose checksums hold but whose content makes no sense."""


class Frame(NamedTuple):
    kind: int
    flags: int
    payload: bytes

    def content(self) -> bytes:
        if self.flags & ~_DEFLATED:
            raise Malformed("unknown flags")
        return inflate(self.payload) if self.flags else self.payload

    def fields(self) -> dict[str, Any]:
        return unpack(self.content())

    def encoded(self) -> bytes:
        head = _HEAD.pack(_SYNC, self.kind, self.flags, len(self.payload), zlib.crc32(self.payload))
        return head + struct.pack("<I", zlib.crc32(head)) + self.payload


class Damage(NamedTuple):
    """Bytes between frames that belong to none."""

    size: int


def deflate(data: bytes, level: int = 6) -> bytes:
    """Without zlib's header and trailer, since the frame has a checksum already."""
    # Clearing tables of full size would be most of the work for one sample.
    bits = min(zlib.MAX_WBITS, (len(data) + _LOOKAHEAD_BYTES).bit_length())
    deflater = zlib.compressobj(level, wbits=-bits, memLevel=min(zlib.DEF_MEM_LEVEL, bits - 6))
    return deflater.compress(data) + deflater.flush()


def inflate(data: bytes, limit: int = MAX_FRAME_BYTES) -> bytes:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        result = inflater.decompress(data, limit + 1)
    except zlib.error as error:
        raise Malformed(str(error)) from error
    if len(result) > limit:
        raise OverLimit(f"a frame inflates past the limit of {limit / 2**20:g} MiB")
    return result


def pack(fields: Mapping[str, Any]) -> bytes:
    packed: bytes = msgpack.packb(fields, unicode_errors="replace")
    return packed


def unpack(data: bytes) -> dict[str, Any]:
    if not isinstance(fields := unpack_item(data), dict):
        raise Malformed("not a map")
    return fields


def unpack_item(data: bytes) -> Any:
    try:
        # Unpacking makes room for the lengths that lists claim, so first see that they are true.
        walker = msgpack.Unpacker(max_buffer_size=len(data) + 1)
        walker.feed(data)
        walker.skip()
        return msgpack.unpackb(
            data,
            max_array_len=MAX_ITEMS,
            max_map_len=MAX_ITEMS,
            strict_map_key=False,
            unicode_errors="replace",
        )
    except msgpack.StackError as error:
        raise OverLimit("a frame is nested past the limit of 1024 levels") from error
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
        if "exceeds max_" in str(error):
            raise OverLimit(f"a frame has a list past the limit of {MAX_ITEMS} items") from error
        raise Malformed(str(error)) from error


def unpack_around(data: bytes, key: str) -> tuple[dict[str, Any], list[tuple[Any, bytes]]]:
    """A map less its list of that name, and that list's entries: the first item, and all packed."""
    walker, name = msgpack.Unpacker(max_buffer_size=len(data) + 1), msgpack.packb(key)
    walker.feed(data)

    def next_item() -> bytes:
        start = walker.tell()
        walker.skip()
        return data[start : walker.tell()]

    def next_list() -> tuple[Any, bytes]:
        start, size = walker.tell(), walker.read_array_header()
        if not size:
            raise Malformed("an empty entry")
        first = msgpack.unpackb(next_item())
        for _ in range(size - 1):
            walker.skip()
        return first, data[start : walker.tell()]

    try:
        for _ in range(walker.read_map_header()):
            if next_item() == name:
                before, count = data[: walker.tell()], walker.read_array_header()
                if count > MAX_ITEMS:
                    break
                lists = [next_list() for _ in range(count)]
                return unpack(before + msgpack.packb([]) + data[walker.tell() :]), lists
            walker.skip()
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise Malformed(str(error)) from error
    raise Malformed(f"no usable {key}")


def frame(kind: int, fields: Mapping[str, Any], *, deflated: bool = False, host: int = 0) -> bytes:
    payload = pack({**fields, "host": host} if host else fields)
    return Frame(kind, _DEFLATED * deflated, deflate(payload) if deflated else payload).encoded()


def compact_frame(kind: int, fields: Mapping[str, Any], host: int = 0) -> bytes:
    """Deflated, unless it shrinks so far that it could take a file past the reader's limit."""
    small, whole = frame(kind, fields, deflated=True, host=host), frame(kind, fields, host=host)
    return small if 2 * len(whole) < MAX_EXPANSION * len(small) else whole


def check_signature(head: bytes) -> None:
    """Refuse a GPD stream that this version cannot read."""
    if len(head) >= len(SIGNATURE) and head.startswith(MAGIC):
        (version,) = struct.unpack_from("<H", head, len(MAGIC))
        if version > VERSION:
            raise GputuiError(
                f"it has GPD format version {version}, and this gputui reads up to "
                f"version {VERSION}; upgrade gputui"
            )


def holds_frames(head: bytes) -> bool:
    """Whether these first bytes are GPD, even with a damaged signature."""
    return head.startswith(MAGIC) or any(isinstance(item, Frame) for item in Scanner().feed(head))


class Scanner:
    """Finds the whole frames in bytes that arrive in any portions."""

    def __init__(self) -> None:
        self._buffer = b""
        self._skipped = 0
        self._allowance = MAX_FRAME_BYTES

    @property
    def leftover(self) -> int:
        """Bytes since the last whole frame: a frame still to be completed, or damage."""
        return len(self._buffer) + self._skipped

    def feed(self, data: bytes, *, last: bool = False) -> Iterator[Frame | Damage]:
        """With `last`, a frame that is cut short no longer hides whole ones after it."""
        buffer = self._buffer + data
        self._allowance += _MAX_RECHECKS * len(data)
        at = 0
        while len(buffer) - at >= len(SIGNATURE):
            if buffer.startswith(MAGIC, at):
                check_signature(buffer[at : at + len(SIGNATURE)])
                at += len(SIGNATURE)
                continue
            found, end = _frame_at(buffer, at)
            if end > len(buffer) and not last:
                break
            if found is None:
                self._allowance -= end - at - _HEADER.size if end <= len(buffer) else 0
                if self._allowance < 0:
                    raise OverLimit(f"its frames overlap past the limit of {_MAX_RECHECKS} deep")
                resume = buffer.find(_SYNC, at + 1)
                resume = len(buffer) - len(_SYNC) + 1 if resume < 0 else resume
                self._skipped += resume - at
                at = resume
                continue
            if self._skipped:
                yield Damage(self._skipped)
            self._skipped = 0
            at = end
            yield found
        self._buffer = buffer[at:]


def whole_frames(data: bytes) -> Iterator[Frame]:
    return (item for item in Scanner().feed(data, last=True) if isinstance(item, Frame))


def frames_in(file: BinaryIO) -> Iterator[Frame]:
    """The whole ones, from its start to its end."""
    file.seek(0)
    scanner, data = Scanner(), None
    while data != b"":
        data = file.read(1 << 20)
        yield from (it for it in scanner.feed(data, last=not data) if isinstance(it, Frame))


class Header(NamedTuple):
    kind: int
    size: int
    """Of the payload."""


def header_at(buffer: bytes, at: int) -> Header | None:
    """For a reader that steps over payloads."""
    sync, kind, _, size, _, head_crc = _HEADER.unpack_from(buffer, at)
    is_whole = sync == _SYNC and head_crc == zlib.crc32(buffer[at : at + _HEAD.size])
    return Header(kind, size) if is_whole and size <= MAX_FRAME_BYTES else None


def _frame_at(buffer: bytes, at: int) -> tuple[Frame | None, int]:
    """The frame that starts there, if any, and how far the buffer must reach to tell."""
    start = at + _HEADER.size
    if start > len(buffer):
        return None, start
    sync, kind, flags, size, payload_crc, head_crc = _HEADER.unpack_from(buffer, at)
    if sync != _SYNC or head_crc != zlib.crc32(buffer[at : at + _HEAD.size]):
        return None, start
    if size > MAX_FRAME_BYTES:
        raise OverLimit(
            f"a frame of {size:,} bytes is past the limit of {MAX_FRAME_BYTES >> 20} MiB"
        )
    end = start + size
    if end > len(buffer) or zlib.crc32(payload := buffer[start:end]) != payload_crc:
        return None, end
    return Frame(kind, flags, payload), end
