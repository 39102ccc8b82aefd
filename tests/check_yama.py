"""Checks that stacks can be read under Yama's ptrace_scope 1, as on Ubuntu, in a QEMU guest.

    apt-get install qemu-system-x86 busybox-static cpio kmod
    apt-get download linux-image-VERSION-amd64 && dpkg -x linux-image-*.deb kernel
    python -m tests.check_yama kernel [PYTHON_WITH_TORCH]

The guest needs no KVM and has no network. It sees /usr, Python and this checkout, read-only, and
runs gputui as an ordinary user. With a Python that has PyTorch, the real torchrun is tried too.
Give it a core: on a fifth of one, the emulated py-spy is too slow for its time limit.
"""

import sys
import tempfile
from pathlib import Path

from gputui.importers.loading import load
from gputui.model.stacks import REFUSED
from gputui.sources.stacks import pyspy
from tests.support.guest import run_in_guest

JOB = """
import multiprocessing, os, subprocess, sys, time
from pathlib import Path

def rest():
    while not Path("done").exists():
        time.sleep(0.5)

def in_main(): rest()
def in_fork(): rest()
def in_spawn(): rest()
def in_forkserver(): rest()
def in_rank(): rest()
def in_rank_worker(): rest()
def in_isolated(): rest()

def start(method, target):
    multiprocessing.get_context(method).Process(target=target).start()

if __name__ == "__main__":
    if sys.argv[1] == "main":
        for method in "fork", "spawn", "forkserver":
            start(method, globals()["in_" + method])
        subprocess.Popen([sys.executable, "job.py", "rank"], start_new_session=True)  # As torchrun.
        subprocess.Popen([sys.executable, "-I", "job.py", "isolated"])
        spy = [os.environ["PY_SPY"], "dump", "--nonblocking", "--pid", str(os.getpid())]
        Path("from-inside").write_bytes(subprocess.run(spy, capture_output=True).stderr)
    elif sys.argv[1] == "rank":
        start("fork", in_rank_worker)
    Path(f"{sys.argv[1]}{os.environ.get('RANK', '')}.pid").write_text(str(os.getpid()))
    globals()["in_" + sys.argv[1]]()
"""
AS_USER = """
gputui="{python} -m gputui"
await() {{ until [ -s "$1" ]; do kill -0 $! || exit; sleep 1; done; }}
case $1 in
wrapped)
    $gputui why -o wrapped.gpd -- {python} job.py main &
    await main.pid; await rank.pid; await isolated.pid
    $PY_SPY dump --nonblocking --pid $(cat main.pid) 2>from-outside
    sleep 60; touch done; wait;;
torchrun)
    $gputui why -o torchrun.gpd -- {torch} -m torch.distributed.run --nproc-per-node 2 \\
        --master-addr 127.0.0.1 job.py rank &
    await rank0.pid; await rank1.pid; sleep 40; touch done; wait;;
*)
    {python} job.py isolated &
    $gputui record -o $1.gpd -d 15s --stacks --stacks-of $!; touch done; wait;;
esac
rm done *.pid
"""
SCRIPT = """
export PY_SPY={py_spy}
as_user() {{ su user1 -c "mkdir -p /tmp/w; cd /tmp/w; cp /job.py .; sh /as-user $1"; }}
echo 1 >/proc/sys/kernel/yama/ptrace_scope
for case in {cases}; do as_user $case; done
echo 0 >/proc/sys/kernel/yama/ptrace_scope
as_user allowed
cp /tmp/w/*.gpd /tmp/w/from-* /out
"""


def boot(kernel, torch, scratch):
    cases = "wrapped running" + " torchrun" * bool(torch)
    script = SCRIPT.format(py_spy=pyspy.program(), cases=cases)
    files = {"as-user": AS_USER.format(python=sys.executable, torch=torch), "job.py": JOB}
    run_in_guest(kernel, scratch, script, files, [str(Path(torch).parent.parent)] if torch else [])


def seen(path):
    """The PIDs that stood in each of the job's functions, and the refusals that lasted."""
    stacks, places = load(path).timeline.stacks, {}
    for sample in stacks.samples(*stacks.extent):
        for frame in sample.main.frames if sample.main else ():
            places.setdefault(frame.function, set()).add(sample.pid)
    read = set().union(*places.values())
    found = stacks.inspections(*stacks.extent)
    return places, {it.explanation for it in found if it.problem == REFUSED and it.pid not in read}


def checks(out, torch):
    places, refusals = seen(out / "wrapped.gpd")
    for name in "main", "fork", "spawn", "forkserver", "rank", "rank_worker":
        yield f"around a command, its {name} is read", f"in_{name}" in places
    is_told = any("PYTHONPATH" in it for it in refusals)
    yield "python -I is refused, with the remedy", is_told and "in_isolated" not in places
    for side in "inside", "outside":
        said = (out / f"from-{side}").read_text()
        yield f"another py-spy from {side} the job is refused", "Permission Denied" in said
    places, refusals = seen(out / "running.gpd")
    is_told = any("ptrace_scope=0" in it for it in refusals)
    yield "a running job is refused, with the remedy", is_told and not places
    yield "after that remedy it is read", "in_isolated" in seen(out / "allowed.gpd")[0]
    if torch:
        places, _ = seen(out / "torchrun.gpd")
        counts = [len(places.get(name, ())) for name in ("in_rank", "in_rank_worker")]
        yield "torchrun's two ranks and their workers are read", counts == [2, 2]


def main(kernel, torch=None):
    with tempfile.TemporaryDirectory() as scratch:
        boot(Path(kernel).absolute(), torch, Path(scratch))
        results = dict(checks(Path(scratch), torch))
    for text, holds in results.items():
        print("ok  " if holds else "MISS", text)
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
