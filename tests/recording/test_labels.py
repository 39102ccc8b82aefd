"""`gputui label`, and how it finds its recorder."""

import shlex

import pytest

from tests.sampling.waiting import until
from tests.support.shared import GPUTUI
from tests.support.shell import finish, label_names, python, timeline_of


def test_phases_follow_each_other_and_a_mark_is_an_instant(shell):
    job = shell.record("-i", "1h")
    for arguments in (["epoch 1"], ["--mark", "saved"], ["époque 2"], ["--end"], ["last"]):
        assert shell.run("label", *arguments) == (0, "", "")
    assert "at most 200" in shell.refusal("label", "x" * 100_000)
    assert shell.run("stop")[0] == finish(job)[0] == 0
    timeline = timeline_of()
    first, mark, second, last = timeline.labels_within(timeline.span)
    assert label_names() == ["epoch 1", "saved", "époque 2", "last"]
    assert first.start < mark.start == mark.end < first.end == second.start
    assert second.end < last.start < last.end == timeline.span.end


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "give the label's text"), (["a", "--end"], "neither"), (["a"], "no recorder or monitor")],
)
def test_mistakes(shell, arguments, words):
    assert words in shell.refusal("label", *arguments)


def test_with_several_recorders_it_says_how_to_choose(shell):
    one, two = shell.record(name="one.gpd"), shell.record(name="two.gpd")
    err = shell.refusal("stop")
    assert all(word in err for word in ("--to", "one.gpd", "two.gpd", str(one.pid)))
    assert "these are" in shell.refusal("label", "a", "--to", "three.gpd")
    assert "no phase is running" in shell.refusal("label", "--end", "--to", "one.gpd")
    assert shell.run("label", "by file", "--to", "one.gpd")[0] == 0
    assert shell.run("stop", "--to", str(one.pid))[0] == 0
    assert shell.run("label", "the only one")[0] == 0
    until(lambda: label_names("two.gpd") == ["the only one"])
    assert (label_names("one.gpd"), finish(one)[0], two.poll()) == (["by file"], 0, None)


def test_inside_wrapped_commands_it_reaches_those_recordings_and_no_other(shell):
    bystander = shell.record(name="other.gpd")
    gputui = shlex.quote(GPUTUI)
    script = f"{gputui} label --mark outside; {gputui} record -o inner.gpd -- {gputui} label inside"
    assert shell.run("record", "-o", "outer.gpd", "--", "sh", "-c", script)[0] == 0
    bystander.terminate()
    finish(bystander)
    assert label_names("outer.gpd") == ["outside", "inside"]
    assert (label_names("inner.gpd"), label_names("other.gpd")) == (["inside"], [])


def test_it_does_not_fall_back_on_a_stranger_when_its_own_recording_has_ended(shell, monkeypatch):
    shell.record()
    monkeypatch.setenv("GPUTUI_RECORDER", "0")
    assert "has ended" in shell.refusal("stop")


def test_a_label_that_finds_its_recording_gone_does_not_fail_the_job(shell):
    gputui = shlex.quote(GPUTUI)
    script = f"{gputui} stop; {gputui} label late; {gputui} label --end; echo ran"
    status, out, err = shell.run("record", "-o", "run.gpd", "--", "sh", "-ec", script)
    assert (status, out, "the label was not recorded" in err) == (0, "ran\n", True)


def test_without_a_private_folder_it_records_and_says_what_will_not_work(
    shell, monkeypatch, tmp_path
):
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    monkeypatch.setenv("GPUTUI_RUNTIME_DIR", str(tmp_path / "open"))
    status, _, err = shell.run("record", "-d", "100ms", "-o", "run.gpd")
    assert (status, "others can use" in err, len(timeline_of()) > 0) == (0, True, True)


def test_the_entry_point_sends_plain_labels_without_click_and_hands_on_the_rest(shell):
    def run(*arguments):
        program = (
            "import sys, gputui.cli.entry as entry; entry.main(); print('click' in sys.modules)"
        )
        return finish(shell.spawn([*python(program), "label", *arguments]))

    assert run("a") == shell.run("label", "a")
    shell.record()
    for arguments in (["a"], ["b", "--mark"], ["--mark"], ["--end"]):
        assert run(*arguments) == (0, "False\n", "")
    assert run("--", "-c")[0] == 0
    assert "neither" in run("--end", "a")[2]
    until(lambda: label_names() == ["a", "b", "mark", "-c"])


def test_the_command_imports_nothing_heavy(shell, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = {line.split("|")[-1].strip() for line in shell.run("label", "a")[2].splitlines()}
    assert "gputui.control.client" in imported
    assert not imported & {"numpy", "psutil", "asyncio", "msgpack", "textual"}
