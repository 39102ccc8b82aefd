"""Any range of any recording gets an answer that can be printed."""

import json
import random

import click
import numpy as np
import pytest

from gputui.analysis.causes import Cause, Explanation, Kind, Location, explain, explain_all
from gputui.reports.causes import explanation_json, write_explanation
from gputui.reports.tables import TextWriter
from tests.analysis.causes.simulation import BUSY_WORKER, TINY, TRAINING, Rank, recorded, why
from tests.analysis.causes.test_gpu import PRODUCT, traced
from tests.analysis.causes.test_host import PLANTED, STARVED, STEP
from tests.analysis.causes.test_ranks_and_hangs import LOCKED, SPINS
from tests.analysis.loads import between
from tests.support.shared import REPOSITORY
from tests.support.timelines import make_timeline, wandering_timeline


def explanation_text(explanation, width=100):
    write_explanation(out := TextWriter(width), explanation)
    return "\n".join(out.lines)


def random_timeline(chance):
    if chance.random() < 0.25:
        holes = np.random.default_rng(0).choice([np.nan, 0, 40, 100], 13)
        return chance.choice(
            [
                wandering_timeline(13, gpus=2),
                make_timeline({"gpu_util_pct": holes}),
                make_timeline({"power_w": holes}),
            ]
        )
    parts = [*STARVED, *PLANTED.values()]
    ranks = [
        Rank(
            [STEP[0], *chance.sample(parts, 3)],
            after=chance.choice([None, None, (2, LOCKED), (0, SPINS)]),
            gpu=chance.randrange(2),
            workers=[BUSY_WORKER] * chance.randrange(3),
            cores=chance.choice([0, 1]),
            rates=chance.choice([{}, {"main_queued_s": 0.9}]),
        )
        for _ in range(chance.randint(1, 3))
    ]
    settings = {
        "hertz": chance.choice([0, 2, 10]),
        "age": chance.choice([0, 600]),
        "allowed": chance.choice([None, 1, 16]),
    }
    timeline = recorded(
        *ranks,
        seconds=12,
        kernels=chance.choice([{}, TINY, TRAINING]),
        wrapped=chance.random() < 0.5,
        **settings,
    )
    return traced(timeline, {PRODUCT: 5000}) if chance.random() < 0.3 else timeline


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(16))
def test_every_figure_is_a_number_in_its_range(seed):
    chance = random.Random(seed)
    timeline = random_timeline(chance)
    for _ in range(4):
        edges = sorted(round(chance.uniform(0, 12), chance.randrange(3)) for _ in range(4))
        parts = [between(*edges[:2]), between(edges[2] + 0.01, edges[3] + 0.01)]
        spans = chance.choice(
            [[timeline.span], [between(edges[0], edges[3])], parts, [between(3, 3)]]
        )
        for found in [explain(timeline, spans), *explain_all(timeline, spans)]:
            assert "nan" not in explanation_text(found)
            json.dumps(explanation_json(found), allow_nan=False)
            assert all(0.1 <= cause.share <= 1 for cause in found.causes)


def test_the_answer_reads_as_in_the_manual():
    found = why(Rank(STARVED, workers=[BUSY_WORKER] * 6, cores=0.9))
    shown = (REPOSITORY / "docs/why.md").read_text().split("```")[1].removeprefix("text\n")
    assert click.unstyle(explanation_text(found)) + "\n" == shown


def test_a_jobs_own_text_cannot_reach_the_terminal():
    place = Location("/a/\x1b[2J.py", 1, "f\x07", "x = '\x1b]0;title\x07'" + "y" * 500)
    cause = Cause(Kind.GIL, "the thread '\x1b[31m' holds it", "Move it.", 0.5, 2, place, ("\x9b",))
    lines = click.unstyle(explanation_text(Explanation("Slow.", (cause,)), 60)).splitlines()
    assert all(line.isprintable() and len(line) <= 60 for line in lines)


def test_the_manual_lists_every_kind():
    manual = (REPOSITORY / "docs/why.md").read_text()
    assert [kind for kind in Kind if f"`{kind}`" not in manual] == []
