"""Runs the jobs one at a time on the GPU, while the next ones import their frameworks."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from tests.hardware.why.cases import CASES, CUDA, JOBS, UNDER_TORCHRUN

TWIN_S, LONG_S = 2, 120
ON_LOOPBACK = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
STANDIN = Path(__file__).parents[2] / "standin/with_gpus.py"


class JobError(Exception):
    pass


class Machine:
    """How commands are made. A rehearsal has a simulated GPU, and takes its time."""

    def __init__(self, folder, scratch, python, *, rehearsal):
        self.folder, self.scratch, self.python = folder, scratch, python
        self.rehearsal, self.patience_s = rehearsal, 300 if rehearsal else 40
        simulate = [sys.executable, STANDIN, "--simulate", scratch / "gpus", "--"]
        self.driver = simulate if rehearsal else []

    def compile(self):
        words = "nvcc", "-O2", "-arch=native", "-o", self.scratch / "cuda_jobs", JOBS / CUDA
        self.compiler = Launch(self, "nvcc", ["env", *words])
        return self.compiler

    def command(self, case, seconds, *, fixed):
        program = [self.python, JOBS / case.script]
        if case.script == CUDA:
            program = [self.scratch / "cuda_jobs"]
            if self.compiler.process.wait(self.patience_s):
                raise JobError(f"nvcc failed; see {self.compiler.log.name}")
        elif case.script in UNDER_TORCHRUN:
            program[1:1] = "-m", "torch.distributed.run", "--nproc-per-node=3", *ON_LOOPBACK
        launcher = [] if fixed else case.launcher.split()
        return [*launcher, *program, case.name, str(seconds), *["fixed"] * fixed]


class Launch:
    """A command that prepares itself at once, and waits for `begin` to use the GPU."""

    def __init__(self, machine, log_name, command):
        self.machine, self.log = machine, machine.folder / f"{log_name}.log"
        self.home = Path(tempfile.mkdtemp(dir=machine.scratch))
        variables = {
            "SUITE_GATE": str(self.home / "gate"),
            "GPUTUI_RUNTIME_DIR": str(self.home / "run"),
            "TORCHINDUCTOR_CACHE_DIR": str(self.home / "inductor"),
            "GLOO_SOCKET_IFNAME": "lo",
            "HF_HUB_OFFLINE": "1",
        }
        with self.log.open("w") as log:
            self.process = psutil.Popen(
                [str(word) for word in (*machine.driver, *command)],
                cwd=self.home,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def said(self, state):
        lines = self.log.read_text(errors="replace").split("\n")[:-1]
        start = f'suite: {{"state": "{state}"'
        found = [line.removeprefix("suite: ") for line in lines if line.startswith(start)]
        return json.JSONDecoder().raw_decode(found[0])[0] if found else None

    def wait_for(self, state):
        deadline = time.monotonic() + self.machine.patience_s
        while True:
            has_ended = self.process.poll() is not None
            if facts := self.said(state):
                return facts
            if has_ended or time.monotonic() > deadline:
                how = "ended" if has_ended else "hung"
                raise JobError(f"it {how} before it was {state}; see {self.log.name}")
            time.sleep(0.02)

    def begin(self):
        """Returns the PID on the GPU, once it has warmed up."""
        self.wait_for("ready")
        (self.home / "gate").touch()
        return self.wait_for("running")["pid"]

    def finish(self):
        (self.home / "gate").unlink()
        return self.wait_for("done")

    def kill(self):
        if self.process.poll() is not None:
            return
        family = [self.process, *self.process.children(recursive=True)]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        _wait_until_gone(family, 10)
        self.process.poll()


def _wait_until_gone(processes, seconds):
    """A process holds the GPU until its last thread has ended."""
    deadline = time.monotonic() + seconds
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while time.monotonic() < deadline and (
                process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
            ):
                time.sleep(0.02)


class Trial:
    """One case: the job under `gputui why`, and its twin if it is slow."""

    def __init__(self, machine, case):
        self.machine, self.case, self.launches = machine, case, {}
        self.recording = machine.folder / f"{case.name}.gpd"
        self.result = None

    def prepare(self):
        if self.result is None:
            self.result = {"lines": self.case.marked_lines() if self.case.at_line else []}
            self.recording.unlink(missing_ok=True)
            with self._noting_errors():
                self._launch()

    def run(self):
        """Returns what was measured, as far as it got."""
        with closing(self), self._noting_errors():
            if "error" not in self.result:
                self.result |= self._attached() if self.case.by_pid else self._wrapped()
                self._measure_twin()
                why = self.launches.get("why", self.launches["job"])
                if (status := why.process.wait(self.machine.patience_s)) and not self.case.hangs:
                    raise JobError(f"it ended with status {status}; see {why.log.name}")
        return self.result

    @contextmanager
    def _noting_errors(self):
        try:
            yield
        except (JobError, OSError, psutil.Error) as error:
            self.result["error"] = str(error)

    def _launch(self):
        machine, case = self.machine, self.case
        job = machine.command(case, LONG_S if case.by_pid else case.seconds, fixed=False)
        commands = {
            "job": job if case.by_pid else ["gputui", "why", "-o", self.recording, "--", *job]
        }
        if case.neighbour:
            commands["neighbour"] = machine.command(CASES[case.neighbour], LONG_S, fixed=False)
        if case.kinds and not case.hangs:
            commands["twin"] = machine.command(case, TWIN_S, fixed=True)
        for role, command in commands.items():
            self.launches[role] = Launch(machine, f"{case.name}.{role}", command)

    def _measure_twin(self):
        if twin := self.launches.get("twin"):
            twin.begin()
            self.result["twin"] = twin.wait_for("done")
            twin.kill()

    def _wrapped(self):
        job, neighbour = self.launches["job"], self.launches.get("neighbour")
        if neighbour:
            job.wait_for("ready")
            neighbour.begin()
        process, measured = psutil.Process(job.begin()), {}
        if self.case.hangs:
            time.sleep(self.case.seconds)
            process.terminate()
        else:
            measured["job"] = job.wait_for("done")
        _wait_until_gone([process], self.machine.patience_s)
        if neighbour:
            neighbour.kill()
        return measured

    def _attached(self):
        job, case = self.launches["job"], self.case
        pid = job.begin()
        time.sleep(3 * case.hangs)
        command = ["gputui", "why", pid, "-d", f"{case.seconds}s", "-o", self.recording]
        why = self.launches["why"] = Launch(self.machine, f"{case.name}.why", command)
        why.process.wait(self.machine.patience_s)
        measured = {} if case.hangs else {"job": job.finish()}
        job.kill()
        return measured

    def close(self):
        for launch in self.launches.values():
            launch.kill()
