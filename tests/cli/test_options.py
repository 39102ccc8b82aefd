"""Options for sampling, given to a command that only reads a recording."""

from itertools import takewhile

import pytest

from tests.reports.runs import NINE_LOADS


def test_export_says_that_it_writes_every_gpu(shell):
    assert "always writes every GPU; leave out --gpus" in shell.refusal(
        "export", NINE_LOADS, "--gpus", "0"
    )


@pytest.mark.parametrize(("options", "warnings"), [(["--no-gpm"], 1), ([], 0)])
def test_serving_a_file_warns_of_no_gpm_only_if_it_was_typed(shell, monkeypatch, options, warnings):
    monkeypatch.setenv("GPUTUI_GPM", "0")
    job = shell.start("serve", NINE_LOADS, "--port", "0", *options)
    before = list(takewhile(lambda line: not line.startswith("gputui: serving"), job.stderr))
    assert before == ["gputui: warning: --gpm and --no-gpm change nothing in a FILE\n"] * warnings
    assert job.poll() is None
