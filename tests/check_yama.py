"""Checks that stacks can be read under Yama's ptrace_scope 1, as on Ubuntu, in a QEMU guest.

    apt-get install qemu-system-x86 busybox-static cpio kmod
    apt-get download linux-image-VERSION-amd64 && dpkg -x linux-image-*.deb kernel
    python -m tests.check_yama kernel [PYTHON_WITH_TORCH]

The guest needs no KVM and has no network. It sees /usr, Python and this checkout, read-only, and
runs gputui as an ordinary user. With a Python that has PyTorch, the real torchrun is tried too.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gputui.importers.loading import load
from gputui.model.stacks import REFUSED
from gputui.sources.stacks import pyspy

ROOT = Path(__file__).parent.parent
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
INIT = """#!/busybox sh
/busybox mkdir -p /bb /proc /sys /dev /tmp /out /etc; /busybox --install -s /bb; export PATH=/bb
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
mkdir /dev/shm; chmod 1777 /tmp /dev/shm; chmod 755 /; ifconfig lo up
for module in /modules/*; do insmod $module; done
{mounts}
chmod 755 /root  # Python may lie there.
mount -t 9p -o trans=virtio out /out
for name in bin lib lib64; do ln -s usr/$name /$name; done
echo user1:x:1000:1000::/tmp:/bb/sh >/etc/passwd; echo 127.0.0.1 localhost $(hostname) >/etc/hosts
export PYTHONPATH={root} PY_SPY={py_spy} PATH=/bb:/usr/bin
as_user() {{ su user1 -c "mkdir -p /tmp/w; cd /tmp/w; cp /job.py .; sh /as-user $1"; }}
echo 1 >/proc/sys/kernel/yama/ptrace_scope
for case in {cases}; do as_user $case; done
echo 0 >/proc/sys/kernel/yama/ptrace_scope
as_user allowed
cp /tmp/w/*.gpd /tmp/w/from-* /out; sync; poweroff -f
"""


def modules(kernel):
    """For 9p, each after those that it needs."""
    (version,) = (kernel / "lib/modules").iterdir()
    subprocess.run(["depmod", "-b", kernel, version.name], check=True)
    words = ["modprobe", "-d", kernel, "-S", version.name, "--show-depends", "-a"]
    listed = subprocess.check_output([*words, "virtio_pci", "9pnet_virtio", "9p"], text=True)
    return dict.fromkeys(it.split()[1] for it in listed.splitlines() if it.startswith("insmod"))


def boot(kernel, torch, scratch):
    shared = {"/usr", sys.prefix, sys.base_prefix, str(ROOT)}
    shared |= {str(Path(torch).parent.parent)} if torch else set()
    shared, mounts = sorted(shared), []
    for number, folder in enumerate(shared):
        options = "ro,trans=virtio,cache=loose,msize=512000"
        mounts.append(f"mkdir -p {folder}; mount -t 9p -o {options} share{number} {folder}")
    (image := scratch / "image").mkdir()
    (image / "modules").mkdir()
    for number, module in enumerate(modules(kernel)):
        shutil.copy(module, image / f"modules/{number:02}.ko")
    shutil.copy(shutil.which("busybox"), image)
    cases = "wrapped running" + " torchrun" * bool(torch)
    init = INIT.format(mounts="\n".join(mounts), root=ROOT, py_spy=pyspy.program(), cases=cases)
    user = AS_USER.format(python=sys.executable, torch=torch)
    for name, text in {"init": init, "as-user": user, "job.py": JOB}.items():
        (image / name).write_text(text)
        (image / name).chmod(0o755)
    subprocess.run("find . | cpio -o -H newc --quiet >../initrd", shell=True, cwd=image, check=True)
    shares = [f"{it},mount_tag=share{n},readonly=on" for n, it in enumerate(shared)]
    command = ["qemu-system-x86_64", "-cpu", "max", "-m", "3G", "-nographic", "-nic", "none"]
    command += ["-kernel", next(kernel.glob("boot/vmlinuz-*")), "-initrd", scratch / "initrd"]
    command += ["-no-reboot", "-append", "console=ttyS0 quiet panic=-1"]
    for share in *shares, f"{scratch},mount_tag=out":
        command += ["-virtfs", f"local,security_model=none,multidevs=remap,path={share}"]
    subprocess.run(command, stdin=subprocess.DEVNULL, timeout=1800, check=True)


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
