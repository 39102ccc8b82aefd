"""`gputui why` on real processes beside the simulated GPU, and on files."""

import json
import signal
import sys
from pathlib import Path

import pytest

from gputui.model.stacks import Inspection
from tests.golden.test_stacks import GOLDEN
from tests.sampling.waiting import until
from tests.support.needs import readable_stacks
from tests.support.shared import STANDIN, with_gpus
from tests.support.shell import finish, python, timeline_of

JOBS = STANDIN.with_name("simulated_jobs.py")
DEMO = Path(__file__).parents[2] / "gputui/demo.gpd"
PLANTED = "time.sleep(3 * STEP_S)  # cause"


@pytest.fixture
def simulated(tmp_path):
    return [*with_gpus()[:-1], "--simulate", str(tmp_path / "gpus"), "--"]


def samples_in(name="run.gpd"):
    return len(list(timeline_of(name).stacks.samples(0, 2**33)))


def test_it_finds_your_job_names_its_line_and_keeps_the_recording(shell, simulated, gputui):
    readable_stacks()
    job = shell.spawn([*simulated, sys.executable, JOBS, "waiting", "600"])
    why = shell.start("why", str(job.pid), "-d", "1h", "-o", "run.gpd", "--json", before=simulated)
    until(lambda: samples_in() > 60 and timeline_of().span.duration > 5)
    why.send_signal(signal.SIGINT)
    status, out, err = finish(why)
    assert (status, job.poll()) == (0, None), err
    assert json.loads(out)["causes"][0]["location"]["source"] == PLANTED
    assert json.loads(gputui("why", "run.gpd", "--json").out) == json.loads(out)
    status, out, _ = shell.run("why", "-d", "200ms", "--json", before=simulated)
    assert (status, json.loads(out)["job"]["name"]) == (0, "simulated_jobs.py")


def test_around_a_command_it_passes_all_through_and_answers_last_on_stderr(
    shell, tmp_path, monkeypatch
):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("GPUTUI_CUPTI", "nowhere")  # Or the tracer would be built.
    other = with_gpus(hold="cpu-starved", pids=[shell.spawn(["sleep", "600"]).pid])
    command = python("import sys; print(sys.argv[1:]); sys.exit(7)")
    status, out, err = shell.run(
        "why", "--json", "--", *command, "--json", "-d", "--", before=other
    )
    answer = json.loads(err.splitlines()[-1])
    assert (status, out, answer["causes"]) == (7, "['--json', '-d', '--']\n", [])
    assert answer["headline"] == "The command was not seen on a GPU."
    assert answer["unseen"] == []
    assert not any(scratch.glob("gputui-*"))


def test_with_a_duration_it_answers_while_the_command_runs_on(shell, simulated, monkeypatch):
    monkeypatch.setenv("GPUTUI_CUPTI", "nowhere")
    command = sys.executable, JOBS, "waiting", "600"
    why = shell.start(
        "why", "-d", "2s", "-o", "run.gpd", "--json", "--", *command, before=simulated
    )
    assert "No kernels were traced" in json.loads(why.stderr.readline())["unseen"][0]
    assert why.poll() is None
    assert any(isinstance(it, Inspection) for it in timeline_of().stacks.between(0, 2**33))
    why.terminate()
    status, _, err = finish(why)
    assert (status, "causes" in err) == (-signal.SIGTERM, False)


def test_among_several_jobs_it_lists_the_choices(shell):
    pids = [shell.spawn(["sleep", "600"]).pid for _ in range(2)]
    status, out, err = shell.run("why", before=with_gpus(2, pids=pids))
    first, _, *rows = err.splitlines()
    assert (status, out, "you have 2 jobs on a GPU" in first) == (1, "", True)
    assert [int(row.split()[0]) for row in rows] == pids


def test_a_file_of_several_jobs_says_which_it_took_and_takes_another(gputui):
    status, out, err = gputui("why", DEMO, "--json")
    assert (status, json.loads(out)["job"]["id"]) == (0, "2269")
    assert "this is job 2269; --job chooses another: 2217 (explore.py)" in err
    _, out, err = gputui("why", DEMO, "--job", "2316", "--json")
    assert (json.loads(out)["job"]["name"], err) == ("finetune.py", "")


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["99999999999"], "there is no process 99999999999"),
        (["0"], "there is no process 0"),
        (["sh", "-c", "true"], "write: gputui why -- sh "),
        (["train.py", "--lr", "3"], "write: gputui why -- python train.py "),
        (["--"], "name a command"),
        (["1", "--", "true"], "only one of"),
        (["1", "--from", "3s"], "a range is for a FILE"),
        ([GOLDEN, "-d", "3s"], "for a running job"),
        (["--host", "a"], "chooses among a FILE's hosts"),
        (["-o", "why.json"], "name a .gpd file"),
        (["-o", GOLDEN], "exists; choose another name, or use --force"),
    ],
)
def test_a_mistake_is_named(gputui, words, told):
    status, out, err = gputui("why", *words)
    assert (status != 0, out, told in err, err.count("\n")) == (True, "", True, 1), err


@pytest.mark.parametrize("columns", [60, 90])
def test_the_answer_is_as_wide_as_columns_says(gputui, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    assert columns - 10 < max(map(len, gputui("why", DEMO).out.splitlines())) <= columns


def test_it_takes_the_options_for_logs(gputui):
    Path("log.csv").write_text("0, 40\n" * 30)
    hints = "--columns", "index,utilization.gpu", "--log-interval", "2s"
    answer = json.loads(gputui("why", "log.csv", *hints, "--json").out)
    assert (answer["waiting"], answer["judged_s"]) == (0.6, pytest.approx(58, abs=4))
