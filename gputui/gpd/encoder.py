"""Turns the records of one host or several into frames."""

from collections.abc import Sequence

from gputui.gpd.frames.samples import DESCRIBE_EVERY, SamplePacker
from gputui.gpd.framing import Kind, frame
from gputui.gpd.records import KINDS, Record, kind_of
from gputui.model.samples import Layout


class Encoder:
    """Of one host. Flush often to lose little, seldom to take little room."""

    def __init__(self, describe_every: int = DESCRIBE_EVERY, host: int = 0) -> None:
        """The system and layout are repeated after that many samples, in case of damage."""
        self._host = host
        self._frames: list[bytes] = []
        self._packers = {kind.frame: kind.packer(host) for kind in KINDS}
        self._packers[Kind.SAMPLES] = self._samples = SamplePacker(host)
        self._samples.describe_every = describe_every

    @property
    def block_rows(self) -> int:
        return self._samples.block_rows

    def add(self, record: Record) -> None:
        kind = kind_of(record).frame
        if frames := self._packers[kind].add(record):
            self._frames.append(frames)
        if kind is Kind.SYSTEM:
            self._samples.system_frame = frames

    def add_block(
        self, layout: Layout, times: Sequence[float], interval: float, steps: bytes
    ) -> None:
        self._frames.append(self._samples.add_block(layout, times, interval, steps))

    def take(self) -> bytes:
        """The frames that are complete."""
        frames, self._frames = self._frames, []
        return b"".join(frames)

    def flush(self) -> bytes:
        """Everything so far."""
        self._frames += [packer.flush() for packer in self._packers.values()]
        return self.take()

    def finish(self) -> bytes:
        return self.flush() + self._samples.layout_frame + frame(Kind.END, {}, host=self._host)


class Interleaver:
    """Works like an `Encoder`, and keeps one for each host."""

    def __init__(self, describe_every: int = DESCRIBE_EVERY) -> None:
        self._describe_every = describe_every
        self._encoders = {0: Encoder(describe_every)}
        self._unflushed: dict[int, Encoder] = {}
        self._frames = bytearray()

    def add(self, record: Record, host: int = 0) -> None:
        if host not in self._encoders:
            self._encoders[host] = Encoder(self._describe_every, host)
        encoder = self._unflushed[host] = self._encoders[host]
        encoder.add(record)
        self._frames += encoder.take()

    def take(self) -> bytes:
        frames, self._frames = self._frames, bytearray()
        return bytes(frames)

    def flush(self) -> bytes:
        encoders, self._unflushed = self._unflushed.values(), {}
        return self.take() + b"".join(encoder.flush() for encoder in encoders)

    def finish(self) -> bytes:
        return self.flush() + b"".join(encoder.finish() for encoder in self._encoders.values())
