"""From weighted stacks to the lines of the user's code that they are about."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from gputui.analysis.causes import thresholds as at
from gputui.analysis.causes.account import Entry
from gputui.analysis.causes.frameworks import Frames, called, location_of, name_of, own_frames
from gputui.analysis.causes.results import Location
from gputui.model.stacks import TORN

Weighted = Sequence[tuple[Frames, float]]


def by_blame(entries: Iterable[Entry]) -> Weighted:
    return [(it.place.frames, it.blamed) for it in entries]


def hottest(stacks: Weighted) -> tuple[Location | None, float]:
    """The end of the heaviest path through the user's code, and its share of the weight."""
    paths = [(own_frames(frames), weight) for frames, weight in stacks if weight > 0]
    paths = [it for it in paths if it[0]]
    total, depth = sum(weight for _, weight in paths), 0
    while paths:
        weights: dict[Frames, float] = defaultdict(float)
        for path, weight in paths:
            weights[path[depth : depth + 1]] += weight
        if not (step := max(weights, key=weights.__getitem__)):
            found = paths[0][0][depth - 1]
            line = (w for frames, w in stacks if line_of(frames) == (found.file, found.line))
            return location_of((found,)), sum(line) / total
        paths = [it for it in paths if it[0][depth : depth + 1] == step]
        depth += 1
    return None, 0.0


def callee(stacks: Weighted) -> tuple[str, float] | None:
    """The deepest public function of a library that has most of the weight, and its share."""
    stacks = [it for it in stacks if it[0] != (TORN,)]
    weights: dict[tuple[int, str], float] = defaultdict(float)
    for frames, weight in stacks:
        for depth, frame in enumerate(called(frames)):
            weights[depth, name_of(frame)] += weight
    total = sum(weight for _, weight in stacks)
    heavy = [it for it, weight in weights.items() if weight > at.CALLEE_FROM * total]
    heavy = [it for it in heavy if it[1].rpartition(":")[2][:1].isalpha()]
    if not heavy:
        return None
    path, _, function = (deepest := max(heavy))[1].rpartition(":")
    return f"{function} ({path})", weights[deepest] / total


def is_spread(stacks: Weighted) -> bool:
    """Over many of the deepest lines, as launches are and heavy work on the CPU is not."""
    weights: dict[Frames, float] = defaultdict(float)
    for frames, weight in stacks:
        weights[frames[-1:]] += weight
    return sum(sorted(weights.values())[-at.SPREAD_OVER :]) < at.MOSTLY * sum(weights.values())


def group_by_call(entries: Iterable[Entry], feeding: Iterable[Frames]) -> list[list[Entry]]:
    """A group for each call, or few neighbouring lines, of the code that also feeds the GPU.

    A slow function is then one cause, over however many lines its time is spread.
    """
    loop = {path[:n] for path in map(own_frames, feeding) for n in range(len(path) + 1)}
    calls: dict[tuple[Frames, str, str], dict[int, list[Entry]]] = defaultdict(dict)
    for entry in entries:
        path = own_frames(entry.place.frames)
        depth = next((n for n in range(len(path)) if path[: n + 1] not in loop), len(path) - 1)
        file, line, function = path[depth][:3] if path else ("", 0, "")
        calls[path[:depth], file, function].setdefault(line, []).append(entry)
    groups: list[list[Entry]] = []
    for lines in calls.values():
        before = -at.NEIGHBOURING_LINES - 1
        for line in sorted(lines):
            if line - before > at.NEIGHBOURING_LINES:
                groups.append([])
            groups[-1] += lines[line]
            before = line
    return groups


def line_of(frames: Frames) -> tuple[str, int] | None:
    own = own_frames(frames)
    return (own[-1].file, own[-1].line) if own else None
