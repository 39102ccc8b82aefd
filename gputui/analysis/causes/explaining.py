"""Gathers a job's causes, ranks them, and says what could not be seen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf, isnan

from gputui.analysis.causes import device, frameworks
from gputui.analysis.causes import thresholds as at
from gputui.analysis.causes.account import WAITS_FOR_GPU, account_of, spent
from gputui.analysis.causes.frameworks import Doing
from gputui.analysis.causes.hangs import Hang, awaits_requests, lasting_hang
from gputui.analysis.causes.host import HostCauses, pageable_copies, pinned_copies, small_kernels
from gputui.analysis.causes.lines import hottest
from gputui.analysis.causes.ranks import WAITS_FOR_OTHERS, Rank, of_all_ranks
from gputui.analysis.causes.results import (
    NEED_KERNELS,
    NEED_STACKS,
    Cause,
    Explanation,
    Kind,
)
from gputui.analysis.causes.stages import longest_stage
from gputui.analysis.causes.subject import Subject, Watched
from gputui.analysis.causes.traces import Trace
from gputui.analysis.jobs import JobState, jobs_within
from gputui.analysis.ranges import shared_parts
from gputui.model.annotations import SWITCHES
from gputui.model.stacks import NOT_PYTHON
from gputui.model.system import Gpu, main_gpus
from gputui.model.timeline import Span, Timeline
from gputui.text import count, some_of
from gputui.units import format_duration

MOST_JOBS = 12
NO_STACKS = "Which line it waits for: run `gputui why` on the job, or record with --stacks."
_OF_THE_WHOLE_MODEL = Kind.FP32, Kind.UNALIGNED_SHAPES, Kind.LAYOUT_CONVERSION


def explain(
    timeline: Timeline,
    spans: Sequence[Span],
    job: JobState | None = None,
    *,
    unseen: Sequence[str] = (),
) -> Explanation:
    """Without a job: the wrapped command, else the job or GPU that worked most."""
    if job:
        found = _explain(timeline, spans, job, _gpus_of(timeline, job))
    else:
        first, *_ = *explain_all(timeline, spans, most=1), Explanation("No GPU was used.")
        found = first
    return replace(found, unseen=tuple(dict.fromkeys([*unseen, *found.unseen])))


def explain_all(
    timeline: Timeline,
    spans: Sequence[Span],
    jobs: Sequence[JobState] | None = None,
    gpus: Sequence[Gpu] | None = None,
    most: int = MOST_JOBS,
) -> list[Explanation]:
    """One for each of the jobs that worked most or, where none is known, for each such GPU."""
    whole = Span(spans[0].start, spans[-1].end)
    chosen = list(timeline.system.gpus if gpus is None else gpus)
    keys = {gpu.key for gpu in chosen}
    jobs = jobs_within(timeline, whole) if jobs is None and len(timeline) else jobs or ()
    if jobs := [it for it in jobs if keys.intersection(it.gpus)]:
        jobs = [it for it in jobs if not it.only_draws]
        wrapped = _as_one([it for it in jobs if it.job.own])
        jobs = wrapped or sorted(jobs, key=lambda job: -_work(job, whole))[:most]
        return [_explain(timeline, spans, it, _gpus_of(timeline, it, keys)) for it in jobs]
    if not len(timeline):
        return [_explain(timeline, spans, None, chosen)] if timeline.kernels else []
    found = [_explain(timeline, spans, None, [gpu]) for gpu in main_gpus(chosen)]
    return sorted(found, key=lambda it: (not it.causes, it.waiting or 0))[:most]


def _as_one(parts: Sequence[JobState]) -> list[JobState]:
    """A file with only process lists has a job for each rank of the wrapped command."""
    if len(parts) < 2 or any(it.members[0].state for it in parts):
        return list(parts)
    whole = replace(
        parts[0],
        gpus=tuple(dict.fromkeys(key for it in parts for key in it.gpus)),
        members=[member for it in parts for member in it.members],
        ended=max(it.ended or 0 for it in parts) if all(it.ended for it in parts) else None,
    )
    return [whole]


def _work(job: JobState, span: Span) -> float:
    lasted = (job.ended or span.end) - (job.first_seen or span.start)
    return lasted * len(job.gpus) * (1 + (job.gpu_util_pct or 0))


def _gpus_of(timeline: Timeline, job: JobState, among: set[str] | None = None) -> list[Gpu]:
    keys = set(job.gpus) if among is None else among.intersection(job.gpus)
    return [gpu for gpu in timeline.system.gpus if gpu.key in keys]


def _explain(
    timeline: Timeline, spans: Sequence[Span], job: JobState | None, gpus: Sequence[Gpu]
) -> Explanation:
    if job:
        life = Span(job.first_seen or spans[0].start, job.ended or spans[-1].end)
        spans = shared_parts(spans, life) or spans
    blank = Explanation("", job=job.job if job else None, gpus=tuple(gpus), spans=tuple(spans))
    if job and not gpus:
        return replace(blank, headline="The job has not used a GPU.")
    if job and (hang := lasting_hang(timeline, job, spans[-1].end)):
        return _hung(replace(blank, spans=(Span(hang.since, spans[-1].end),)), hang)
    subject = Subject(timeline, spans, job, gpus)
    if not (job and (stage := longest_stage(subject, job))):
        return _judge(blank, subject)
    gpus = [it for it in gpus if it.key in stage.gpus] or gpus
    spans = shared_parts(spans, Span(stage.first_seen or 0, stage.ended or inf)) or spans
    found = _judge(replace(blank, gpus=tuple(gpus)), Subject(timeline, spans, stage, gpus))
    others = (
        f"Its processes before and after PID {stage.main_process.pid}, which used the GPU longest: "
        "choose their time with --from and --to."
    )
    return replace(found, unseen=(*found.unseen, others))


def _judge(blank: Explanation, subject: Subject) -> Explanation:
    timeline, gpus = subject.timeline, subject.gpus
    blank = replace(blank, spans=tuple(subject.spans))
    trace = Trace.of(timeline, subject.spans, gpus)
    is_replayed = timeline.kernels.counters and not timeline.kernels.batches
    if is_replayed or not subject.load_of(None) or (trace and subject.duration < at.SHORTEST_S):
        return _from_trace_alone(blank, trace)
    if subject.duration < at.SHORTEST_S:
        lasted = format_duration(subject.duration)
        hint = f"Its steady work: that takes {at.SHORTEST_S:g} s of it at least, and better 10."
        return replace(
            blank, headline=f"Only {lasted} could be judged: too little.", unseen=(hint,)
        )
    if trace and trace.traced_ns < at.TRACED_FROM_S * 1e9:
        trace = None
    ranks = [_rank(subject, it, trace) for it in subject.drivers] or [_rank(subject, None, trace)]
    waiting = max(rank.load.waiting for rank in ranks)
    on_host = of_all_ranks(ranks)
    causes = _ranked(on_host, list(_on_the_gpu(subject, ranks, trace)), waiting)
    waits_most = [it.load.gpu for it in ranks if it.load.waiting > waiting - at.NEXT_CAUSE_FROM]
    found = replace(blank, causes=causes, waiting=waiting, speedup=_total(causes, waiting))
    is_blind = any(it.load.waiting >= at.FIRST_CAUSE_FROM and not it.account for it in ranks)
    headline = _headline(found, list({it.key: it for it in waits_most}.values()), is_blind=is_blind)
    return replace(
        found,
        headline=headline,
        unseen=tuple(dict.fromkeys(_unseen(subject, found, trace))),
        stacks=sum(len(it.samples) for it in subject.processes.values()),
        unchecked=frozenset([*(NEED_STACKS if is_blind else ()), *(() if trace else NEED_KERNELS)]),
    )


def _rank(subject: Subject, process: Watched | None, trace: Trace | None) -> Rank:
    load, sharing = subject.load_of(process), None
    assert load
    account = account_of(process, load) if process and process.has_stacks else None
    if process and (others := device.rivals(subject, load)):
        own = device.own_load(subject, load)
        on_gpu = (
            account.of(Doing.LAUNCHING, Doing.UNKNOWN, Doing.ASLEEP, *WAITS_FOR_GPU)
            if account
            else None
        )
        sharing = device.shared_gpu(others, own, None if on_gpu is None else spent(on_gpu))
        if (foreign := load.busy - own / 100 - sharing.share) >= at.NEXT_CAUSE_FROM:
            load = load.without(foreign)
            account = account and account_of(process, load)
    if account:
        rests = spent(account.of(Doing.SERVING)) > at.NEXT_CAUSE_FROM
    else:
        rests = bool(subject.job and awaits_requests(subject.job))
    if load.waiting < at.FIRST_CAUSE_FROM or rests or load.only_pause:
        return Rank(process, load, account, [], sharing)
    causes = HostCauses(subject, process, load, account).find(trace)
    if sharing:  # A wait for the GPU is then a wait for the other process.
        causes = [it for it in causes if it.kind not in WAITS_FOR_OTHERS]
    return Rank(process, load, account, causes, sharing)


def _on_the_gpu(subject: Subject, ranks: Sequence[Rank], trace: Trace | None) -> Iterator[Cause]:
    yield from filter(None, (device.slowed_clock(rank.load) for rank in ranks))
    yield from filter(None, (rank.sharing for rank in ranks))
    _, load, account, _, sharing = min(ranks, key=lambda rank: rank.load.waiting)
    if load.waiting >= at.KERNELS_MATTER_BELOW:
        return
    entries = account.entries if account else []
    stacks = [(it.place.frames, it.spent) for it in entries]
    launches = [
        (it.place.frames, it.spent)
        for it in entries
        if it.place.doing in (Doing.LAUNCHING, Doing.UNKNOWN)
    ]
    hints = {
        Kind.UNFUSED_ATTENTION: [it for it in launches if frameworks.is_attention(it[0])],
        Kind.UNFUSED_ELEMENTWISE: [
            it for it in launches if frameworks.operators(it[0]) >= at.CHAIN_OPERATORS
        ],
        Kind.LAYOUT_CONVERSION: [it for it in launches if frameworks.rearranges(it[0])],
    }
    in_model = [it for it in stacks if frameworks.runs_model(it[0])]
    found: list[Cause] = []
    if trace:
        eager = any(frameworks.is_eager_jax(frames) for frames, _ in stacks)
        busy = load.busy - (sharing.share if sharing else 0)
        found += trace.causes(busy, runs_model=bool(in_model), is_eager_jax=eager)
    if not sharing:  # Counters are the whole GPU's.
        guessed = device.untraced_kernels(load, [kind for kind in hints if hints[kind]])
        # The names of kernels change with each release, and the pipes do not.
        found += (it for it in guessed if not trace or (it.kind is Kind.FP32 and trace.multiplies))
        if len(subject.gpus) == 1:  # A collective that waits looks underfilled too.
            found += filter(None, [device.underfilled(load)])
    forward = [it for it in in_model or launches if frameworks.is_forward(it[0])]
    calls = [(frameworks.until_model(frames), weight) for frames, weight in forward]
    for cause in found:
        usual = calls if cause.kind in _OF_THE_WHOLE_MODEL else forward or in_model
        yield replace(cause, location=hottest(hints.get(cause.kind) or usual)[0])


def _ranked(on_host: Sequence[Cause], on_gpu: Sequence[Cause], waiting: float) -> tuple[Cause, ...]:
    told = [replace(it, of_wait=min(1, it.share / waiting) if waiting else None) for it in on_host]
    ranked: list[Cause] = []
    for cause in sorted([*told, *on_gpu], key=lambda it: -it.share):
        is_repeat = cause.of_wait is None and any(it.kind is cause.kind for it in ranked)
        if cause.share >= (at.NEXT_CAUSE_FROM if ranked else at.FIRST_CAUSE_FROM) and not is_repeat:
            speedup = min(_speedup(cause.share), cause.speedup or inf)
            ranked.append(replace(cause, share=float(cause.share), speedup=speedup))
    return tuple(ranked[: at.MOST_CAUSES])


def _speedup(share: float) -> float:
    return float(1 / max(1 - share, 1 / at.HIGHEST_SPEEDUP))


def _total(causes: Sequence[Cause], waiting: float) -> float | None:
    """Causes in the busy time may overlap, and those of the waiting cannot exceed it."""
    if not causes:
        return None
    busy = 1 - waiting
    gained = sum(1 - 1 / (it.speedup or 1) for it in causes if it.of_wait is not None)
    left = max(0.0, waiting - gained)
    for cause in (it for it in causes if it.of_wait is None):
        busy *= max(0.0, 1 - cause.share / max(1 - waiting, 1e-9))
    return max(_speedup(1 - left - busy), *(it.speedup or 1 for it in causes))


def _from_trace_alone(blank: Explanation, trace: Trace | None) -> Explanation:
    if not trace:
        return replace(blank, headline="The GPU's load was not measured in this range.")
    waiting = None if trace.busy is None else 1 - trace.busy
    on_host = []
    if waiting and trace.copying_slowly >= waiting / 2:
        on_host.append(pageable_copies(min(waiting, trace.copying_slowly), "to or from", ()))
    elif waiting and trace.copying >= waiting / 2:
        on_host.append(pinned_copies(min(waiting, trace.copying), "to or from", ()))
    elif waiting and waiting >= at.PROFILED_WAIT_FROM and trace.waits_between_launches(waiting):
        on_host.append(small_kernels(waiting, None, trace))
    causes = _ranked(on_host, list(trace.causes(trace.busy or 1)), waiting or 0)
    found = replace(blank, causes=causes, waiting=waiting, speedup=_total(causes, waiting or 0))
    unseen = "What the host did, which a trace of kernels lacks: run `gputui why -- COMMAND`."
    is_relevant = waiting is None or waiting >= at.FIRST_CAUSE_FROM
    return replace(
        found,
        headline=_headline(found, blank.gpus),
        unseen=(unseen,) * is_relevant,
        unchecked=NEED_STACKS if is_relevant else frozenset(),
    )


def _hung(blank: Explanation, hang: Hang) -> Explanation:
    first = hang.stands[0] if hang.stands else None
    text, advice = hang.text, "See what it waits for: a lock, a queue, a peer or a file system."
    if first and first.is_odd:
        text += f"; {first.who} differs from the others"
        advice = f"See why {first.who} does not reach the collective that the others wait in."
    elif hang.spinning and not hang.has_worked and len(hang.gpus) == 1:
        advice = (
            "See what that kernel waits for, such as a rank that died. If it does end, and is only "
            "this small, give it more blocks."
        )
    elif hang.spinning:
        advice = (
            "A kernel waits for ever, as a collective does for a rank that died or skipped it. "
            "Look at every rank's log, then restart."
        )
    evidence = tuple(map(str, hang.stands)) if len(hang.stands) > 1 else ()
    cause = Cause(Kind.HANG, text, advice, 1.0, None, first.location if first else None, evidence)
    unseen = "Where it stands: run `gputui why` on it while it hangs, or record with --stacks."
    is_sure = (hang.spinning and hang.has_worked) or blank.spans[0].duration >= at.IDLED_ANYHOW_S
    headline = "The job is hung." if is_sure else "The job seems hung."
    found = replace(blank, headline=headline, causes=(cause,), stacks=hang.stacks)
    return replace(found, unseen=(unseen,) * (not first))


def _headline(found: Explanation, gpus: Sequence[Gpu], *, is_blind: bool = False) -> str:
    """Without stacks a cause is given all of the wait, so its gain is only a ceiling."""
    is_one = len(gpus) < 2
    who = f"GPU{'s' * (not is_one)} {some_of(gpu.tag for gpu in gpus)}" if gpus else "The GPU"
    waiting = found.waiting
    if waiting is None:
        state = ""
    elif found.causes and found.causes[0].kind is Kind.SHARED_GPU:  # Its load is not all the job's.
        state = f"{who} {'is' if is_one else 'are'} shared. "
    elif waiting > 0.995 and not found.causes:
        return f"The job runs nothing on {who}." if found.job else f"Nothing runs on {who}."
    elif waiting >= at.FIRST_CAUSE_FROM:
        state = f"{who} {'waits' if is_one else 'wait'} {min(waiting, 0.99):.0%} of the time. "
    else:
        state = f"{who} {'is' if is_one else 'are'} busy {1 - waiting:.0%} of the time. "
    if not found.speedup:
        is_fed = waiting is None or waiting < at.FIRST_CAUSE_FROM
        return state + ("No cause of lost time was found." if is_fed else "No cause was found.")
    gain = format_speedup(found.speedup, "up to" if is_blind else "about")
    return f"{state}{gain.capitalize()} to gain."


def format_speedup(speedup: float, hedge: str = "about") -> str:
    return "10x or more" if speedup >= 9.95 else f"{hedge} {speedup:.1f}x"


def _unseen(subject: Subject, found: Explanation, trace: Trace | None) -> Iterator[str]:
    waits = (found.waiting or 0) >= at.FIRST_CAUSE_FROM
    if waits and (load := subject.load_of(None)) and (pause := load.only_pause):
        stacks = [
            (it.main.frames, 1.0)
            for one in subject.drivers
            for it in one.samples
            if it.main and pause.start < it.time <= pause.end
        ]
        place = f" at {location}" if (location := hottest(stacks)[0]) else ""
        yield (
            f"How often it pauses: it did so once, for {format_duration(pause.duration)}{place}. "
            "Watch for longer."
        )
        return
    blind = [it for it in subject.drivers if not it.has_stacks]
    if problems := [
        it.inspections[-1] for it in blind if it.inspections and it.inspections[-1].problem
    ]:
        yield from (
            f"Its Python stacks: {it.explanation}."
            for it in problems
            if it.explanation and (waits or it.problem != NOT_PYTHON)
        )
    elif waits and (samples := sum(len(it.samples) for it in blind)):
        yield f"Which line it waits for: {count(samples, 'stack')} will not do. Watch for longer."
    elif waits and (blind or not subject.drivers):
        yield NO_STACKS
    if not (trace or found.causes) and (found.waiting or 0) < 0.5:
        was_tried = any(it.kind in SWITCHES for it in subject.timeline.events)
        how = (
            "too few were traced. Run it for longer"
            if was_tried
            else "`gputui why -- COMMAND` traces them"
        )
        yield f"Whether its kernels are unfused or unaligned: {how}."
        if all(isnan(it.mean("sm_active_pct")) for it in subject.loads.values()):
            yield "How full the SMs and tensor cores are: that takes GPM, on Hopper or later."
    others = {it.process.pid for each in subject.usages for it in each} - set(subject.processes)
    if subject.job and (unknown := others - set(subject.gpu_loads)):
        yield f"The load of {count(len(unknown), 'other process')} on its GPU: the driver has none."
