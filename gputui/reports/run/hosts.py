"""What a report of several hosts adds: a row for each, and the one that is out of step."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache

from gputui.analysis.diagnosis.rules import IDLE_BELOW
from gputui.analysis.endings import ran_elsewhere
from gputui.analysis.outliers import CLOCK, Outlier, Peer, find_outliers
from gputui.model.system import Gpu
from gputui.reports.run import Run
from gputui.reports.run.figures import ENERGY, PEAK_MEMORY, SM_ACTIVITY, UTILISATION
from gputui.reports.run.period import Period
from gputui.reports.tables import Cell, Table, left_out
from gputui.units import MISSING, format_value


def outliers(run: Run) -> list[Outlier]:
    return _outliers(run) if len(run.parts) > 1 else []


@lru_cache(maxsize=2)
def _outliers(run: Run) -> list[Outlier]:
    """Hosts are compared only where they run one job, as far as that is known."""
    teams: dict[Hashable, list[Peer]] = defaultdict(list)
    for part in run.parts:
        for work, gpus in _shares(part):
            for model in dict.fromkeys(gpu.name for gpu in gpus):
                alike = [gpu for gpu in gpus if gpu.name == model]
                teams[work, model].append(Peer(part.host, part.timeline, alike))
    return [it for peers in teams.values() for it in find_outliers(peers, run.whole.spans)]


def _shares(part: Run) -> Iterator[tuple[Hashable, list[Gpu]]]:
    """Its GPUs, by what marks their job on any host. A log without jobs has one kind of work."""
    sound = {one.gpu.key: one for one in part.whole.summed if not one.is_poorly_covered}
    seconds: dict[str, dict[Hashable, float]] = {key: defaultdict(float) for key in sound}
    for state in part.jobs:
        job, (start, end) = state.job, part.whole.span
        work = job.id if job.is_slurms else "own" if job.own else (job.user, job.name)
        for key in sound.keys() & state.gpus:
            seconds[key][work] += (state.ended or end) - (state.first_seen or start)
    found: dict[Hashable, list[Gpu]] = defaultdict(list)
    for key, one in sound.items():
        if seconds[key] or (not part.jobs and (one.mean("gpu_util_pct") or 0) >= IDLE_BELOW):
            found[max(seconds[key], key=seconds[key].__getitem__, default=None)].append(one.gpu)
    yield from found.items()


def outlier_title(outlier: Outlier) -> str:
    return f"{outlier.host} is {'slow' if outlier.metric == CLOCK else 'out of step'}"


def host_table(run: Run, most: int = 1000) -> Table:
    """Where there are too many, those with something to tell."""
    odd = {it.host: "slow" if it.metric == CLOCK else "odd" for it in outliers(run)}

    def remark(part: Run) -> str:
        if part.whole.faults:
            return "fault"
        if any(
            it.has_failed and not ran_elsewhere(part.timeline, it) for it in part.leading_endings
        ):
            return "failed"
        return odd.get(part.host, "")

    def row(name: str, period: Period, remark: str) -> list[Cell]:
        return [
            name,
            str(len(period.summed)),
            UTILISATION.text(period),
            SM_ACTIVITY.text(period),
            format_value(period.mean(CLOCK), "MHz"),
            PEAK_MEMORY.text(period),
            ENERGY.text(period),
            period.diagnosis or MISSING,
            remark,
        ]

    remarks = {part: remark(part) for part in run.parts}
    kept = set(sorted(run.parts, key=lambda part: not remarks[part])[:most])
    rows = [row(part.host, part.whole, remarks[part]) for part in run.parts if part in kept]
    heading = ["Host", "GPUs", "Util", "SM", "Clock", "Memory", "Energy", "Verdict", ""]
    note = left_out(len(run.parts) - most, "more host")
    return Table(heading, [*rows, row("all", run.whole, "")], range(1, 7), note=note)
