"""Checks `gputui history` under Debian's systemd, through logouts and a reboot, in a QEMU guest.

    apt-get install qemu-system-x86 busybox-static cpio kmod systemd dbus libpam-systemd
    apt-get download linux-image-VERSION-amd64 && dpkg -x linux-image-*.deb kernel
    python -m tests.check_systemd kernel

The guest has a disk of its own and no network. It sees /usr, Python and this checkout, read-only,
and has the stand-in's two GPUs. It exits with 1 on a miss.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
USERS = {"root": 0, "messagebus": 100, "ann": 1000, "bo": 1001, "cy": 1002}
INIT = """#!/busybox sh
/busybox mkdir -p /bb /dev /new; /busybox --install -s /bb; export PATH=/bb
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod $module; done
until mount -t ext4 /dev/vda /new; do sleep 1; done
{mounts}
mkdir -p /new/out; mount -t 9p -o trans=virtio out /new/out
exec switch_root /new /lib/systemd/systemd --unit=multi-user.target --show-status=no
"""
CHECKER = """[Unit]
After=systemd-logind.service systemd-user-sessions.service
SuccessAction=poweroff
FailureAction=poweroff
[Service]
ExecStart={python} {script} --guest
Environment=HOME=/root
StandardOutput=tty
TTYPath=/dev/ttyS0
"""


def run(user, command):
    """In a login session of its own, which then ends."""
    done = subprocess.run(["runuser", "-l", user, "-c", command], capture_output=True, text=True)
    print(f"{user}$ {command}\n{done.stdout[:600]}{done.stderr}", flush=True)
    return done.stdout + done.stderr


def soon(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(1)
    return bool(condition())


def unit_of(user):
    """The systemd unit in which that user's history is being recorded."""
    folder = "/var/lib" if user == "root" else f"/home/{user}/.local/state"
    try:
        pid = json.loads(Path(folder, "gputui/history/node1/recorder.json").read_text())["pid"]
        is_it = b"history" in Path(f"/proc/{pid}/cmdline").read_bytes()
        return is_it and Path(f"/proc/{pid}/cgroup").read_text().strip().rpartition("/")[2]
    except (OSError, ValueError):
        return None


def first_boot():
    said = run("ann", "gputui history on")
    yield (
        "a user's history runs as a user service",
        unit_of("ann") == "gputui-history-node1.service",
    )
    yield "without lingering, it says that it stops at logout", "stops at your last logout" in said
    yield "and it does", soon(lambda: not unit_of("ann"))
    run("ann", "true")
    yield "it starts again at login", soon(lambda: unit_of("ann"))
    subprocess.run(["loginctl", "enable-linger", "ann"], check=True)
    said = run("ann", "gputui history on --keep 2d")
    yield "with lingering, it says that it outlives both", "outlives logout and reboot" in said
    in_the_way = ".local/state/gputui/history/node1/history.gpd"
    said = run("bo", f"install -D /dev/null {in_the_way}; gputui history on; rm {in_the_way}")
    is_left = any(Path("/home/bo/.config/systemd/user").rglob("*.service"))
    yield "a failed start says why, and leaves no unit", "gpd exists" in said and not is_left
    said = run("bo", "env -u XDG_RUNTIME_DIR -u DBUS_SESSION_BUS_ADDRESS gputui history on")
    yield "with no user manager in reach, it is a daemon", "as a daemon" in said
    said = run("root", "umask 077; gputui history on --system --readers lab")
    yield "the machine's runs as a system service", unit_of("root") == "gputui-history.service"
    time.sleep(20)
    yield "both of the users' outlive logout", bool(unit_of("ann") and unit_of("bo"))
    yield "a user cannot end the machine's", "only root" in run("cy", "gputui history off --system")
    yield "a member of the group reads it", "H100" in run("cy", "gputui report --last 1h")
    run("bo", "gputui history off; rm -r .local/state/gputui")
    yield "`off` ends a daemon", not unit_of("bo")
    yield "another user does not", "may not read" in run("bo", "gputui report --last 1h")
    subprocess.run(["systemctl", "kill", "--signal=KILL", "gputui-history.service"], check=True)
    yield (
        "a killed service comes back",
        soon(lambda: not unit_of("root")) and soon(lambda: unit_of("root")),
    )


def second_boot():
    yield "both services start at boot", soon(lambda: unit_of("root") and unit_of("ann"))
    booted = time.time() - time.monotonic()
    said = run("ann", "gputui export --format jsonl | cut -c1-60 | sed -n '1p;$p'")
    first = said.partition('"time":')[2].split('"')[1]
    began = time.mktime(time.strptime(first[:19], "%Y-%m-%dT%H:%M:%S"))
    yield (
        "a user's has the time before, and it was finished",
        began < booted and "warning" not in said,
    )
    run("ann", "gputui history off")
    run("root", "gputui history off --system")
    yield "`off` ends both", not unit_of("ann") and not unit_of("root")
    folders = Path("/home/ann/.config/systemd"), Path("/etc/systemd/system")
    yield "and leaves no unit", not any(it for one in folders for it in one.rglob("gputui*"))


def in_guest():
    results = Path("/out/results")
    checks = second_boot() if results.exists() else first_boot()
    with results.open("a") as file:
        for text, holds in checks:
            print("ok  " if holds else "MISS", text, file=file, flush=True)
        print("done", file=file)


