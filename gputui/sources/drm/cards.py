"""Finds the cards whose drivers gputui knows."""

import re
from pathlib import Path

from gputui.sources.drm.card import DRIVERS, Card
from gputui.sources.drm.clients import Place
from gputui.sources.drm.holders import Holders
from gputui.sources.pci import read_uevent
from gputui.sources.protocol import Request
from gputui.sources.roots import sysfs


def find_cards(first_index: int, request: Request) -> list[Card]:
    """In the order of their bus ids, which a reboot does not change. None of them is woken."""
    found: dict[str, tuple[Path, str]] = {}
    nodes: dict[str, str] = {}
    for folder in (sysfs() / "class/drm").glob("card*"):
        uevent = read_uevent(folder / "device") if re.fullmatch(r"card\d+", folder.name) else {}
        if bus_id := uevent.get("PCI_SLOT_NAME"):
            nodes |= {node.name: bus_id for node in (folder, *folder.glob("device/drm/*"))}
            if uevent.get("DRIVER") in DRIVERS:
                found[bus_id] = folder, uevent["DRIVER"]
    holders, cards = Holders(), []
    for index, (bus_id, (folder, driver)) in enumerate(sorted(found.items()), first_index):
        foreign = {node for node, owner in nodes.items() if owner != bus_id}
        cards.append(Card(folder, index, Place(bus_id, driver, foreign), holders, request))
    return cards
