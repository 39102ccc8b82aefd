"""`gputui record -- COMMAND`"""

import fcntl
import os
import pty
import re
import shlex
import signal
import termios
from pathlib import Path
from subprocess import PIPE

import pytest

from gputui.cli.record.summary import run_summary
from gputui.control.protocol import Progress
from gputui.gpd.framing import inflate
from tests.gpd.building import frames_of
from tests.sampling.waiting import TIMEOUT_S, until
from tests.support.shared import GPUTUI, with_gpus
from tests.support.shell import finish, has_ended, python, timeline_of, wait_for_samples
from tests.support.timelines import START, card_beside_integrated_gpu, save

WRAP = "record", "-o", "run.gpd", "--"
ECHO_SIGNALS = """
import os, signal, sys
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
if sys.argv[1:]:
    os.setpgid(0, 0)
print("ready", flush=True)
while (name := signal.Signals(signal.sigwait(wanted)).name) != "SIGTERM":
    print(name, flush=True)
sys.exit(5)
"""


def waiting_job(shell, **options):
    """It echoes a line of its input, and ends with status 3."""
    job = shell.record("--", "sh", "-c", "echo ready; head -n1; exit 3", stdin=PIPE, **options)
    assert job.stdout.readline() == "ready\n"
    return job


def assert_it_ends_by_itself(job):
    out, err = job.communicate("still here\n", TIMEOUT_S)
    assert (job.returncode, out) == (3, "still here\n")
    return err


def test_streams_and_status_pass_through_and_a_summary_follows(shell):
    job = waiting_job(shell, before=with_gpus(2, hold="bf16-matmul"))
    wait_for_samples(3)
    end, first, second = assert_it_ends_by_itself(job).splitlines()
    assert re.fullmatch(r"gputui: sh failed with status 3 at 0:\d\d \([\d: -]+\)", end)
    assert re.fullmatch(rf"gputui: recorded \S+s to {re.escape(str(Path.cwd()))}/run.gpd", first)
    figures = r"mean load 100%, peak memory [\d.]+ GiB, energy ([\d.]+) Wh"
    energy = float(re.fullmatch(rf"gputui: GPU 0,1: {figures}", second)[1])
    assert energy == pytest.approx(2 * 700 * timeline_of().span.duration / 3600, rel=0.3)


def test_the_summary_marks_estimates_and_leaves_an_integrated_gpu_out_of_the_mean(tmp_path):
    path = save(card_beside_integrated_gpu(), tmp_path / "run.gpd")
    _, figures = run_summary([path], Progress(str(path), START, START + 20))
    assert figures == "GPU 0,1: mean load ~90%, peak memory ~300 MiB, energy ~1.00 Wh"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGSEGV])
def test_a_command_that_a_signal_kills_is_passed_on_as_that(shell, number):
    status, _, _ = shell.run(*WRAP, "sh", "-c", f"ulimit -c 0; kill -{int(number)} $$")
    assert (status, timeline_of().warnings) == (-number, [])


def test_signals_are_passed_on(shell):
    job = shell.start(*WRAP, *python(ECHO_SIGNALS))
    assert job.stdout.readline() == "ready\n"
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1):
        job.send_signal(number)
        assert job.stdout.readline() == f"{number.name}\n"
    job.terminate()
    assert finish(job)[0] == 5


