"""Labels in floods, from several ranks and strangers, and to several gputuis."""

import json
import os
import re
import time
import urllib.request
from subprocess import PIPE

import pytest

from gputui.control.client import running_ids
from gputui.control.sender import LabelSender
from gputui.model.labels import LabelMerger, Sender
from tests.sampling.waiting import TIMEOUT_S, until
from tests.support.shared import with_gpus
from tests.support.shell import finish, label_names, python, timeline_of

END = '{"do": "end", "id": "%d"}\n'
LOOP = """
import gputui, os, sys, time
for step in range({}):
    with gputui.label(f"step {{step}}"):
        pass
"""


def losses():
    return [event.text for event in timeline_of().events if event.kind == "dropped"]


def test_those_of_a_tight_loop_are_kept(shell):
    """Ten times what a socket holds."""
    job = shell.start("record", "-o", "run.gpd", "--", *python(LOOP.format(20_000)))
    assert (job.wait(300), len(set(label_names())), losses()) == (0, 20_000, [])


def test_those_past_the_backlog_are_counted_and_told(shell):
    job = shell.record()
    (sampler := shell.sampler_of(job)).suspend()
    sender = LabelSender(backlog_bytes=10_000)
    for step in range(2000):
        begin = json.dumps({"do": "begin", "id": str(step), "name": "step"}) + "\n"
        sender.send(sender.send(running_ids(), begin, optional=True), END % step)
    sampler.resume()
    assert sender.flush(TIMEOUT_S) == shell.run("stop")[0] == 0
    sender.forget()
    (told,) = losses()
    lost = int(re.search(r"([\d,]+) labels left out", told)[1].replace(",", ""))
    assert (lost + len(label_names()), told in finish(job)[2]) == (2000, True)


@pytest.mark.parametrize("end", ["time.sleep(0.5); os._exit(0)", ""], ids=["killed", "gives up"])
def test_no_label_is_stretched_over_those_that_a_program_could_not_send(shell, end):
    job = shell.record()
    (sampler := shell.sampler_of(job)).suspend()
    loop = "import gputui; (outer := gputui.label('outer')).__enter__()" + LOOP.format(5000)
    _, _, err = finish(shell.spawn(python(f"{loop}print(time.time(), file=sys.stderr)\n{end}")))
    sampler.resume()
    assert "may be missing" in until(losses)[0]
    assert shell.run("stop")[0] == 0
    labels = timeline_of().labels.values()
    assert max(label.end for label in labels) < float(err.split()[0]) + 0.4
    if not end:
        assert err.endswith(f"labels not sent: {5001 - len(labels):,}\n")


def test_the_command_goes_to_every_recorder_and_server(shell):
    shell.record(name="one.gpd")
    shell.record("--", "cat", name="two.gpd", stdin=PIPE)
    server = shell.start("serve", "--port", "0", before=with_gpus(1))
    url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
    assert shell.run("label", "to all") == (0, "", "")
    until(lambda: label_names("one.gpd") == label_names("two.gpd") == ["to all"])
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    until(lambda: "to all" in opener.open(f"{url}/dashboard/state?gpu=0&last=1m").read().decode())


def test_a_wrapping_recording_takes_python_labels_only_from_its_own_command(shell):
    program = "import gputui\nwith gputui.label({!r}): print(flush=True); input()"
    own = "env", "-u", "GPUTUI_RECORDER", *python(program.format("own"))
    job = shell.record("--", *own, stdin=PIPE)
    shell.record(name="all.gpd")
    stranger = shell.spawn(python(program.format("stranger")), stdin=PIPE)
    until(lambda: label_names() and "stranger" in label_names("all.gpd"))
    for one in (stranger, job):
        one.communicate("\n")
    assert label_names() == ["own"]


def test_the_same_label_from_four_ranks_is_one(shell):
    program = """
import gputui, multiprocessing as mp
def rank(barrier):
    for name in ("epoch 0", "step", "step"):
        with gputui.label(name):
            barrier.wait()
barrier = (fork := mp.get_context("fork")).Barrier(4)
for process in [fork.Process(target=rank, args=[barrier]) for _ in range(4)]:
    process.start()
"""
    assert shell.run("record", "-o", "run.gpd", "--", *python(program))[0] == 0
    assert sorted(label_names()) == ["epoch 0", "step", "step"]


def test_so_is_the_same_command_from_each_rank(shell):
    shell.record()
    for words in (["epoch 0"], ["--mark", "saved"], ["--end"], ["--mark", "saved"]):
        for rank in "01":
            assert shell.run("label", *words, env={**os.environ, "RANK": rank}) == (0, "", "")
    assert shell.run("stop")[0] == 0
    assert label_names() == ["epoch 0", "saved", "saved"]


def test_ranks_that_are_read_one_after_the_other_still_share_each_step():
    found = {}
    labels = LabelMerger(lambda label: found.update({label.id: label}))
    for rank in (1, 0, 2):
        sender = Sender()
        for start in (10, 20, 30):
            labels.begin(f"{rank} {start}", "step", start + rank, sender)
            labels.end(f"{rank} {start}", start + rank + 7, sender)
    assert [(it.start, it.end) for it in found.values()] == [(10, 19), (20, 29), (30, 39)]


def test_a_recording_that_ends_during_a_flood_says_so_and_stretches_no_label(shell):
    job = shell.record("-d", "3s")
    sender, long_ago = LabelSender(), time.monotonic() - 100
    begin = {"do": "begin", "id": "a", "name": "old", "at": long_ago}
    sender.send(running_ids(), json.dumps(begin) + "\n")
    while job.poll() is None:
        sender.send(running_ids(), json.dumps({"do": "end", "id": "b", "at": long_ago + 2}) + "\n")
        time.sleep(0.005)
    sender.forget()
    (label,) = timeline_of().labels.values()
    assert label.end - label.start == pytest.approx(2, abs=0.5)
    assert "the recording ended while labels were waiting" in finish(job)[2]
