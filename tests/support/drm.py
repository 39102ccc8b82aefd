"""A machine with AMD and Intel cards: temporary copies of captured sysfs trees, and a /proc."""

import os
import shutil

from tests.support.shared import shared


class Machine:
    def __init__(self, root):
        self.sys, self.proc = root / "sys", root / "proc"
        (self.sys / "class/drm").mkdir(parents=True)
        self.proc.mkdir()
        for name in ("stat", "meminfo", "vmstat", "cpuinfo", "net", "diskstats", "uptime"):
            (self.proc / name).symlink_to(f"/proc/{name}")
        self.variables = {"GPUTUI_SYSFS": str(self.sys), "GPUTUI_PROCFS": str(self.proc)}

    def add_card(self, tree, bus_id=None):
        """Returns its folder, `cardN`, whose render node is `renderD(128 + N)`."""
        number = len(list((self.sys / "class/drm").iterdir()))
        (captured,) = shared(f"samples/sysfs/{tree}").iterdir()
        card = self.sys / f"class/drm/card{number}"
        shutil.copytree(captured, card, copy_function=shutil.copyfile)
        for folder, _, _ in os.walk(card):
            os.chmod(folder, 0o755)  # noqa: PTH101
        for node in (card.name, f"renderD{128 + number}"):
            (card / "device/drm" / node).mkdir(parents=True, exist_ok=True)
        if bus_id:
            uevent = card / "device/uevent"
            write(uevent, f"{uevent.read_text()}\nPCI_SLOT_NAME={bus_id}")
        return card

    def add_nvidia_card(self, status="active", slept_ms=0):
        """Returns its device's folder."""
        device = self.sys / "bus/pci/drivers/nvidia/0000:01:00.0"
        write(device / "uevent", "PCI_ID=10DE:28A0")
        power = {"control": "auto", "runtime_suspended_time": slept_ms, "runtime_status": status}
        for name, value in power.items():
            write(device / "power" / name, value)
        return device

    def add_process(self, pid, name, fdinfos=(), node="renderD128"):
        """Its handles are descriptors 3 and up."""
        folder = self.proc / str(pid)
        write(folder / "stat", f"{pid} ({name}) S 1" + " 0" * 17 + " 100" + " 0" * 30)
        write(folder / "status", f"Uid:\t{os.getuid()}\t0\t0\t0")
        write(folder / "comm", name)
        (folder / "cmdline").write_text(f"{name}\0")
        (folder / "fd").mkdir(exist_ok=True)
        for descriptor, text in enumerate(fdinfos, 3):
            write(folder / f"fdinfo/{descriptor}", text)
            if not (link := folder / f"fd/{descriptor}").is_symlink():
                link.symlink_to(f"/dev/dri/{node}")

    def add_rocm_node(self, number, gpu_id, location):
        node = self.sys / f"class/kfd/kfd/topology/nodes/{number}"
        write(node / "gpu_id", gpu_id)
        write(node / "properties", f"simd_count 160\nlocation_id {location}\ndomain 0")

    def add_rocm_process(self, pid, bytes_by_gpu_id):
        for gpu_id, size in bytes_by_gpu_id.items():
            write(self.sys / f"class/kfd/kfd/proc/{pid}/vram_{gpu_id}", size)


def write(path, value):
    """At a stroke, as a reader of sysfs would see it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    (new := path.with_name(".new")).write_text(f"{value}\n")
    new.replace(path)


def file_of(card, pattern):
    (path,) = card.glob(pattern)
    return path


def advance(path, step):
    write(path, int(path.read_text()) + round(step))


def fdinfo(name, **changes):
    """A captured text. A change names its key with underscores, and without `drm-`."""
    text = shared(f"samples/fdinfo/{name}.txt").read_text()
    changed = {f"drm-{key.replace('_', '-')}": value for key, value in changes.items()}
    kept = (line for line in text.splitlines() if line.partition(":")[0] not in changed)
    return "\n".join([*kept, *(f"{key}:\t{value}" for key, value in changed.items())])
