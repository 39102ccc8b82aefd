"""Jobs as rows of a tree, and the columns that say something about each."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from gputui.analysis.jobs import JobState, Member, joint_ram_mib, short_command, sum_of_known
from gputui.model.jobs import Job
from gputui.model.processes import Process
from gputui.native.processes import own_user_name
from gputui.text import count
from gputui.tui.drawing.canvas import Run
from gputui.units import MISSING, format_duration, format_value

Key = tuple[object, ...]
"""Names a row from one sample to the next. It starts with its job's id."""
Value = float | str | tuple[int, ...] | None
YOU = "you"
_WIDEST_USER = 8
_LOADS = "gpu_util_pct", "mem_util_pct", "enc_util_pct", "dec_util_pct"
_OF_PROCESSES = "cpu_pct", "ram_mib", "threads"
_STATES = {
    **{"T": "stopped", "t": "stopped", "D": "blocked", "R": "running", "S": "sleeping"},
    **{"I": "sleeping", "Z": "zombie"},
}
"""By the letters of `ps`, the most telling first."""
_KINDS = {"compute": "C", "graphics": "G", "both": "C+G"}


class Row(NamedTuple):
    """A job, one of its processes, or several alike ones that are folded."""

    key: Key
    state: JobState
    members: Sequence[Member]
    children: Sequence["Row"] = ()
    """Empty for a job, whose tree is made only when it is opened."""
    lead: str = ""
    """The lines of the tree before it."""
    is_gone: bool = False

    @property
    def is_job(self) -> bool:
        return len(self.key) == 1

    @property
    def is_fold(self) -> bool:
        return not self.is_job and len(self.members) > 1

    @property
    def opens(self) -> bool:
        """A container's one process too, since only its own row has its PID."""
        return len(self.members) > 1 or (self.is_job and self.state.job.workload is not None)

    @property
    def process(self) -> Process | None:
        """Where it stands for just one."""
        return self.members[0].process if len(self.members) == 1 else None

    @property
    def gpus(self) -> Sequence[str]:
        if self.is_job:
            return self.state.gpus
        return list(dict.fromkeys(it.gpu for member in self.members for it in member.usages))

    @property
    def user(self) -> str | None:
        return self.state.job.user if self.is_job else self.members[0].process.user

    @property
    def command(self) -> str:
        return (self.state.job.command if self.is_job else self.members[0].process.command) or ""

    @property
    def name(self) -> str:
        if self.is_job:
            return str(self.state.job.workload or self.state.job.id)
        return "" if self.is_fold else str(self.members[0].process.pid)

    @property
    def role(self) -> str:
        role = "" if self.is_job else self.members[0].role
        if self.is_fold:
            return count(len(self.members), role) if role else f"{len(self.members)} ×"
        return role

    @property
    def short_command(self) -> str:
        return short_command(self.command)

    def figure(self, name: str) -> float | None:
        """Loads are means over the GPUs, and all else is a sum."""
        if self.is_gone:
            return None
        if self.is_job and name != "threads":
            own: float | None = getattr(self.state, name)
            return own
        if name == "ram_mib" and self.is_fold:
            return joint_ram_mib(self.members)
        if name in _OF_PROCESSES:
            return sum_of_known(getattr(member, name) for member in self.members)
        known = [
            value
            for member in self.members
            for usage in member.usages
            if (value := getattr(usage, name)) is not None
        ]
        return sum(known) / (len(known) if name in _LOADS else 1) if known else None


def is_mine(job: Job) -> bool:
    return job.own or _is_me(job.user)


@lru_cache(maxsize=256)
def _is_me(user: str | None) -> bool:
    """Windows puts a domain before the name."""
    return user is not None and user.rpartition("\\")[2] == own_user_name().rpartition("\\")[2]


def brief_user(job: Job) -> str:
    return YOU if is_mine(job) else (job.user or "")[:_WIDEST_USER]


def job_runs(job: Job, jobs: int, users: int) -> list[Run]:
    """In a GPU's row, the foremost of so many jobs. `users` is the width of the users' column."""
    user, program = ("you.bold", "you") if is_mine(job) else ("text", "text")
    name = job.name or short_command(job.command or "").partition(" ")[0] or job.id
    return [
        (brief_user(job).ljust(users + bool(users)), user),
        *[(f"+{jobs - 1} ", "muted")] * (jobs > 1),
        (name.removesuffix("_launcher"), program),
    ]


def job_row(state: JobState) -> Row:
    return Row((state.job.id,), state, state.members)


def tree_of(state: JobState) -> list[Row]:
    """The job's topmost processes, each with those below it."""
    levels: list[list[Row]] = [[]]
    for member in state.members:
        del levels[member.depth + 1 :]
        children: list[Row] = []
        key = state.job.id, member.process.pid, member.process.started
        levels[-1].append(Row(key, state, (member,), children))
        levels.append(children)
    return levels[0]


def folded(rows: Sequence[Row], parent: Key) -> list[Row]:
    """Siblings that are alike, and have neither a GPU nor children, become one row."""
    groups: dict[object, list[Row]] = {}
    for row in rows:
        (member,) = row.members
        is_plain = not (row.children or member.usages)
        groups.setdefault((member.role, row.command) if is_plain else row.key, []).append(row)
    return [
        Row((*parent, kind), alike[0].state, [it.members[0] for it in alike], alike)
        if len(alike) > 1
        else alike[0]
        for kind, alike in groups.items()
    ]


