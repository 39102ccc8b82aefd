"""Runs a shell script as root in a QEMU guest, for what takes a real kernel of one's own.

    apt-get install qemu-system-x86 busybox-static cpio kmod
    apt-get download linux-image-VERSION-amd64 && dpkg -x linux-image-*.deb kernel

The guest needs no KVM and has no network. It sees /usr, Python and this checkout, read-only.
"""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
_INIT = """#!/busybox sh
/busybox mkdir -p /bb /proc /sys /dev /tmp /out /etc; /busybox --install -s /bb; export PATH=/bb
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
mkdir /dev/shm; chmod 1777 /tmp /dev/shm; chmod 755 / /root; ifconfig lo up
for module in /modules/*; do insmod $module; done
{mounts}
mount -t 9p -o trans=virtio out /out
for name in bin lib lib64; do ln -s usr/$name /$name; done
echo user1:x:1000:1000::/tmp:/bb/sh >/etc/passwd; echo 127.0.0.1 localhost $(hostname) >/etc/hosts
export PYTHONPATH={root} PATH=/bb:/usr/bin
{script}
sync; poweroff -f
"""


def modules(kernel):
    """For 9p, each after those that it needs."""
    (version,) = (kernel / "lib/modules").iterdir()
    subprocess.run(["depmod", "-b", kernel, version.name], check=True)
    words = ["modprobe", "-d", kernel, "-S", version.name, "--show-depends", "-a"]
    listed = subprocess.check_output([*words, "virtio_pci", "9pnet_virtio", "9p"], text=True)
    return dict.fromkeys(it.split()[1] for it in listed.splitlines() if it.startswith("insmod"))


def run_in_guest(kernel, scratch, script, files, folders=(), memory="3G"):
    """It has `scratch` as /out, `files` by name in its root, and `folders` where they are."""
    shared, mounts = sorted({"/usr", sys.prefix, sys.base_prefix, str(ROOT), *folders}), []
    for number, folder in enumerate(shared):
        options = "ro,trans=virtio,cache=loose,msize=512000"
        mounts.append(f"mkdir -p {folder}; mount -t 9p -o {options} share{number} {folder}")
    (image := scratch / "image").mkdir()
    (image / "modules").mkdir()
    for number, module in enumerate(modules(kernel)):
        shutil.copy(module, image / f"modules/{number:02}.ko")
    shutil.copy(shutil.which("busybox"), image)
    init = _INIT.format(mounts="\n".join(mounts), root=ROOT, script=script)
    for name, text in {"init": init, **files}.items():
        (image / name).write_text(text)
        (image / name).chmod(0o755)
    subprocess.run("find . | cpio -o -H newc --quiet >../initrd", shell=True, cwd=image, check=True)
    shares = [f"{it},mount_tag=share{n},readonly=on" for n, it in enumerate(shared)]
    command = ["qemu-system-x86_64", "-cpu", "max", "-m", memory, "-nographic", "-nic", "none"]
    command += ["-kernel", next(kernel.glob("boot/vmlinuz-*")), "-initrd", scratch / "initrd"]
    command += ["-no-reboot", "-append", "console=ttyS0 quiet panic=-1"]
    for share in *shares, f"{scratch},mount_tag=out":
        command += ["-virtfs", f"local,security_model=none,multidevs=remap,path={share}"]
    subprocess.run(command, stdin=subprocess.DEVNULL, timeout=1800, check=True)
