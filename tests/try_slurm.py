"""Checks allocations against a real Slurm on one node, with the stand-in's GPUs.

    sudo apt install slurmd slurmctld slurm-client munge
    sudo .venv/bin/python -m tests.try_slurm [FOLDER]

It runs in network, mount, host-name and PID namespaces of its own, so the daemons reach nothing and
end with it. It takes two minutes, keeps its recording in FOLDER, and exits with 1 on a miss.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.prometheus import eventually
from tests.support.shared import GPUTUI, with_gpus

NAMESPACES = "unshare --net --uts --mount --pid --fork --mount-proc --kill-child"
AS_NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
CONFIGURATION = """
ClusterName=test
SlurmctldHost=node1(127.0.0.1)
SlurmUser=root
AuthInfo=socket={0}/munge.socket
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
DefMemPerCPU=100
MailProg=/bin/true
PrivateData=jobs
GresTypes=gpu
NodeName=node1 NodeAddr=127.0.0.1 CPUs=16 RealMemory=8000 Gres=gpu:h100:4
PartitionName=main Nodes=node1 Default=YES
"""
misses = []


def check(what, found, expected):
    print(f"{'ok  ' if found == expected else 'MISS'} {what}: {found}", flush=True)
    misses.extend([what] * (found != expected))


def run(*command):
    words = command[0].split() + [str(it) for it in command[1:]]
    return subprocess.run(words, capture_output=True, text=True, check=False, timeout=60).stdout


def start_slurm(folder):
    socket.sethostname("node1")
    run("ip link set lo up")
    run("ip address add 127.0.0.2/8 dev lo")  # With only 127.0.0.1, getaddrinfo finds no IPv4.
    (folder / "hosts").write_text("127.0.0.1 localhost node1\n")
    run("mount --bind", folder / "hosts", "/etc/hosts")
    for number in range(4):
        run("mknod", folder / f"gpu{number}", "c", 1, 3)
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder))
    (folder / "gres.conf").write_text(f"Name=gpu Type=h100 File={folder}/gpu[0-3]\n")
    (folder / "munge.key").write_bytes(os.urandom(64))
    (folder / "munge.key").chmod(0o600)
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munge = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
    with (folder / "daemons.log").open("w") as log:
        subprocess.Popen(["munged", "-Ff", *munge], stderr=log)
        eventually((folder / "munge.socket").exists)
        for daemon in ("slurmctld", "slurmd"):
            subprocess.Popen([daemon, "-D"], stdout=log, stderr=log)
    eventually(lambda: "idle" in run("sinfo"))
    print(run("sinfo --version").strip())


def submit(gpus, script, *more):
    job = run(
        f"{AS_NOBODY} sbatch --parsable --gres=gpu:{gpus} -o /dev/null", *more, "--wrap", script
    )
    eventually(lambda: "RUNNING" in run("squeue -o %T -j", job.strip()))
    return job.strip()


def requests():
    found = re.findall(r"REQUEST_(\w*INFO\w*) +\(.*?count:(\d+)", run("sdiag"))
    return {name: int(count) for name, count in found if count != "0"}


def main(folder):
    start_slurm(folder)
    os.chdir(folder)
    os.environ |= dict.fromkeys(("XDG_CACHE_HOME", "GPUTUI_RUNTIME_DIR"), str(folder / "run"))
    empty = [word for gpu in "0123" for word in ("--free", gpu)]
    gputui = [*with_gpus(4)[:-1], *empty, "--", GPUTUI]
    run_gputui = lambda *words: run(*map(str, gputui), *words)  # noqa: E731

    idle = submit(2, "sleep 600", "--cpus-per-task=4", "-J", "x UserId=root(0)")
    run(f"{AS_NOBODY} salloc --no-shell --gres=gpu:1")
    status = json.loads(run_gputui("status", "--json"))
    check("free, by status", [it["free"] for it in status["gpus"]], [False, False, False, True])
    check("the holder", f"by nobody (job {idle})" in run_gputui("status"), True)
    check("free", run_gputui("free").strip(), "3")
    check("free, to share", run_gputui("free", "-n", "2", "--min-memory", "1GiB"), "")
    check("free, within a job", run("srun --gres=gpu:1", *gputui, "free").strip(), "3")
    asking = "from gputui.sources.slurm.tracking import *; g = GrantTracker().read(0)"
    asking += "; print(sorted((it.job.id, *it.indices) for it in g))"
    seen = run(AS_NOBODY, sys.executable, "-c", asking).strip()
    check("without root", seen, "[('1', 0, 1), ('2', 2)]")
    seen = run(AS_NOBODY.replace("65534", "1"), sys.executable, "-c", asking).strip()
    check("of other users' private jobs", seen, "[('', 0, 1, 2)]")

    recorder = subprocess.Popen([*gputui, "record", "-o", "slurm.gpd"], stderr=subprocess.DEVNULL)
    failing = submit(1, "sleep 15; exit 3")
    next_up = submit(1, "sleep 15")
    run("scancel", idle)
    time.sleep(30)
    run("sdiag --reset")
    time.sleep(65)
    print("requests in 65 quiet seconds:", quiet := requests())
    check("the whole cluster was asked about", {"JOB_INFO", "NODE_INFO"} & {*quiet}, set())
    recorder.terminate()
    recorder.wait()
    usage = json.loads(run(GPUTUI, "usage", "slurm.gpd", "--by", "job", "--json"))
    rows = {it["key"]: it for it in usage["rows"]}
    ends = [rows.get(it, {}).get("outcome") for it in (idle, failing, next_up, str(int(idle) + 1))]
    check("how they ended", ends, ["stopped", "failed", "finished", "running"])
    check("whose they were", {it["user"] for it in rows.values()}, {"nobody"})
    check("their GPUs", [rows[it]["gpu_count"] for it in (idle, failing)], [2, 1])
    check("15 s, to within 11 s", abs(3600 * rows[failing]["idle_gpu_hours"] - 15) < 11, True)
    print(run(GPUTUI, "usage", "slurm.gpd", "--by", "job"))
    return bool(misses)


if __name__ == "__main__":
    if os.getpid() != 1:
        words = [*NAMESPACES.split(), sys.executable, "-m", __spec__.name, *sys.argv[1:]]
        sys.exit(subprocess.call(words))
    kept = Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp()).resolve()
    for made in (kept, kept / "state", kept / "spool"):
        made.mkdir(exist_ok=True)
        made.chmod(0o755)
    sys.exit(main(kept))
