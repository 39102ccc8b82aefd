"""PCI addresses, and a device's name from the lists that Linux distributions install."""

import re
from pathlib import Path

from gputui.sources.files import read_text

PCI_LISTS = Path("/usr/share/hwdata/pci.ids"), Path("/usr/share/misc/pci.ids")
AMD_LIST = Path("/usr/share/libdrm/amdgpu.ids")
_BUS_ID = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}):([0-9a-f]{2})\.([0-7])")
_VENDORS = {"1002": "AMD", "8086": "Intel", "10de": "NVIDIA"}


def bus_id_in(text: str | None) -> str | None:
    found = _BUS_ID.search((text or "").lower())
    return bus_id(*(int(part, 16) for part in found.groups())) if found else None


def bus_id(*parts: int | None) -> str | None:
    """From the domain, bus, device and function."""
    known = [part for part in parts if part is not None]
    return "{:04x}:{:02x}:{:02x}.{:x}".format(*known) if len(known) == len(parts) else None


def read_uevent(device: Path) -> dict[str, str]:
    """`DRIVER`, `PCI_ID`, `PCI_SLOT_NAME` and more. Reading it does not wake the device."""
    lines = read_text(device / "uevent").splitlines()
    return dict(line.split("=", 1) for line in lines if "=" in line)


def device_name(device: Path) -> str:
    vendor, _, model = read_uevent(device).get("PCI_ID", "").lower().partition(":")
    maker = _VENDORS.get(vendor, "")
    name = (
        read_text(device / "product_name")
        or (maker == "AMD" and _amd_name(model, read_text(device / "revision")))
        or _listed_name(vendor, model)
        or f"{vendor}:{model}"
    )
    return name if name.startswith(maker) else f"{maker} {name}"


def _amd_name(model: str, revision: str) -> str | None:
    """Several products share a PCI id, and only the revision tells them apart."""
    pattern = rf"^{re.escape(model)},\s*{re.escape(revision.removeprefix('0x'))},\s*(.+)"
    found = re.search(pattern, read_text(AMD_LIST), re.MULTILINE | re.IGNORECASE)
    return found[1] if found else None


def _listed_name(vendor: str, model: str) -> str | None:
    listed = "\n" + next(filter(None, map(read_text, PCI_LISTS)), "")
    own = re.split(r"\n(?=\w)", listed.partition(f"\n{vendor}  ")[2], maxsplit=1)[0]
    name = own.partition(f"\n\t{model}  ")[2].partition("\n")[0]
    # In "DG2 [Arc A380]" the first is the chip, and the second the product.
    product = re.search(r"\[(.+)]", name)
    return product[1] if product else name or None
