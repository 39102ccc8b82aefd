"""The records of several hosts as one stream of frames."""

from gputui.gpd.encoder import DESCRIBE_EVERY, Encoder, Record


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