def write_disk(folder):
    from tests.support.shared import standin_variables

    variables = standin_variables(2, hold="bf16-matmul")
    driver = variables.pop("LD_LIBRARY_PATH").split(":")[0]
    variables = {name: it for name, it in variables.items() if name.startswith("STANDIN")}
    variables["STANDIN_PIDS"] = "1"
    exports = {**variables, "LD_LIBRARY_PATH": "/opt/driver", "PYTHONPATH": ROOT}
    settings = " ".join(f'"{name}={value}"' for name, value in variables.items())
    files = {
        "etc/passwd": "".join(
            f"{name}:x:{id_}:{id_}::{'/home' * bool(id_)}/{name}:/bin/sh\n"
            for name, id_ in USERS.items()
        ),
        "etc/shadow": "".join(f"{name}:*:::::::\n" for name in USERS),
        "etc/group": "".join(f"{it}:x:{id_}:\n" for it, id_ in USERS.items()) + "lab:x:2000:cy\n",
        "etc/hostname": "node1\n",
        "etc/machine-id": os.urandom(16).hex() + "\n",
        "etc/profile": "".join(f"export {n}={shlex.quote(str(it))}\n" for n, it in exports.items())
        + f"export PATH={Path(sys.executable).parent}:/usr/bin\n",
        "etc/systemd/system.conf": f"[Manager]\nDefaultEnvironment={settings}\n",
        "etc/systemd/user.conf": f"[Manager]\nDefaultEnvironment={settings}\n",
        "etc/systemd/system/check.service": CHECKER.format(python=sys.executable, script=__file__),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for name in "pam.d", "security", "alternatives":
        shutil.copytree(f"/etc/{name}", folder / "etc" / name, symlinks=True)
    for name in "login.defs", "ld.so.cache", "os-release":
        shutil.copy(f"/etc/{name}", folder / "etc")
    shutil.copytree(driver, folder / "opt/driver")
    (folder / "opt/driver").chmod(0o755)
    for name in "proc", "sys", "dev", "run", "tmp", "root", "var/lib", "var/log":
        (folder / name).mkdir(parents=True)
    for name in "bin", "sbin", "lib", "lib64":
        (folder / name).symlink_to(f"usr/{name}")
    (wanted := folder / "etc/systemd/system/multi-user.target.wants").mkdir()
    (wanted / "check.service").symlink_to("../check.service")
    for name in "getty.target", "systemd-firstboot.service":
        (folder / "etc/systemd/system" / name).symlink_to("/dev/null")
    for name in "ann", "bo", "cy":
        (folder / "home" / name).mkdir(0o700, parents=True)
        os.chown(folder / "home" / name, USERS[name], USERS[name])


def write_initrd(image, kernel, shared):
    (version,) = (kernel / "lib/modules").iterdir()
    subprocess.run(["depmod", "-b", kernel, version.name], check=True)
    words = ["modprobe", "-d", kernel, "-S", version.name, "--show-depends", "-a"]
    wanted = "virtio_pci", "virtio_blk", "9pnet_virtio", "9p", "crc32c_generic", "ext4"
    listed = subprocess.check_output([*words, *wanted], text=True).splitlines()
    modules = dict.fromkeys(it.split()[1] for it in listed if it.startswith("insmod"))
    (image / "modules").mkdir(parents=True)
    for number, module in enumerate(modules):
        shutil.copy(module, image / f"modules/{number:02}.ko")
    shutil.copy(shutil.which("busybox"), image)
    options = "ro,trans=virtio,cache=loose,msize=512000"
    mounts = (
        f"mkdir -p /new{it}; mount -t 9p -o {options} share{n} /new{it}"
        for n, it in enumerate(shared)
    )
    (image / "init").write_text(INIT.format(mounts="\n".join(mounts)))
    (image / "init").chmod(0o755)
    subprocess.run("find . | cpio -o -H newc --quiet >../initrd", shell=True, cwd=image, check=True)


def main(kernel):
    kernel, shared = (
        Path(kernel).absolute(),
        sorted({"/usr", sys.prefix, sys.base_prefix, str(ROOT)}),
    )
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_disk(scratch / "root")
        write_initrd(scratch / "image", kernel, shared)
        subprocess.run(["mkfs.ext4", "-q", "-d", "root", "disk", "300M"], cwd=scratch, check=True)
        (scratch / "out").mkdir()
        command = ["qemu-system-x86_64", "-cpu", "max", "-m", "2G", "-nographic", "-nic", "none"]
        command += [
            "-kernel",
            next(kernel.glob("boot/vmlinuz-*")),
            "-initrd",
            "initrd",
            "-no-reboot",
        ]
        command += [
            "-append",
            "console=ttyS0 quiet panic=-1",
            "-drive",
            "file=disk,if=virtio,format=raw",
        ]
        shares = [f"{it},mount_tag=share{n},readonly=on" for n, it in enumerate(shared)]
        for share in *shares, "out,mount_tag=out":
            command += ["-virtfs", f"local,security_model=none,multidevs=remap,path={share}"]
        for _ in range(2):
            subprocess.run(command, stdin=subprocess.DEVNULL, cwd=scratch, timeout=1800, check=True)
        print(results := (scratch / "out/results").read_text())
    sys.exit("MISS" in results or results.count("done") < 2)


if __name__ == "__main__":
    in_guest() if sys.argv[1:] == ["--guest"] else main(*sys.argv[1:])
