"""Asks `gputui why` about kept recordings, and scores its answers. It needs no GPU."""

import json
from dataclasses import dataclass
from pathlib import PurePath
from statistics import linear_regression

from click.testing import CliRunner

from gputui.cli.main import root as gputui
from tests.hardware.why.cases import CASES, HOST_KINDS, Case

FOUND_FROM, CLOSE_FROM, CLOSE_WITHIN = 0.9, 0.8, 1.5
CLEARLY_FASTER = 1.25


def rate(run):
    """The slope of steps over time, which is steadier than their count where they come in bursts.

    It leaves out the first quarter, in which a loader's queue may still be full.
    """
    if not (steps := run.get("steps")):
        return None
    start = steps[0] + (steps[-1] - steps[0]) / 4
    times = [time - start for time in steps if time >= start]
    if len(times) < 3:
        return None
    return run["samples"] * linear_regression(times, range(len(times))).slope


@dataclass
class Score:
    case: Case
    result: dict
    causes: list | None
    """None if there is no answer."""

    @property
    def first(self):
        return self.causes[0] if self.causes else None

    @property
    def is_right(self):
        if not self.case.kinds or not self.first:
            return not self.case.kinds and self.causes == []
        place = self.first["location"] or {"file": "", "line": 0}
        in_script = PurePath(place["file"]).name == self.case.script
        is_there = not self.case.at_line or (in_script and place["line"] in self.result["lines"])
        return self.first["kind"] in self.case.kinds.split() and is_there

    @property
    def gain(self):
        if not {"job", "twin"} <= self.result.keys():
            return None
        job, twin = (rate(it) or it["rate"] for it in (self.result["job"], self.result["twin"]))
        return twin / job

    @property
    def is_close(self):
        estimate = self.first and self.first["speedup"]
        return bool(estimate and self.gain) and (
            1 / CLOSE_WITHIN <= estimate / self.gain <= CLOSE_WITHIN
        )

    def __str__(self):
        said = "no answer" if self.causes is None else "no cause"
        if self.first:
            place, estimate = self.first["location"], self.first["speedup"]
            said = self.first["kind"] + (f" {estimate:.1f}x" if estimate else "")
            said += f" at {PurePath(place['file']).name}:{place['line']}" if place else ""
        notes = [self.result["error"]] if "error" in self.result else []
        if self.gain and self.case.kinds:
            notes.append(f"twin {self.gain:.1f}x" + " (too little)" * (self.gain < CLEARLY_FASTER))
        if not self.is_right and self.case.kinds:
            notes.append(f"planted: {self.case.kinds} {self.result['lines'] or ''}".strip())
        mark = "ok" if self.is_right else "MISS"
        return f"{mark:5}{self.case.name:32}{said:50} {'; '.join(notes)}".rstrip()


def score(folder, name, result):
    answer = CliRunner().invoke(gputui, ["why", str(folder / f"{name}.gpd"), "--json"])
    causes = json.loads(answer.stdout)["causes"] if answer.exit_code == 0 else None
    return Score(CASES[name], result, causes)


def figures(scores):
    """Each as its text, and whether it is met. A job that failed counts as a miss."""

    def share(text, flags, least):
        return f"{text}: {sum(flags)} of {len(flags)}", sum(flags) >= least * len(flags)

    slow = [it for it in scores if it.case.kinds]
    healthy = [it.is_right for it in scores if not it.case.kinds]
    on_host = [it.is_close for it in slow if it.case.kinds.split()[-1] in HOST_KINDS]
    if slow:
        yield share("the first cause is the planted one", [it.is_right for it in slow], FOUND_FROM)
    if healthy:
        yield share("healthy jobs without a cause", healthy, 1)
    if on_host:
        yield share(f"host-side estimates within {CLOSE_WITHIN}x of the twin", on_host, CLOSE_FROM)
