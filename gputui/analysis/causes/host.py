"""Why a GPU waits for the process that feeds it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gputui.analysis.causes import frameworks, machine
from gputui.analysis.causes import thresholds as at
from gputui.analysis.causes.account import Account, Entry, blamed, spent
from gputui.analysis.causes.advice import (
    advice_on_compiling,
    advice_on_launches,
    advice_on_line,
    advice_on_loading,
)
from gputui.analysis.causes.frameworks import Doing, Frames
from gputui.analysis.causes.lines import (
    by_blame,
    callee,
    group_by_call,
    hottest,
    is_spread,
    line_of,
)
from gputui.analysis.causes.load import Load
from gputui.analysis.causes.results import Cause, Kind
from gputui.analysis.causes.subject import Subject, Watched
from gputui.analysis.causes.traces import Trace
from gputui.analysis.causes.workers import slow_threads, slow_workers
from gputui.analysis.diagnosis.rules import Verdict
from gputui.model.stacks import NOT_PYTHON
from gputui.units import format_value

_SIMPLE = {
    Doing.SAVING: (
        Kind.CHECKPOINTS,
        "it writes checkpoints",
        "Save less often, or from a background thread.",
    ),
    Doing.COLLECTING: (
        Kind.GARBAGE_COLLECTION,
        "it collects garbage",
        "Take gc.collect() out of the loop, or call it every few hundred steps.",
    ),
}
_ON_A_LINE = (
    *(Doing.COMPUTING, Doing.UNKNOWN, Doing.BLOCKED, Doing.ASLEEP),
    *(Doing.SYNCHRONISING, Doing.COPYING),
)
_KEEP_ON_GPU = "Keep the values on the GPU, work on whole tensors, and read the result back rarely."


class HostCauses:
    """Of one process. Without stacks, `account` is None."""

    def __init__(
        self, subject: Subject, process: Watched | None, load: Load, account: Account | None
    ) -> None:
        self.subject, self.process, self.load, self.account = subject, process, load, account

    def find(self, trace: Trace | None) -> list[Cause]:
        subject, process, waiting = self.subject, self.process, self.load.waiting
        if (pinned := self.load.copying_pinned) >= at.MOSTLY * waiting:
            copying = self.account.of(Doing.COPYING) if self.account else []
            location, _ = hottest([(it.place.frames, it.spent) for it in copying])
            return [replace(self._copies(pinned), location=location)]
        if self.account:
            causes = list(self._from_stacks(self.account, trace))
            causes = [it for it in causes if self.account.is_significant(it.share)]
        else:
            causes = [it for it in [self._without_stacks(trace)] if it]
        causes.sort(key=lambda cause: -cause.share)
        if not process:
            return causes
        if swapping := machine.swapping(subject, process, waiting):
            return [replace(swapping, location=causes[0].location if causes else None)]
        return machine.with_shortage_of_cores(causes, subject, process, waiting)

    def _from_stacks(self, account: Account, trace: Trace | None) -> Iterator[Cause]:
        assert self.process
        launching = account.of(Doing.LAUNCHING)
        lines = account.of(*_ON_A_LINE)
        # These slow every launch, so the waiting between launches is theirs too.
        diffuse = [*launching, *account.of(Doing.UNKNOWN, Doing.SYNCHRONISING, Doing.COPYING)]
        debugging, contending = account.of(Doing.DEBUGGING), account.of(Doing.CONTENDING)
        if spent(debugging) >= at.DEBUGGING_FROM:
            pervasive: Cause | None = _debug_mode(debugging, blamed([*debugging, *diffuse]))
        elif spent(contending) >= max(at.CONTENDING_FROM, spent(launching) / 2):
            pervasive = _contention(contending, blamed([*contending, *launching]))
            diffuse = launching
        else:
            pervasive = machine.debug_variable(self.process, blamed(diffuse))
        if pervasive:
            yield pervasive
            lines = [it for it in lines if it not in diffuse]
        elif blamed(launching) >= at.FIRST_CAUSE_FROM:
            yield from self._launches(launching, trace)
        if blamed(contending) and not pervasive:
            yield _contention(contending, blamed(contending))
        yield from self._named(self.process, account)
        feeding = [it.place.frames for it in launching or account.of(Doing.SYNCHRONISING)]
        for group in group_by_call([it for it in lines if it.blamed > 0], feeding):
            yield self._line(group, trace)

    def _named(self, process: Watched, account: Account) -> Iterator[Cause]:
        """Those that the frames of a framework name."""
        for found, (kind, text, advice) in _SIMPLE.items():
            if entries := account.of(found):
                yield _cause(kind, text, advice, entries)
        if entries := account.of(Doing.COMPILING):
            yield self._compiling(entries)
        if entries := account.of(Doing.LOADING):
            yield self._loading(entries)
        restarting, queueing = account.of(Doing.RESTARTING_WORKERS), account.of(Doing.QUEUEING)
        if spent(restarting) > spent(queueing) / 2:  # Then so is the wait for a first batch.
            restarting, queueing = restarting + queueing, []
        if restarting:
            text = "the loader's workers are stopped and started again and again"
            advice = "Make the DataLoader once, with persistent_workers=True."
            yield _cause(Kind.SLOW_WORKERS, text, advice, restarting)
        if blamed(queueing):
            yield self._queueing(process, queueing)
        if entries := account.of(Doing.COMMUNICATING):
            yield _communication(entries)

    def _line(self, entries: list[Entry], trace: Trace | None) -> Cause:
        def part(*doings: Doing) -> float:
            return blamed(it for it in entries if it.place.doing in doings) / blamed(entries)

        reads = trace.reads_per_s if trace else 0
        on_gpu = part(Doing.SYNCHRONISING, Doing.COPYING)
        copying = max(
            self.load.link_mib_s / at.PAGEABLE_FROM_MIB_S, 2 * trace.copying_slowly if trace else 0
        )
        # A call of a jitted function copies its arguments, though its line does not say so.
        may_copy = on_gpu + part(Doing.UNKNOWN, Doing.ASLEEP) * (copying >= 2 * blamed(entries))
        if may_copy >= 0.5 and copying >= blamed(entries):
            found = self._copies(blamed(entries))
            return replace(found, location=hottest(by_blame(entries))[0])
        if part(Doing.COPYING) >= at.MOSTLY:
            advice = "Copy once, outside the loop or in one batch, or pin it and use non_blocking."
            text = "it waits for small copies to the GPU"
            return _cause(Kind.SYNCHRONISATION, text, advice, entries)
        is_reading = reads >= at.READS_PER_S_FROM
        if on_gpu + part(Doing.UNKNOWN) * is_reading >= at.MOSTLY:
            text = "it stops to wait for a result from the GPU, again and again"
            cause = _cause(Kind.SYNCHRONISATION, text, _KEEP_ON_GPU, entries)
            share, evidence = self._lost_to_waits(entries), cause.evidence
            evidence += (_reads(reads),) * is_reading
            if share > self.load.waiting + at.RARE_BELOW:
                evidence += ("Its tiny kernels and copies count as load, and would go too.",)
            return replace(cause, share=share, evidence=evidence)
        if part(Doing.BLOCKED, Doing.ASLEEP) >= at.MOSTLY and not self._awaits_pool(entries):
            text = "the main thread waits on a disk, the network or a timer"
            advice = "Do that less often, or in a background thread."
            return _cause(Kind.BLOCKED, text, advice, entries)
        advice = advice_on_line(_heaviest(entries))
        return _cause(Kind.SLOW_LINE, "the main thread is busy on the CPU", advice, entries)

    def _lost_to_waits(self, entries: list[Entry]) -> float:
        """The tiny kernels and copies of a wait for each element count as load, and go with it."""
        assert self.account
        share, work = blamed(entries), self.load.mean("sm_active_pct") / 100 / at.FULL_FILL
        repeated = spent(it for it in entries if it.place in self.account.repeated)
        if share < at.FIRST_CAUSE_FROM or not work >= 0:
            return share
        return max(share, min(repeated, share + self.load.busy - work))

    def _awaits_pool(self, entries: list[Entry]) -> bool:
        assert self.process
        beside = self.subject.cores_of(self.process) - self.process.rate("main_cpu_s")
        return beside >= at.POOL_CORES_FROM and frameworks.may_await_pool(_heaviest(entries))

    def _launches(self, entries: list[Entry], trace: Trace | None) -> Iterator[Cause]:
        fill, share = self.load.fill, blamed(entries)
        forward = [it for it in entries if not frameworks.is_backward(it.place.frames)]
        location, on_line = hottest(by_blame(forward))
        is_backward = blamed(forward) < (1 - at.MOSTLY) * share
        if len(self.subject.drivers) > 1 and is_backward and not fill < at.SMALL_KERNELS_BELOW:
            yield _communication([it for it in entries if it not in forward])
        elif trace and trace.is_serialised:
            yield _serialised(min(share, 0.5))
        elif not fill >= at.LARGE_KERNELS_FROM or is_spread(by_blame(forward)):
            cause = small_kernels(share, self.load, trace)
            advice = advice_on_launches(by_blame(entries)) or cause.advice
            direct = blamed(it for it in forward if frameworks.calls_only_c(it.place.frames))
            if min(direct, on_line * blamed(forward)) >= share / 2:
                advice = f"If that line is in a loop, work on whole tensors at once. {advice}"
            yield replace(cause, advice=advice, location=location)
        elif on_line * blamed(forward) >= at.MOSTLY * share:
            advice = "See what on that line runs on the CPU or waits for the GPU."
            yield _cause(Kind.SLOW_LINE, "the main thread is slow to launch work", advice, forward)

    def _compiling(self, entries: list[Entry]) -> Cause:
        advice = advice_on_compiling(_heaviest(entries))
        calls = [
            it._replace(
                place=it.place._replace(frames=frameworks.own_until_compiler(it.place.frames))
            )
            for it in entries
        ]
        cause = _cause(Kind.RECOMPILATION, "it compiles again and again", advice, calls)
        if self.subject.has_worked:
            return cause
        doubt = "If the job has only just started, this may be its first compilation."
        return replace(cause, text="it compiles all the time", evidence=(*cause.evidence, doubt))

    def _loading(self, entries: list[Entry]) -> Cause:
        cores = machine.Cores.of(self.subject)
        idle = cores.idle or 0
        workers = min(16, max(2, idle * 3 // 4)) if idle else 8
        advice = advice_on_loading(_heaviest(entries), workers)
        if idle > 1:
            advice += f" {idle} of your {cores.allowed or 0:g} cores are idle."
        elif cores.idle is not None:
            advice += " They will need more cores than are idle now."
        text = "the main process loads the data itself"
        cause = _cause(Kind.MAIN_PROCESS_LOADING, text, advice, entries)
        return replace(cause, speedup=workers / spent(entries))

    def _queueing(self, process: Watched, entries: list[Entry]) -> Cause:
        share, (location, _) = blamed(entries), hottest(by_blame(entries))
        found = slow_workers(self.subject, process, share, location)
        if found := found or slow_threads(self.subject, process, share):
            waits = f"The main thread waits for data {spent(entries):.0%} of the time."
            return replace(
                found, location=found.location or location, evidence=(waits, *found.evidence)
            )
        if frameworks.awaits_loader(_heaviest(entries)):
            text = "it waits for the loader's next batch"
            advice = (
                "Set persistent_workers=True, raise num_workers or prefetch_factor, and return a "
                "few large tensors instead of many small objects."
            )
            return _cause(Kind.SLOW_WORKERS, text, advice, entries)
        text = "the main thread waits for another thread or process"
        return _cause(Kind.BLOCKED, text, "Let that work overlap the next step.", entries)

    def _without_stacks(self, trace: Trace | None) -> Cause | None:
        subject, process, load, share = self.subject, self.process, self.load, self.load.waiting
        if not subject.has_worked:
            return None
        if process and (found := machine.debug_variable(process, share)):
            return found
        rests = process and not subject.awake(process) >= at.BUSY_WORKER_FROM
        if process and rests and (found := slow_workers(subject, process, share)):
            return found
        if (copying := trace.copying_slowly if trace else 0) >= share / 2:
            return self._copies(min(share, copying))
        if not trace and load.copying_pageable >= at.MOSTLY * share:
            return self._copies(load.copying_pageable)
        if trace and trace.reads_per_s >= at.READS_PER_S_FROM:
            text = "it stops to wait for a result from the GPU, again and again"
            evidence = (_reads(trace.reads_per_s),)
            return Cause(Kind.SYNCHRONISATION, text, _KEEP_ON_GPU, share, evidence=evidence)
        if trace and trace.waits_between_launches(share):
            return small_kernels(share, load, trace)
        is_small = load.verdict is Verdict.LAUNCH_BOUND and not load.fill >= at.SMALL_KERNELS_BELOW
        if is_small and process and not trace:  # A desktop in a log would read the same.
            text = "its kernels are small, and probably end before the next is launched"
            return replace(small_kernels(share, load, None), text=text)
        is_alone = len(subject.drivers) == 1  # A rank may be waiting for another.
        return self._host_work(process) if process and process.inspections and is_alone else None

    def _host_work(self, process: Watched) -> Cause | None:
        cores, share = self.subject.awake(process), self.load.waiting
        evidence = (f"The process uses {self.subject.cores_of(process):.0%} of a core.",)
        tool = "perf" if process.inspections[-1].problem == NOT_PYTHON else "its stacks"
        if cores >= at.BUSY_WORKER_FROM:
            text = "the program works on the CPU between its kernels"
            advice = f"Overlap that work with the kernels, or do less of it; {tool} can say where."
            return Cause(Kind.HOST_WORK, text, advice, share, evidence=evidence)
        if cores <= 1 - share / 2:
            text = "the program sleeps between its kernels, on a disk, the network or a timer"
            advice = "Do that waiting in another thread, while the kernels run."
            return Cause(Kind.BLOCKED, text, advice, share, evidence=evidence)
        return None

    def _copies(self, share: float) -> Cause:
        load = self.load
        is_inward = not load.mean("pcie_tx_mib_s") > load.mean("pcie_rx_mib_s")
        way = "to" if is_inward else "from"
        evidence: tuple[str, ...] = ()
        if load.link_mib_s > 0:
            rate = format_value(load.link_mib_s / share, "MiB/s")
            evidence = (f"PCIe carries {rate} {way} the GPU in that time.",)
        return (pinned_copies if load.is_link_full(share) else pageable_copies)(
            share, way, evidence
        )


def pinned_copies(share: float, way: str, evidence: tuple[str, ...]) -> Cause:
    advice = "Keep that data on the GPU, send it in a smaller type, or overlap the copies."
    text = f"copies {way} the GPU fill the PCIe link"
    return Cause(Kind.COPIES, text, advice, share, evidence=evidence)


def pageable_copies(share: float, way: str, evidence: tuple[str, ...]) -> Cause:
    return Cause(
        Kind.PAGEABLE_COPIES,
        f"data is copied {way} the GPU through pageable memory",
        "Pin it, with pin_memory=True or cudaMallocHost, and copy with non_blocking=True.",
        share * (1 - 1 / at.PINNED_GAIN),
        evidence=evidence,
    )


def small_kernels(share: float, load: Load | None, trace: Trace | None) -> Cause:
    evidence = [trace.describe_launches()] if trace else []
    if load and load.fill < at.LARGE_KERNELS_FROM:
        evidence.append(f"While they run, they fill {load.fill:.0%} of the SMs.")
    return Cause(
        Kind.SMALL_BATCH,
        "its kernels are so small that they end before the next is launched",
        "Use a bigger batch, or launch less: CUDA graphs, as in "
        'torch.compile(mode="reduce-overhead").',
        share,
        evidence=tuple(evidence),
    )


def _cause(kind: Kind, text: str, advice: str, entries: Sequence[Entry]) -> Cause:
    stacks, share = by_blame(entries), blamed(entries)
    location, on_line = hottest(stacks)
    if location and on_line < at.ONE_LINE_FROM:
        evidence = f"This line has {on_line:.0%} of that, and those around it the rest."
    else:
        line = location and (location.file, location.line)
        there = spent(it for it in entries if line_of(it.place.frames) == line)
        inside = callee(stacks)
        within = f", mostly in {inside[0]}" if inside else ""
        evidence = f"The main thread is there {there:.0%} of the time{within}."
    return Cause(kind, text, advice, share, None, location, (evidence,))


def _debug_mode(entries: Sequence[Entry], share: float) -> Cause:
    mode = frameworks.debug_mode(max(entries, key=lambda it: it.spent).place.frames)
    evidence = f"Its own code takes {spent(entries):.0%} of the time, beneath lines that are sound."
    return Cause(Kind.DEBUG_MODE, f"{mode.name} is on", mode.advice, share, evidence=(evidence,))


def _serialised(share: float) -> Cause:
    return Cause(
        Kind.DEBUG_MODE,
        "each kernel is launched only once the one before has ended",
        "See whether the program sets CUDA_LAUNCH_BLOCKING, or synchronises after each operation.",
        share,
        evidence=("Even long kernels are followed by a gap.",),
    )


def _contention(entries: Sequence[Entry], share: float) -> Cause:
    name = max(entries, key=lambda it: it.spent).place.holder
    return Cause(
        Kind.GIL,
        f"the thread {name!r} holds the GIL" if name else "another thread holds the GIL",
        "Move that thread's work to a process of its own, or let it sleep.",
        share,
        location=hottest([(it.place.frames, it.spent) for it in entries])[0],
        evidence=(f"The main thread waits for the GIL {spent(entries):.0%} of the time.",),
    )


def _communication(entries: Sequence[Entry]) -> Cause:
    advice = "Exchange less often, with gradient accumulation under no_sync(), and use NCCL."
    return _cause(Kind.COMMUNICATION, "the ranks wait for collectives", advice, entries)


def _reads(per_s: float) -> str:
    return f"It reads {per_s:,.0f} small values a second back from the GPU."


def _heaviest(entries: Sequence[Entry]) -> Frames:
    return max(entries, key=lambda it: it.blamed).place.frames
