"""How far a long piece of work has come. Whoever has a terminal shows it."""

from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
_steps: dict[object, str] = {}


def tracked(items: Collection[T], what: str) -> Iterator[T]:
    """`what` is as in `Reading parts`."""
    key = object()
    try:
        for done, item in enumerate(items):
            if len(items) > 1:
                _steps[key] = f"{what}: {done:,} of {len(items):,}"
            yield item
    finally:
        _steps.pop(key, None)


def written(chunks: Iterable[bytes]) -> Iterator[bytes]:
    key, size = object(), 0
    try:
        for chunk in chunks:
            _steps[key] = f"Writing: {(size := size + len(chunk)) / 2**20:,.1f} MiB"
            yield chunk
    finally:
        _steps.pop(key, None)


def status() -> str | None:
    """Of the outermost piece of work. Any thread may ask."""
    return next(iter(list(_steps.values())), None)
