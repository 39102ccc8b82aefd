"""Grouping into jobs: on made-up /proc trees, and on real process trees."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from itertools import count

import psutil
import pytest

from gputui.analysis.jobs import jobs_within
from gputui.errors import GputuiError
from gputui.importers.loading import load
from gputui.model.processes import Process, Workload
from gputui.sources.jobs import LINGER_S, READS_A_ROUND, JobTracker, environment_of
from gputui.sources.processes import ProcessDirectory, slurm_job
from tests.standin.busy_machine import launched
from tests.support.shared import GPUTUI, with_gpus

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
DOCKER = "0::/system.slice/docker-" + "3f9a1c07be52" + "0" * 52 + ".scope"
SLURM = "0::/system.slice/slurmstepd.scope/job_48211/step_0/user/task_0"
BASE = 5_000_000
"""Added to each made-up PID, so that none is a real one."""


class Machine:
    def __init__(self, root):
        self.root, self.now, self._starts, self._facts = root, 0.0, count(100), {}
        (root / "self").mkdir()
        (root / "stat").write_text("btime 1767261600\n")
        self._tracker = None

    def start(self, pid, parent, command, *, cgroup="0::/", rank=None, **facts):
        (folder := self.root / str(BASE + pid)).mkdir()
        (folder / "cmdline").write_text("\0".join([*command.split(), ""]))
        (folder / "cgroup").write_text(cgroup)
        (folder / "environ").write_text("" if rank is None else f"RANK={rank}\0")
        (folder / "status").write_text(f"Uid:\t{facts.pop('uid', 0)}\t0\t0\t0\n")
        (folder / "cwd").symlink_to("/work")
        name = command.split()[0].rpartition("/")[2][:15]
        usual = {"name": name, "session": 1, "flags": 0, "cpu": 0, "mib": 100}
        self._facts[pid] = usual | {"parent": parent, "start": next(self._starts)}
        self.change(pid, **facts)

    def change(self, pid, **facts):
        it = self._facts[pid] = self._facts[pid] | facts
        pages, ticks = (it["mib"] << 20) // os.sysconf("SC_PAGE_SIZE"), round(it["cpu"] * 100)
        (self.root / f"{BASE + pid}/stat").write_text(
            f"{BASE + pid} ({it['name']}) S {BASE + it['parent']} {it['session']} {it['session']} "
            f"0 0 {it['flags']} 0 0 0 0 {ticks} 0 0 0 20 0 7 0 {it['start']} 0 {pages}" + " 0" * 28
        )
        (self.root / "loadavg").write_text(f"0 0 0 1/1 {next(self._starts)}\n")

    def end(self, pid):
        shutil.rmtree(self.root / str(BASE + pid))

    def read(self, *on_gpus, after=2):
        self.now += after
        self._tracker = self._tracker or JobTracker(lambda: self.now)
        found = self._tracker.read([ProcessDirectory().identify(BASE + pid) for pid in on_gpus])
        return {it.process.pid - BASE: it for it in found}

    def jobs(self, *on_gpus, **options):
        jobs = {}
        for pid, it in self.read(*on_gpus, **options).items():
            jobs.setdefault(it.job.id.removeprefix("50000"), []).append(pid)
        return jobs


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUTUI_PROCFS", str(tmp_path))
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    slurm_job.cache_clear()  # Each test makes up the same processes.
    return Machine(tmp_path)


@pytest.mark.parametrize(
    "above",
    [
        "-bash",
        "/bin/zsh -l",
        "bash --init-file /home/a/setup.sh",
        "tmux new -s a",
        "sshd: a@pts/1",
        "/lib/systemd/systemd --user",
        "python /env/bin/jupyter-lab",
        "python /env/bin/gputui record -- sh run.sh",
    ],
)
def test_a_launch_has_its_script_launcher_ranks_and_workers(machine, above):
    machine.start(10, 1, above)
    machine.start(11, 10, "vim notes")
    machine.start(20, 10, "bash run.sh")
    machine.start(21, 20, "python /env/bin/torchrun train.py")
    for rank in (0, 1):
        machine.start(30 + rank, 21, "python train.py --token abc", session=30 + rank, rank=rank)
    machine.start(40, 30, "python train.py", session=30, flags=0x40, name="pt_data_worker")
    found = machine.read(30, 31)
    roles = {pid: it.role for pid, it in found.items()}
    assert roles == {20: "", 21: "", 30: "rank 0", 31: "rank 1", 40: "loader worker"}
    (job,) = {it.job for it in found.values()}
    assert (job.id, job.name, job.folder) == (str(BASE + 20), "train.py", "/work")
    assert job.command == "python train.py --token ***"


@pytest.mark.parametrize(
    "above",
    [
        "vim t2.py",
        "emacs -nw",
        "/opt/pycharm/jbr/bin/java com.intellij.idea.Main",
        "node /a/server-main.js",
        "some-new-editor",
        "python",
        "python -i setup.py",
        "python /env/bin/ipython t2.py",
        "python -m IPython",
        "python -m ipykernel_launcher -f a.json",
        "python /usr/bin/thonny t2.py",
        "python /opt/pycharm/pydevconsole.py",
    ],
)
@pytest.mark.parametrize("draws", [False, True])
def test_a_job_does_not_take_in_the_editor_that_started_it(machine, above, draws):
    machine.start(10, 1, above)
    machine.start(11, 10, "language-server")
    machine.start(20, 10, "sh -c train")
    machine.start(21, 20, "python t2.py")
    machine.start(30, 10, "python t3.py")
    machine.start(40, 10, "python -c pass")
    editor = [10] * draws
    machine.read(*editor)
    expected = {"20": [20, 21], "30": [30], "40": [40]} | ({"10": editor} if draws else {})
    assert machine.jobs(*editor, 21, 30, 40) == expected


@pytest.mark.parametrize(
    ("parent", "child", "facts"),
    [
        ("timeout 1h python a.py", "python a.py", {}),
        ("make train", "python a.py", {}),
        ("uv run a.py", "python a.py", {}),
        ("python /opt/conda/bin/conda run a.py", "bash /tmp/a", {}),
        ("python -u -X faulthandler sweep.py", "python a.py", {}),
        ("python -m pkg.train", "python -m pkg.train", {}),
        ("python -m pkg.launch", "python a.py", {"rank": 1, "session": 2}),
        ("python -m pkg.train", "python -c from multiprocessing.spawn import spawn_main", {}),
        ("python /env/bin/ipython", "python /env/bin/ipython", {"flags": 0x40}),
        ("python /env/bin/vllm serve", "VLLM::EngineCore", {}),
        ("VLLM::EngineCore", "VLLM::Worker_TP0", {}),
        ("ollama serve", "/usr/bin/ollama runner", {}),
    ],
)
def test_a_job_takes_in_what_is_known_to_be_part_of_a_launch(machine, parent, child, facts):
    machine.start(20, 1, parent)
    machine.start(21, 20, child, **facts)
    assert machine.jobs(21) == {"20": [20, 21]}


def test_two_kernels_and_what_a_compositor_started_are_jobs_of_their_own(machine):
    machine.start(10, 1, "python -m some_server")
    machine.start(11, 10, "python -m ipykernel_launcher -f a.json")
    machine.start(12, 10, "python -m ipykernel_launcher -f b.json")
    machine.start(20, 1, "/usr/bin/gnome-shell")
    machine.start(21, 20, "blender")
    assert machine.jobs(11, 12, 20, 21) == {"11": [11], "12": [12], "20": [20], "21": [21]}


def test_an_id_outlives_the_root_and_a_reused_pid_gets_another(machine):
    machine.start(20, 1, "mpirun a")
    machine.start(21, 20, "a")
    assert machine.jobs(21) == {"20": [20, 21]}
    machine.end(20)
    machine.change(21, parent=1)
    machine.start(20, 1, "b")
    assert machine.jobs(20, 21) == {"20-2": [20], "20": [21]}


def test_a_job_lives_through_a_moment_without_its_gpu_but_not_for_ever(machine):
    machine.start(20, 1, "sh sweep.sh")
    machine.start(21, 20, "python a.py")
    machine.read(21)
    machine.end(21)
    assert machine.jobs(after=30) == {"20": [20]}
    machine.start(22, 20, "python b.py")
    assert {it.job.name for it in machine.read(22).values()} == {"b.py"}
    assert machine.jobs(22) == {"20": [20, 22]}
    assert machine.jobs(after=LINGER_S + 1) == {}


@pytest.mark.parametrize(
    ("cgroup", "workload"),
    [(SLURM, Workload("slurm", "48211")), (DOCKER, Workload("docker", "3f9a1c07be52"))],
)
def test_a_slurm_job_or_container_is_one_job_across_shells_and_steps(machine, cgroup, workload):
    machine.start(10, 1, "daemon")
    machine.start(20, 10, "bash", cgroup=cgroup)
    machine.start(21, 20, "python a.py", cgroup=cgroup, session=21)
    machine.start(22, 20, "tensorboard", cgroup=cgroup, session=22)
    machine.start(30, 10, "python b.py", cgroup=cgroup)
    assert machine.jobs(21, 30) == {workload.id: [20, 21, 22, 30]}
    assert machine.read(21, 30)[22].job.workload == workload


def test_the_container_that_gputui_runs_in_is_not_one_job(machine):
    (machine.root / "self/cgroup").write_text(DOCKER)
    machine.start(20, 1, "bash", cgroup=DOCKER)
    machine.start(21, 20, "python a.py", cgroup=DOCKER)
    machine.start(22, 20, "python b.py", cgroup=DOCKER)
    assert machine.jobs(21, 22) == {"21": [21], "22": [22]}


def test_cpu_is_a_mean_since_the_last_reading_also_when_processes_take_turns(machine):
    pids = range(20, 60 + READS_A_ROUND)
    for pid in pids:
        machine.start(pid, 1 if pid == 20 else 20, "a")
    assert machine.read(20)[20].cpu_pct is None
    for _ in range(4):
        for pid in pids:
            machine.change(pid, cpu=1.5 * machine.now)
        found = machine.read(20)
    assert [it.cpu_pct for it in found.values()] == [150] * len(pids)


def test_what_a_fork_shares_is_measured_or_else_taken_to_be_what_it_began_with(machine):
    machine.start(20, 1, "a", mib=4000)
    machine.start(21, 20, "a", mib=3000, flags=0x40)
    machine.start(22, 20, "a", mib=3000, flags=0x40)
    (machine.root / f"{BASE + 22}/smaps_rollup").write_text(
        "Rss: 9 kB\nShared_Clean: 1024 kB\nShared_Dirty: 1022976 kB\n"
    )
    machine.read(20)
    machine.change(21, mib=3500)
    found = [(it.ram_mib, it.inherited_mib) for it in machine.read(20).values()]
    assert found == [(4000, None), (3500, 3000), (3000, 1000)]


def test_a_process_whose_memory_cannot_be_read_holds_up_no_other(machine):
    machine.start(20, 1, "make")
    machine.start(21, 20, "stuck --on nfs")
    machine.start(22, 20, "b --fine")
    (blocked := machine.root / f"{BASE + 21}/cmdline").unlink()
    os.mkfifo(blocked)
    commands = [it.process.command for it in machine.read(20).values()]
    assert commands == ["make", "stuck", "b --fine"]
    blocked.write_text("stuck")


def test_a_doubtful_pid_is_not_followed(machine):
    machine.start(20, 1, "a")
    assert JobTracker().read([Process(BASE + 20, started=1.0, warning="who knows")]) == ()


def test_status_agrees_with_the_kernel_on_a_real_tree(tmp_path):
    with launched("pretrain", [0, 1], tmp_path, duty=0.05) as words:
        ranks = [psutil.Process(int(word.partition("@")[0])) for word in sorted(words)]
        command = [*with_gpus(3, hold="bf16-matmul", pids=words), GPUTUI, "status", "--json"]
        variables = os.environ | {"GPUTUI_PROCFS": "/proc"}
        gpus = json.loads(subprocess.check_output(command, env=variables))["gpus"]
        listed = {it["pid"]: it for gpu in gpus for it in gpu["processes"]}
        for rank in ranks:
            entry = listed[rank.pid]
            assert entry["ram_mib"] == pytest.approx(rank.memory_info().rss / 2**20, abs=2)
            assert (entry["job"], entry["type"]) == (str(rank.ppid()), "compute")
            assert 0 <= entry["cpu_pct"] <= 15
        filtered = subprocess.check_output([*command, "--user", "nobody-here"], env=variables)
        assert {(it["free"], len(it["processes"])) for it in json.loads(filtered)["gpus"]} == {
            (False, 0)
        }


def test_the_cpu_of_a_real_process_agrees_with_the_kernel_and_its_environment_is_masked(tmp_path):
    with launched("server", [0], tmp_path, duty=0.5) as (word,):
        real = psutil.Process(int(word.partition("@")[0]))
        process, tracker = Process(real.pid, started=real.create_time()), JobTracker()
        tracker.read([process])
        before, start = sum(real.cpu_times()[:2]), time.monotonic()
        time.sleep(1)
        (found,) = tracker.read([process])
        expected = 100 * (sum(real.cpu_times()[:2]) - before) / (time.monotonic() - start)
        assert 0 < found.cpu_pct == pytest.approx(expected, abs=10)
        variables = environment_of(process)
        assert (variables["WANDB_API_KEY"], variables["DUTY"]) == ("***", "0.5")
        assert environment_of(Process(real.pid, started=1.0)) == "it has ended"


def test_a_hung_name_service_costs_only_the_name(machine, monkeypatch):
    import pwd

    machine.start(20, 1, "make", uid=4242)
    machine.start(21, 20, "b", uid=4242)
    released = threading.Event()
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: released.wait() and {}[uid])
    found = [(it.process.command, it.process.user) for it in machine.read(20).values()]
    released.set()
    assert found == [("make", None), ("b", "4242")]


def test_a_launcher_that_cannot_be_read_does_not_hold_up_its_child(machine):
    machine.start(20, 1, "make")
    machine.start(21, 20, "train")
    (blocked := machine.root / f"{BASE + 20}/cmdline").unlink()
    os.mkfifo(blocked)
    found = []
    reader = threading.Thread(
        target=lambda: found.append(ProcessDirectory().identify(BASE + 21).command), daemon=True
    )
    reader.start()
    reader.join(20)
    assert found == ["train"]
    os.close(os.open(blocked, os.O_WRONLY | os.O_NONBLOCK))  # Fails unless a read is waiting.


def test_a_process_that_the_driver_lists_after_its_end_stays_in_its_job(machine):
    machine.start(20, 1, "mpirun a")
    machine.start(21, 20, "a")
    tracker, process = JobTracker(), ProcessDirectory().identify(BASE + 21)
    _, before = tracker.read([process])
    machine.end(21)
    _, after = tracker.read([replace(process, warning="it has ended")])
    assert (after.job, after.ram_mib, len(tracker.read([]))) == (before.job, None, 1)


def test_a_recording_has_the_start_and_end_of_a_job_across_its_parts(tmp_path):
    (pids := tmp_path / "pids").write_text("")
    standin = [*with_gpus(hold="bf16-matmul")[:-1], "--pid-file", pids, "--"]
    recorder = [GPUTUI, "record", "-i", "0.5s", "--rotate", "2s", "-o", tmp_path / "run.gpd"]
    variables = os.environ | {"GPUTUI_PROCFS": "/proc"}

    def wait_for(is_there):
        deadline = time.monotonic() + 40
        while time.monotonic() < deadline:
            with suppress(GputuiError):
                timeline = load(*sorted(tmp_path.glob("run*.gpd")) or [pids]).timeline
                if len(timeline) and is_there(jobs := jobs_within(timeline, timeline.span)):
                    return jobs
            time.sleep(0.3)
        pytest.fail("it was never recorded")

    with subprocess.Popen([*standin, *recorder], env=variables) as recording:
        try:
            wait_for(lambda jobs: not jobs)
            with launched("finetune", [0], tmp_path) as words:
                pids.write_text(" ".join(words))
                wait_for(lambda jobs: jobs and jobs[0].cpu_pct is not None)
                pids.write_text("")
            (job,) = wait_for(lambda jobs: jobs[0].ended)
        finally:
            recording.terminate()
    assert (job.job.name, job.job.folder) == ("finetune.py", str(tmp_path))
    assert [member.role for member in job.members] == ["", "loader worker", "loader worker"]
    assert job.first_seen < job.ended