@pytest.mark.parametrize("arguments", [(), ("in its own group",)])
def test_ctrl_c_reaches_the_command_once(shell, arguments):
    ours, theirs = pty.openpty()
    job = shell.start(
        *WRAP,
        *python(ECHO_SIGNALS),
        *arguments,
        stdin=theirs,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    assert job.stdout.readline() == "ready\n"
    os.write(ours, b"\x03")
    assert job.stdout.readline() == "SIGINT\n"
    job.terminate()
    assert (job.stdout.read(), finish(job)[0]) == ("", 5)
    os.close(ours)
    os.close(theirs)


def test_a_signal_before_the_command_has_started_keeps_it_from_starting(shell):
    job = shell.start(*WRAP, "touch", "started")
    sampler = shell.sampler_of(job)
    sampler.suspend()
    if Path("run.gpd").exists():
        pytest.skip("the recorder was quicker than this test")
    job.send_signal(signal.SIGINT)
    sampler.resume()
    assert (finish(job)[0], list(Path.cwd().iterdir())) == (-signal.SIGINT, [])


def test_signals_sent_to_a_whole_slurm_job_do_not_end_its_recording(shell):
    job = waiting_job(shell)
    for number in (signal.SIGUSR1, signal.SIGTERM):
        shell.sampler_of(job).send_signal(number)
    wait_for_samples(len(timeline_of()) + 15)
    assert_it_ends_by_itself(job)
    assert ([it.kind for it in timeline_of().events], timeline_of().warnings) == (["exit"], [])


def test_the_command_sees_nothing_of_the_recorder_but_its_variables(shell, monkeypatch):
    for name in ("LC_ALL", "LC_CTYPE", "LANG"):
        monkeypatch.delenv(name, raising=False)
    look = ["sh", "-c", "ls /proc/self/fd; env | sort; grep -E 'Sig(Blk|Ign)' /proc/self/status"]
    bare = finish(shell.spawn(look))[1].splitlines()
    wrapped = shell.run(*WRAP, *look)[1].splitlines()
    ignored = [int(lines.pop().split()[1], 16) & 0x7FFFFFFF for lines in (bare, wrapped)]
    assert ignored[0] == ignored[1]
    changed = {line.split("=")[0] for line in set(bare) ^ set(wrapped)}
    assert changed == {"GPUTUI_RECORDER", "GPUTUI_EXCEPTIONS", "PYTHONPATH"}


def test_commands_that_cannot_run_end_as_in_a_shell(shell):
    Path("script").write_text("exit 4\n")
    assert shell.run(*WRAP, "./absent")[0] == 127
    assert shell.run(*WRAP, "./script")[0] == 126
    assert not Path("run.gpd").exists()
    Path("script").chmod(0o700)
    assert shell.run(*WRAP, "./script")[0] == 4


def test_a_refused_recording_does_not_start_the_command(shell):
    Path("run.gpd").touch()
    assert "exists" in shell.refusal(*WRAP, "echo", "ran")


def test_with_stderr_closed_nothing_leaks_into_stdout(shell):
    line = f"{shlex.join([GPUTUI, *WRAP])} echo ran 2>&-"
    assert finish(shell.spawn(["sh", "-c", line]))[:2] == (0, "ran\n")


def test_a_recorder_that_fails_says_so_and_the_command_runs_on(shell):
    job = waiting_job(shell, before=with_gpus(1))
    sampler = shell.sampler_of(job)
    Path("run.gpd").unlink()
    assert job.stderr.readline().endswith("; the command is not affected\n")
    until(lambda: has_ended(sampler))
    assert "Traceback" not in assert_it_ends_by_itself(job)


def test_stop_ends_the_recording_and_not_the_command(shell):
    job = waiting_job(shell)
    assert shell.run("stop")[0] == 0
    assert (timeline_of().warnings, job.poll()) == ([], None)
    assert "recorded" in assert_it_ends_by_itself(job)


def test_the_commands_own_processes_are_marked_and_their_secrets_masked(shell):
    """The stand-in needs the PIDs beforehand, so gputui is started with a child already there."""
    job = shell.spawn(
        python(f"""
import os, subprocess, sys
wait = [sys.executable, "-c", "print(flush=True); input()", "--token", "hunter2"]
child = subprocess.Popen(wait, stdout=subprocess.PIPE)
child.stdout.readline()
driver = {with_gpus(1, hold="bf16-matmul", pids=[os.getpid()])[:-1]!r}
os.execv(driver[0], [*driver, "--pid", str(child.pid), "--", {GPUTUI!r}, *{WRAP!r}, "true"])
"""),
        stdin=PIPE,
    )
    assert job.wait(TIMEOUT_S) == 0
    job.stdin.close()
    assert "(this command: " in job.stderr.read()
    timeline = timeline_of()
    processes = [usage.process for usage in timeline.processes.at(timeline.span.end)]
    assert {(process.pid == os.getpid(), process.own) for process in processes} == {
        (True, False),
        (False, True),
    }
    pages = [found.fields().get("body") for found in frames_of(Path("run.gpd").read_bytes())]
    stored = b"".join(map(inflate, filter(None, pages)))
    assert (b"--token ***" in stored, b"hunter2" in stored) == (True, False)
