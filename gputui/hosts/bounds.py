"""Cuts all that another host has sent to a size, and to plain text."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from gputui.model import stacks
from gputui.model.exits import Exit
from gputui.model.jobs import Job
from gputui.model.processes import Process, Workload
from gputui.model.system import Gpu, System
from gputui.sources.secrets import masked_text
from gputui.text import plain

_MAX_ENTRIES = 40
_LONGEST_TEXT = 200
_LONGEST_COMMAND = 1000


def _text(text: str, longest: int = _LONGEST_TEXT) -> str:
    return plain(text[:longest])


def _command(text: str) -> str:
    return _masked(text[:_LONGEST_COMMAND])


@lru_cache(maxsize=4096)
def _masked(text: str) -> str:
    return masked_text(plain(text))


@lru_cache(maxsize=4096)
def _frame(it: stacks.Frame) -> stacks.Frame:
    file, source = _text(it.file, _LONGEST_COMMAND), it.source and _text(it.source)
    return it._replace(file=file, function=_text(it.function), source=source)


def _texts(texts: Mapping[str, str]) -> dict[str, str]:
    return {_text(name): _text(text) for name, text in islice(texts.items(), _MAX_ENTRIES)}


def _gpu(gpu: Gpu) -> Gpu:
    return replace(
        gpu,
        key=_text(gpu.key),
        name=_text(gpu.name),
        uuid=gpu.uuid and _text(gpu.uuid),
        bus_id=gpu.bus_id and _text(gpu.bus_id),
        limits={_text(name): value for name, value in islice(gpu.limits.items(), _MAX_ENTRIES)},
        details=_texts(gpu.details),
        missing=_texts(gpu.missing),
        vendor=gpu.vendor and _text(gpu.vendor),
        driver=gpu.driver and _text(gpu.driver),
        cuda_version=gpu.cuda_version and _text(gpu.cuda_version),
        pci_id=gpu.pci_id and _text(gpu.pci_id),
        licence_warning=gpu.licence_warning and _text(gpu.licence_warning),
        estimates=_texts(gpu.estimates),
    )


class _Bounds:
    def text(self, text: str) -> str:
        return _text(text, _LONGEST_COMMAND)

    def name(self, name: str) -> str:
        return _text(name)

    def device(self, key: str) -> str:
        return _text(key)

    def process(self, process: Process) -> Process:
        return replace(
            process,
            user=process.user and _text(process.user),
            command=process.command and _command(process.command),
            group=process.group and Workload(*map(_text, process.group)),
            warning=process.warning and _text(process.warning),
            own=False,
        )

    def job(self, job: Job) -> Job:
        return replace(
            job,
            id=_text(job.id),
            user=job.user and _text(job.user),
            name=job.name and _text(job.name),
            command=job.command and _command(job.command),
            workload=job.workload and Workload(*map(_text, job.workload)),
            folder=job.folder and _command(job.folder),
            own=False,
        )

    def exit(self, exit_: Exit) -> Exit:
        return replace(
            exit_,
            name=exit_.name and _text(exit_.name),
            signal_name=exit_.signal_name and _text(exit_.signal_name),
            exception=exit_.exception and exit_.exception.rewritten(self.text),
            job=exit_.job and _text(exit_.job),
            user=exit_.user and _text(exit_.user),
            oom_killer=exit_.oom_killer and _text(exit_.oom_killer),
            own=False,
        )

    def frames(self, frames: tuple[stacks.Frame, ...]) -> tuple[stacks.Frame, ...]:
        return tuple(map(_frame, frames))

    def system(self, system: System) -> System:
        return replace(
            system,
            host_name=system.host_name and _text(system.host_name),
            gpus=tuple(map(_gpu, system.gpus)),
            details=_texts(system.details),
            gpu_problem=system.gpu_problem and _text(system.gpu_problem),
        )


BOUNDS = _Bounds()
