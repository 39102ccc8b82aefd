"""`gputui label` with no text."""

import time

import pytest

from gputui.control import client, requests
from gputui.model.labels import LabelMerger
from tests.support.shared import GPUTUI
from tests.support.shell import finish, label_names, timeline_of
from tests.support.terminal import Terminal


def stop(shell, recorder):
    shell.run("stop")
    finish(recorder)


@pytest.mark.parametrize("words", [(), ("--to", "run.gpd")])
def test_the_phase_begins_when_it_asked(shell, words):
    recorder, called = shell.record(), time.time()
    with Terminal([GPUTUI, "label", *words], (60, 5)) as terminal:
        terminal.wait_for("Label:")
        asked = time.time()
        terminal.read(0.3)
        terminal.type(" época 3 \r")
        assert terminal.wait_for_exit() == 0
    stop(shell, recorder)
    (label,) = timeline_of().labels.values()
    assert (label.name, called < label.start < asked + 0.05) == ("época 3", True)


def test_nothing_and_ctrl_c_add_no_label(shell):
    recorder = shell.record()
    for typed, status in (" \r", 0), ("\x04", 0), ("half\x03", 130):
        with Terminal([GPUTUI, "label"], (60, 5)) as terminal:
            terminal.wait_for("Label:")
            terminal.type(typed)
            assert (terminal.wait_for_exit(), "Traceback" in terminal.text) == (status, False)
    stop(shell, recorder)
    assert label_names() == []


def test_it_does_not_ask_in_vain():
    with Terminal([GPUTUI, "label"], (100, 5)) as terminal:
        assert terminal.wait_for_exit() == 1
        assert ("no recorder" in terminal.text, "Label:" in terminal.text) == (True, False)


def test_typing_may_take_longer_than_a_stamp_is_trusted(shell):
    recorder, now = shell.record(), time.time()
    late = requests.BeginPhase("a", "late", time.monotonic() - 700, None, 700.0)
    client.send(client.running_ids()[0], late)
    stop(shell, recorder)
    (label,) = timeline_of().labels.values()
    assert label.start == pytest.approx(now - 700, abs=1)


def test_phases_that_came_meanwhile_stay_whole():
    labels = {}
    merger = LabelMerger(lambda it: labels.update({it.name: (it.start, it.end)}))
    for name, moment in ("a", 10), ("c", 30), ("d", 40):
        merger.begin_phase(name, name, moment)
    merger.insert_phase("b", "b", 20)
    assert labels == {"a": (10, 20), "b": (20, 30), "c": (30, 40), "d": (40, None)}
    merger.end_phase(60)
    merger.insert_phase("e", "e", 50)
    assert (labels["d"], labels["e"]) == ((40, 50), (50, 60))
