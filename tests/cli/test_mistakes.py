"""What people type by mistake gets one line with the remedy, and help is whole."""

import re
from pathlib import Path

import pytest

from gputui.cli.main import COMMANDS
from tests.reports.runs import NINE_LOADS


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["help"], "write: gputui --help\n"),
        (["help", "record"], "write: gputui record --help\n"),
        (["version"], "write: gputui --version\n"),
        (["--json"], "--json belongs after a command: status, info, why, report, compare"),
        (["--json", "status"], "put the command first: gputui status"),
        (["reprot", "--json"], "try 'report'"),
        (["--colour"], ": no such option"),
        (["record", "--durtion", "3"], ": no such option --durtion; try --duration (see"),
        (["-i", "fast"], ": --interval: 'fast' is not a duration"),
        (["label", "epoch", "3"], "gputui label 'epoch 3'"),
        (["stop", "run.gpd"], "gputui stop --to run.gpd"),
        (["stop", "my run.gpd"], "gputui stop --to 'my run.gpd'"),
        (["record", "--rotate", "1h", "--keep", "0"], "'0' is not a whole number from 1 up"),
        (["kernels", NINE_LOADS, "--top", "0"], "--top: '0' is not a whole number from 1 up"),
        (["record", "run.gpd"], "put -o before it"),
        (["record", "train.py"], "name its interpreter"),
        (["record", "./train.py"], "name its interpreter"),
        (["record", "train.sh"], "write ./train.sh"),
        (["record", "--", "python train.py"], "leave out the quotes"),
        (["record", "--", "SEED=1", "python"], "put `env` before it"),
        (["export", NINE_LOADS, "out.csv"], "put -o before it"),
        (["report", NINE_LOADS, "out.html"], "put -o before it"),
        (["report", NINE_LOADS, "--from", "noon"], "14:05:30"),
        (["report", NINE_LOADS, "--fail-if", "memory > 3"], "max(mem_used_mib)"),
    ],
)
def test_a_mistake_gets_its_remedy(gputui, words, remedy):
    Path("train.py").touch()
    Path("train.sh").touch(0o755)
    done = gputui(*words)
    assert (done.status != 0, done.out, done.err.count("\n")) == (True, "", 1)
    assert remedy in done.err


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_cuts_nothing_short_and_has_no_formula(gputui, command):
    done = gputui(*command.split(), "--help")
    assert done.status == 0
    assert not re.search(r"[a-z]\.\.\.$|\w-$|x>=", done.out, re.MULTILINE)


def test_help_leads_with_every_command(gputui):
    before_options = gputui("--help").out.partition("Options of the screen")[0]
    assert re.findall(r"^  (\w+)  ", before_options, re.MULTILINE) == list(COMMANDS)


@pytest.mark.parametrize("command", ["", "compare", "kernels"])
def test_options_for_logs_have_a_help_of_their_own(gputui, command):
    usual, logs = (gputui(*command.split(), option) for option in ("--help", "--help-logs"))
    assert "--help-logs" in usual.out
    assert logs.status == 0
    for option in "--columns", "--log-interval", "--log-gpus", "--date-order", "--decimal":
        assert (option in usual.out, option in logs.out) == (False, True)
