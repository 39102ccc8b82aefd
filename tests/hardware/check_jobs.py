"""Runs real jobs of three users on one GPU, and checks what the installed gputui says of them.

    python -m tests.hardware.check_jobs FOLDER

Needs PyTorch, root, and the accounts user1, user2 and user3. It takes two minutes, and exits with 1
if a job's CPU or RAM differs from `ps`. FOLDER gets shared.gpd, which the demo is made of.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from gputui.analysis.job_history import job_history
from gputui.analysis.jobs import jobs_at
from gputui.importers.loading import load
from gputui.model.timeline import Span

JOBS = Path(__file__).with_name("shared_machine")
WINDOW_S = 30


def launch(user, command):
    """In the background of a shell that then ends, as with nohup. Returns its PID."""
    home = Path("~" + user).expanduser()
    shutil.copytree(JOBS, home / "project", dirs_exist_ok=True)
    env = os.environ | {"HOME": str(home), "USER": user}
    shell = ["sh", "-c", f"python {command} >/dev/null & echo $!"]
    options = {"cwd": home / "project", "env": env, "start_new_session": True}
    return int(subprocess.check_output(shell, user=user, group=user, **options))


def ask_ps(pid):
    """The time, and the CPU seconds and resident MiB of a process and its children."""
    command = ["ps", "-o", "pid=,cputimes=,rss=", "--pid", str(pid), "--ppid", str(pid)]
    rows = (map(int, line.split()) for line in subprocess.check_output(command).splitlines())
    return time.time(), {pid: (cpu_s, kib / 1024) for pid, cpu_s, kib in rows}


def agrees_with_ps(timeline, pid, before, after):
    (start, earlier), (end, later) = before, after
    (state,) = [it for it in jobs_at(timeline, end) if it.job.pid == pid]
    agrees = {it.process.pid for it in state.members} == set(later)
    for member in state.members:
        own = member.process.pid
        history = job_history(timeline, state.job.id, Span(start, end), WINDOW_S, [own])
        ours = history.cpu_pct.mean()
        cpu_pct, mib = 100 * (later[own][0] - earlier[own][0]) / (end - start), later[own][1]
        # ps counts whole seconds.
        agrees &= abs(ours - cpu_pct) < 1 + 100 / WINDOW_S and abs(member.ram_mib / mib - 1) < 0.05
        print(
            f"{state.job.name} {member.role or 'main':14} CPU {ours:.1f} / {cpu_pct:.1f}%,", end=" "
        )
        print(f"RAM {member.ram_mib} / {mib:.0f} MiB")
    print(f"{state.job.name} as a whole: CPU {state.cpu_pct}%, RAM {state.ram_mib} MiB")
    return agrees


def main(folder):
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    path, start = folder / "shared.gpd", time.monotonic()

    def at(second, label):
        time.sleep(max(0, start + second - time.monotonic()))
        subprocess.run(["gputui", "label", label], check=True, stderr=subprocess.DEVNULL)

    forgotten = launch("user3", "explore.py")
    try:
        time.sleep(5)
        command = ["gputui", "record", "--force", "-i", "500ms", "-d", "130s", "-o", path]
        with subprocess.Popen(command):
            at(12, "pretraining")
            launch("user1", "pretrain.py --layers 16 --seconds 32")
            at(42, "fine-tuning")
            starved = launch("user2", "finetune.py --workers 2 --seconds 55")
            time.sleep(22)
            before = ask_ps(starved)
            subprocess.run(["gputui", "status"], check=True)
            time.sleep(before[0] + WINDOW_S - time.time())
            after = ask_ps(starved)
            at(104, "sampling")
            launch("user1", "sample.py --seconds 18")
    finally:
        os.kill(forgotten, signal.SIGTERM)
    return 0 if agrees_with_ps(load(path).timeline, starved, before, after) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
