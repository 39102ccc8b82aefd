"""`gputui free`, with real launches on the stand-in driver."""

import os
import shutil
import signal
import sys
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest

from tests.sampling.waiting import until
from tests.standin.busy_machine import launched
from tests.support.shared import GPUTUI, with_gpus
from tests.support.shell import finish, has_ended

SHOW = "sh", "-c", 'echo "$CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER"'
SHOW_AND_STAY = "sh", "-c", "echo $CUDA_VISIBLE_DEVICES; exec sleep 60"


@pytest.fixture(autouse=True)
def _unlimited(monkeypatch):
    for name in [it for it in os.environ if it.startswith(("CUDA_", "SLURM_"))]:
        monkeypatch.delenv(name)


def machine(gpus, *free, **options):
    """The others work, for this test's process."""
    words = with_gpus(gpus, hold="bf16-matmul", **options)[:-1]
    return [*words, *(word for it in free for word in ("--free", str(it))), "--"]


def test_it_prints_the_same_free_gpus_each_time(shell):
    asked = f"{GPUTUI} free -n 2; a=$({GPUTUI} free -n 2); echo $a; {GPUTUI} free -n 3"
    job = shell.spawn([*machine(4, 1, 2, 3), "sh", "-c", asked])
    assert finish(job) == (0, "1,2\n1,2\n1,2,3\n", "")


def test_too_few_says_who_has_them(shell):
    status, out, err = shell.run("free", "-n", "2", before=machine(2, 1))
    lead, first, second = err.splitlines()
    assert (status, out, lead) == (1, "", "gputui: cannot find 2 free GPUs")
    assert first.startswith(f"  GPU 0: working: {psutil.Process().username()} ")
    assert second.startswith("  GPU 1: free; 79.")


def test_min_memory_shares_only_when_it_must(shell):
    assert shell.run("free", "--min-memory", "1G", before=machine(2, 1)) == (0, "1\n", "")
    status, out, err = shell.run("free", "-n2", "--min-memory", "1G", before=machine(2, 1))
    assert (status, out) == (0, "0,1\n")
    assert err.startswith("gputui: sharing GPU 0: working")


@pytest.mark.parametrize("words", [("-n", "3"), ("--min-memory", "80GiB")])
def test_it_does_not_wait_for_what_cannot_come(shell, words):
    status, out, err = shell.run("free", "--wait", *words, before=machine(2, 0, 1))
    assert (status, out, "waiting would not help" in err) == (1, "", True)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (("--min-memory", "40"), "write it like 40GiB"),
        (("-n", "0"), "whole number"),
        (("2",), "write -n 2"),
        (("--host", "a", "--", "true"), "ssh HOST gputui free"),
    ],
)
def test_mistakes(gputui, words, reason):
    done = gputui("free", *words)
    assert (done.status, done.out, reason in done.err) == (2, "", True)


def test_the_command_takes_its_place(shell):
    job = shell.start("free", "sh", "-c", f"echo $$; {SHOW[2]}; exit 7", before=machine(2, 1))
    assert finish(job)[:2] == (7, f"{job.pid}\n1 PCI_BUS_ID\n")
    job = shell.start("free", "--", "sh", "-c", "kill -PIPE $$", before=machine(1, 0))
    assert finish(job)[0] == -signal.SIGPIPE
    assert shell.run("free", "--wait", "--", "no-such-program", before=machine(1))[0] == 127