def searched_text(state: JobState, tags: Mapping[str, str]) -> str:
    job = state.job
    words = {job.user, job.name, job.command, str(job.workload or ""), YOU * is_mine(state.job)}
    words |= {f"gpu{tags.get(key)} " for key in state.gpus}
    for it in state.members:
        words |= {str(it.process.pid), it.process.user, it.process.command, it.role}
    return " ".join(filter(None, words)).casefold()


class Context(NamedTuple):
    """What a row's cells depend on, beside the row."""

    tags: Mapping[str, str]
    places: Mapping[str, int]
    """Of each GPU, by its key."""
    start: float | None
    """Of a range."""
    moment: float
    time_text: Callable[[float], str]


class Column(NamedTuple):
    title: str
    value: Callable[[Row, Context], Value]
    """What it is sorted by."""
    text: Callable[[Row, Context], str]
    width: int = 0
    """Of a number, which is set to the right and sorted from the largest. Text takes its own."""


def gpu_list(keys: Iterable[str], context: Context) -> str:
    """`0-3,6`"""
    runs: list[list[str]] = []
    for key in sorted(keys, key=lambda key: context.places.get(key, -1)):
        tag = context.tags.get(key, "?")
        if runs and tag.isdecimal() and runs[-1][-1] == str(int(tag) - 1):
            runs[-1].append(tag)
        else:
            runs.append([tag])
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(run) for run in runs)


def started(row: Row) -> float | None:
    if row.is_job:
        return row.state.job.started
    return min(filter(None, (it.process.started for it in row.members)), default=None)


def _age(row: Row, context: Context) -> float | None:
    start = started(row)
    if start is None or row.is_gone:
        return None
    return max(0, min(row.state.ended or context.moment, context.moment) - start)


def _age_text(row: Row, context: Context) -> str:
    if (age := _age(row, context)) is None:
        return MISSING
    return format_duration(shown_age(age))


def shown_age(seconds: float) -> float:
    """Seconds that tick in every row are noise, and terminal output."""
    return seconds // 1 if seconds < 60 else seconds // 60 * 60


def _kind(row: Row, _: Context) -> str:
    kinds = {it.kind for member in row.members for it in member.usages if it.kind}
    return _KINDS["both" if len(kinds) > 1 else kinds.pop()] if kinds else ""


def _state(row: Row, _: Context) -> str:
    """Of several, the most telling."""
    if row.is_gone:
        return ""
    letters = {it.state for it in row.members}
    return next((word for letter, word in _STATES.items() if letter in letters), MISSING)


def _user(row: Row, _: Context) -> str:
    if not row.is_job and row.user == row.state.job.user:
        return ""
    return YOU if _is_me(row.user) else row.user or MISSING


def _name(row: Row, _: Context) -> str:
    if row.is_job:
        return row.name
    return f" {len(row.members)} PIDs" if row.is_fold else f" {row.name}"


def _name_order(row: Row, _: Context) -> str:
    """Padded, so that numbers sort as numbers."""
    return row.name.rjust(80)


def _gpu_order(row: Row, context: Context) -> Value:
    return tuple(sorted(context.places.get(key, -1) for key in row.gpus)) or None


def _ran(row: Row, context: Context) -> str:
    first, end = row.state.first_seen, row.state.ended
    if not row.is_job or first is None:
        return ""
    since = context.time_text(first) if first != context.start else None
    if end is None:
        return f"from {since}" if since else "all along"
    return f"{since}-{context.time_text(end)}" if since else f"until {context.time_text(end)}"


def _figure_text(name: str, unit: str, row: Row, _: Context) -> str:
    value = row.figure(name)
    if value is None and not row.gpus and name not in _OF_PROCESSES:
        return ""
    return format_value(value if value is None or unit != "%" else round(value), unit)


def _figure(title: str, name: str, unit: str, width: int) -> Column:
    return Column(title, lambda row, _: row.figure(name), partial(_figure_text, name, unit), width)


COLUMNS = {
    column.title: column
    for column in (
        Column("Job", _name_order, _name),
        Column("User", lambda row, _: row.user, _user),
        Column("GPU", _gpu_order, lambda row, context: gpu_list(row.gpus, context)),
        Column("Type", lambda row, context: _kind(row, context) or None, _kind),
        Column("Ran", lambda row, _: row.state.first_seen, _ran),
        Column("Time", _age, _age_text, 6),
        _figure("Load", "gpu_util_pct", "%", 4),
        _figure("GPU mem", "mem_used_mib", "MiB", 8),
        _figure("Mem BW", "mem_util_pct", "%", 6),
        _figure("Enc", "enc_util_pct", "%", 4),
        _figure("Dec", "dec_util_pct", "%", 4),
        _figure("CPU", "cpu_pct", "%", 5),
        _figure("RAM", "ram_mib", "MiB", 8),
        _figure("Threads", "threads", "", 7),
        Column("State", _state, _state),
        Column("Command", lambda row, _: row.short_command.casefold() or None, lambda *_: ""),
    )
}
BY_NEED = (
    *("Job", "User", "GPU", "GPU mem", "Load", "Ran", "CPU", "RAM", "Time"),
    *("Type", "State", "Mem BW", "Threads", "Enc", "Dec"),
)
"""The last are shed first. The command always shows."""
