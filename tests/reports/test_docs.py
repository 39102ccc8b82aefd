"""The manual says what the code does."""

import re
import shlex
import shutil

from gputui.analysis.diagnosis import Verdict
from gputui.analysis.findings import NEEDED_METRICS
from gputui.model.catalogue import BUILT_IN
from gputui.model.throttle import BOARD_LIMIT, HELD_DOWN, RELIABILITY, throttle_reasons
from tests.analysis.loads import RECORDINGS
from tests.reports.runs import saved, training
from tests.support.shared import REPOSITORY


def doc(name):
    return (REPOSITORY / "docs" / f"{name}.md").read_text()


def test_every_throttle_bit_is_listed_with_its_name():
    listed = re.findall(r"^\| `(0x\w+)` \| (.*?) \|", doc("metrics"), re.MULTILINE)
    assert sum(int(bit, 16) for bit, _ in listed) == HELD_DOWN | BOARD_LIMIT | RELIABILITY
    assert all(throttle_reasons(int(bit, 16)) == [name] for bit, name in listed)


def test_every_verdict_and_finding_is_explained():
    assert [
        name for name in (*Verdict, *NEEDED_METRICS) if f"`{name}`" not in doc("diagnosis")
    ] == []


def test_every_json_key_is_explained(gputui, tmp_path):
    run = saved(training(), tmp_path)
    commands = ["report"], ["compare", run], ["info", "--metrics"], ["why"], ["health"]
    commands += tuple(["usage", "--by", it] for it in ("job", "gpu"))
    printed = [gputui(*words, run, "--json").out for words in commands]
    assert all(printed)
    explained = set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", doc("json")))))
    assert set(re.findall(r'"([a-z]\w*)":', "".join(printed))) - explained - set(BUILT_IN) == set()


def test_the_walkthrough_shows_what_its_commands_print(gputui, monkeypatch, tmp_path):
    for folder in RECORDINGS, REPOSITORY / "tests/hardware/why/recordings":
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    shown = re.findall(r"^    (.*)", doc("walkthrough"), re.MULTILINE)
    commands = [line for line in shown if re.match("gputui (why|report|compare)", line)]
    outcomes = [gputui(*shlex.split(command)[1:]) for command in commands]
    assert [outcome.status for outcome in outcomes] == [0, 0, 0, 0]
    printed = {line for outcome in outcomes for line in outcome.out.splitlines()}
    assert [line for line in shown if not line.startswith("gputui") and line not in printed] == []