def test_it_keeps_to_the_variable(shell, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,GPU-00000002")
    assert shell.run("free", before=machine(3, 1, 2))[:2] == (0, "2\n")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    status, _, err = shell.run("free", before=machine(3, 1, 2))
    assert (status, "CUDA_VISIBLE_DEVICES= allows no GPU" in err) == (1, True)


def test_a_mig_instance_goes_by_its_uuid(shell):
    out = shell.run("free", "--min-memory", "1G", "--", *SHOW, before=machine(1, 0, fault="mig"))[1]
    assert out.startswith("MIG-00000000-0001-")


def test_launches_at_once_differ_until_one_dies(shell):
    jobs = [shell.start("free", "--", *SHOW_AND_STAY, before=machine(3, 0, 1, 2)) for _ in range(3)]
    given = [job.stdout.readline() for job in jobs]
    assert sorted(given) == ["0\n", "1\n", "2\n"]
    status, _, err = shell.run("free", "--min-memory", "1G", before=machine(3, 0, 1, 2))
    assert (status, f"reserved for your process {jobs[0].pid}" in err) == (1, True)
    jobs[1].kill()
    until(lambda: has_ended(psutil.Process(jobs[1].pid)))
    assert shell.run("free", before=machine(3, 0, 1, 2))[:2] == (0, given[1])


def test_launches_by_substitution_differ_too(shell):
    line = f"g=$({GPUTUI} free) && CUDA_VISIBLE_DEVICES=$g exec sh -c '{SHOW_AND_STAY[2]}'"
    jobs = [shell.spawn([*machine(2, 0, 1), "sh", "-c", line]) for _ in range(3)]
    given = [job.stdout.readline() for job in jobs]
    assert sorted(given) == ["", "0\n", "1\n"]
    assert shell.run("free", before=machine(2, 0, 1))[0] == 1
    jobs[given.index("1\n")].kill()
    assert shell.run("free", before=machine(2, 0, 1))[:2] == (0, "1\n")


def run_script(shell, script, *free):
    """Its jobs outlive it only until the test closes their input."""
    script = f"exec 3<&0; job() {{ exec $1 sort <&3 >/dev/null 2>&1; }}; {script}"
    job = shell.spawn([*machine(4, *free), "bash", "-c", script], stdin=PIPE)
    job.wait(60)
    return finish(job)[1:]


@pytest.mark.parametrize(
    ("first", "call", "given"),
    [
        ("", "free", "0;1;2;3;"),
        ("export CUDA_VISIBLE_DEVICES=1,3;", "free || true", "1;3;;;"),
    ],
)
def test_an_exported_answer_does_not_limit_the_next(shell, first, call, given):
    step = f'export CUDA_VISIBLE_DEVICES=$({GPUTUI} {call}); printf "$CUDA_VISIBLE_DEVICES;"; job &'
    assert run_script(shell, f"{first} for i in 1 2 3 4; do {step} done", 0, 1, 2, 3)[0] == given


@pytest.mark.parametrize("call", [f"timeout 60 {GPUTUI} free", f"{GPUTUI} free -- echo ran"])
def test_where_an_exported_answer_is_a_limit_its_gpu_is_not_given_again(shell, call):
    script = f"export CUDA_VISIBLE_DEVICES=$({GPUTUI} free); job & {call}; echo $?"
    out, err = run_script(shell, script, 0, 1)
    assert out == "1\n"
    assert "CUDA_VISIBLE_DEVICES=0 allows 1 GPU\n  GPU 0: reserved for your process" in err


def test_launches_share_out_an_exported_answer(shell):
    launch = f"{GPUTUI} free -- sh -c 'echo $CUDA_VISIBLE_DEVICES; exec sort' <&3"
    script = f"export CUDA_VISIBLE_DEVICES=$({GPUTUI} free -n2); {{ {launch} & {launch} & }}"
    assert sorted(run_script(shell, f"{script} | head -2", 1, 2, 3)[0].split()) == ["1", "2"]


def test_a_shell_that_was_started_with_one_gpu_gives_it_once(shell, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    script = f"g=$({GPUTUI} free); CUDA_VISIBLE_DEVICES=$g job & {GPUTUI} free; echo $g $?"
    assert run_script(shell, script, 0, 1)[0] == "1 1\n"


@pytest.mark.skipif(not shutil.which("setsid"), reason="it needs setsid")
@pytest.mark.parametrize(
    "launch",
    [
        f"{GPUTUI} free -- setsid -f sort <&3",
        f"g=$({GPUTUI} free); CUDA_VISIBLE_DEVICES=$g job setsid &",
        f"(g=$({GPUTUI} free); CUDA_VISIBLE_DEVICES=$g job 'setsid -f')",
    ],
)
def test_a_detached_launch_keeps_its_gpu(shell, launch):
    assert run_script(shell, f"{launch}\n{GPUTUI} free", 1, 2)[0] == "2\n"


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("words", [(), ("--min-memory", "1G")])
def test_it_names_a_job_that_is_slow_to_read(shell, tmp_path, monkeypatch, words):
    with launched("pretrain", [0, 0], tmp_path) as pids:
        launcher = psutil.Process(int(pids[0].partition("@")[0])).ppid()
        (procfs := tmp_path / "proc").mkdir()
        for entry in Path("/proc").iterdir():
            (procfs / entry.name).symlink_to(entry)
        (slow := procfs / str(launcher)).unlink()
        slow.mkdir()
        for entry in Path(f"/proc/{launcher}").iterdir():
            (slow / entry.name).symlink_to(entry)
        (slow / "cmdline").unlink()
        os.mkfifo(slow / "cmdline")
        monkeypatch.setenv("GPUTUI_PROCFS", str(procfs))
        answer = f'while exec 3>"$0"; do sleep 0.4; cat /proc/{launcher}/cmdline >&3; exec 3>&-'
        shell.spawn(["sh", "-c", f"{answer}; sleep 0.05; done", slow / "cmdline"])
        err = shell.run("free", *words, before=machine(1, pids=pids))[2]
    assert err.count("(job ") == err.count(f"pretrain.py (job {launcher})") == 1


def test_questions_at_once_reserve_nothing(shell):
    jobs = [shell.start("free", before=machine(1, 0)) for _ in range(2)]
    assert [finish(job)[:2] for job in jobs] == [(0, "0\n")] * 2


def test_a_job_shares_out_what_it_was_given(shell):
    inner = f"{GPUTUI} free -- sh -c '{SHOW_AND_STAY[2]}'"
    script = f"{inner} & {inner}"
    job = shell.start("free", "-n2", "--", "sh", "-c", script, before=machine(3, 1, 2))
    assert {job.stdout.readline(), job.stdout.readline()} == {"1\n", "2\n"}


def test_a_damaged_list_of_reservations_is_no_obstacle(shell):
    assert shell.run("free", before=machine(1, 0))[0] == 0
    path = Path(os.environ["GPUTUI_RUNTIME_DIR"], "reservations")
    path.write_bytes(path.read_bytes()[:30])
    assert shell.run("free", before=machine(1, 0))[:2] == (0, "0\n")


def test_it_waits_until_a_job_ends_or_ctrl_c(shell):
    first = shell.start("free", "--", *SHOW_AND_STAY, before=machine(1, 0))
    first.stdout.readline()
    patient, impatient = (shell.start("free", "--wait", before=machine(1, 0)) for _ in range(2))
    for job in patient, impatient:
        assert job.stderr.readline() == "gputui: waiting for 1 free GPU\n"
    sampler = shell.sampler_of(impatient)
    impatient.send_signal(signal.SIGINT)
    status, out, err = finish(impatient)
    assert (status, out, "Traceback" in err) == (130, "", False)
    until(lambda: has_ended(sampler))
    first.kill()
    status, out, err = finish(patient)
    assert (status, out, "waiting" in err) == (0, "0\n", False)


def test_it_finds_the_host_that_has_enough(shell, network, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # It is about this machine.
    for name, free in ("one", 0b001), ("two", 0b110):
        server = network.add(name, gpus=3)
        server.stop()
        config = server.home / "sshd_config"
        config.write_text(config.read_text().replace("STANDIN_FREE=0", f"STANDIN_FREE={free}"))
        server.start()
    status, out, err = shell.run("free", "-n2", "--host", "one,two,down")
    assert (status, out, err.splitlines()[-1]) == (0, "1,2\n", "gputui: on two")
    assert err.startswith("gputui: down: ")
    assert shell.run("free", "-n2", "--host", "one,two", "--with-host") == (0, "two 1,2\n", "")
    status, out, err = shell.run("free", "-n3", "--host", "one,two")
    assert (status, out, "  one GPU 0: free" in err) == (1, "", True)
