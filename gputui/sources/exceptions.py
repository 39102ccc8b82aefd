"""The exception that ended a wrapped Python job, from what `startup/exceptions.py` left."""

import ast
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gputui.model.exits import GPU_MEMORY, RAM, Exit, Uncaught
from gputui.model.stacks import installed_path
from gputui.native.scratch import Scratch
from gputui.sources.secrets import masked_text, without_random_words
from gputui.text import plain, shortened, storable

VARIABLE = "GPUTUI_EXCEPTIONS"
_READ_BYTES = 1 << 20
_LONGEST_MESSAGE, _LONGEST_TEXT = 400, 200
_RECENT_S = 60.0
"""A launcher may take this long to end the other ranks. What failed earlier was put up with."""
_OF_A_CHILD = "ChildFailedError", "CalledProcessError", "ProcessExitedException"
_ROOT_CAUSE = re.compile(r"(?s)Root Cause.*?rank +: (\d{1,6}).*?exitcode +: (-?\d{1,3})")
_KILLED_OUTRIGHT = re.compile(r"SIGKILL|is killed by signal: Killed|exited unexpectedly")
_TRACEBACK = "Traceback (most recent call last):"
_FRAME = re.compile(r'(?m)^  File "(.+)", line (\d{1,9}), in (.+)\n(?:    (\S.*)\n)?')
_RAISED = re.compile(r"(?ms)^([A-Za-z_][\w.]*)(?:: (.*)|$)")
_NO_GPU_MEMORY = re.compile(
    r"(?:CUDA|HIP|XPU|MPS backend)(?: error:)? out of memory|CUDA_ERROR_OUT_OF_MEMORY"
    r"|cudaErrorMemoryAllocation|(?:CUBLAS|CUDNN)_STATUS_ALLOC_FAILED|cupy\S*OutOfMemoryError"
    r"|RESOURCE_EXHAUSTED: Out of memory|OOM when allocating tensor.*GPU",
    re.IGNORECASE,
)
_NO_RAM = re.compile(r"^(?:\S*Array)?MemoryError:|DefaultCPUAllocator: can't allocate memory")

_Frame = tuple[str, int, str, str]


class _Word(NamedTuple):
    pid: int
    time: float
    rank: str
    type: str
    message: str
    frames: Sequence[_Frame]


class ExceptionLog:
    """A private file, in which each Python process of the command may write as it dies."""

    def __init__(self) -> None:
        self._path: str | None = None
        self._scratch: Scratch | None = None
        with suppress(OSError):  # The job matters more than word of its exception.
            self._scratch = Scratch()
            (path := self._scratch.path / "exceptions").touch(0o600)
            self._path = str(path)

    @property
    def variables(self) -> dict[str, str]:
        paths = self._path, os.environ.get(VARIABLE)
        return {VARIABLE: os.pathsep.join(filter(None, paths))}

    def close(self) -> None:
        if self._scratch:
            self._scratch.close()

    def fatal(self, pid: int, code: int) -> Uncaught | None:
        """Of the command with that PID, which has just ended with that code."""
        words = list(self._words()) if code else []
        recent = [it for it in words if it.pid == pid or time.time() - it.time <= _RECENT_S]
        telling = [it for it in recent if not it.type.endswith(_OF_A_CHILD)]
        own = [it for it in telling if it.pid == pid]
        # One rank's failure makes the others fail. A signal is not explained by a helper's.
        ranks = [it for it in telling if it.rank][:1]
        others = (telling or recent)[-1:] if code > 0 else []
        # A rank that a signal killed leaves no word, and only torchrun knows that it was first.
        spoke = {it.rank for it in telling}
        silent = [it for it in recent if it.type.endswith(_OF_A_CHILD) and it.rank not in spoke]
        killed = [it for it in silent if re.search(r"was killed by SIG(?!TERM)", it.message)]
        return next(map(_uncaught, own or killed or ranks or others), None)

    def _words(self) -> Iterator[_Word]:
        lines: list[bytes] = []
        with suppress(OSError), Path(self._path or "").open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _READ_BYTES))
            lines = file.read(_READ_BYTES).splitlines()
        for line in lines:
            with suppress(ValueError, SyntaxError, TypeError):  # Cut short by a full disk.
                yield _from_launcher(_Word(**ast.literal_eval(line.decode())))


def _uncaught(word: _Word) -> Uncaught:
    word = _from_worker(word)
    own = [it for it in word.frames if not (installed_path(it[0]) or it[0].startswith("<frozen"))]
    said = f"{word.type}: {word.message}"
    out_of = GPU_MEMORY if _NO_GPU_MEMORY.search(said) else RAM if _NO_RAM.search(said) else None
    file, line, function, source = (own or word.frames or [("", 0, "", "")])[-1]
    return Uncaught(
        type=shortened(plain(word.type), _LONGEST_TEXT),
        message=_masked(word.message.strip().partition("\n")[0], _LONGEST_MESSAGE),
        file=storable(masked_text(file[-1000:])) or None,
        line=line or None,
        function=storable(function[:_LONGEST_TEXT]) or None,
        source=_masked(source, _LONGEST_TEXT),
        rank=int(word.rank) if re.fullmatch("[0-9]{1,6}", word.rank) else None,
        out_of=out_of,
    )


def _from_launcher(word: _Word) -> _Word:
    """torchrun's message is a table of its ranks, and its place is in torchrun."""
    if not (word.type.endswith(_OF_A_CHILD) and (first := _ROOT_CAUSE.search(word.message))):
        return word
    message = f"rank {first[1]} {Exit(0).with_code(int(first[2])).how}"
    return word._replace(type="ChildFailedError", rank=first[1], message=message, frames=())


def blames_a_kill(exception: Uncaught) -> bool:
    """Whether it only tells that another process of the job was killed."""
    return bool(_KILLED_OUTRIGHT.search(exception.message or ""))


def _from_worker(word: _Word) -> _Word:
    """A loader or `mp.spawn` raises its worker's exception again, with the traceback as text."""
    before, found, text = word.message.rpartition(_TRACEBACK)
    frames = list(_FRAME.finditer(text))
    if not (found and frames and (raised := _RAISED.search(text, frames[-1].end()))):
        return word
    spawned = re.search(r"-- Process (\d+) terminated", before)
    return word._replace(
        rank=spawned[1] if spawned else word.rank,
        type=raised[1],
        message=raised[2] or "",
        frames=[*word.frames, *((it[1], int(it[2]), it[3], it[4] or "") for it in frames)],
    )


def _masked(text: str, length: int) -> str | None:
    return shortened(plain(without_random_words(masked_text(text[: 4 * length]))), length) or None
