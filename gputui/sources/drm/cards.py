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
    """Cards by bus id, which a reboot does not change, and then integrated GPUs. None is woken."""
    found: list[tuple[bool, str, str, Path]] = []
    nodes: dict[str, str] = {}
    for folder in (sysfs() / "class/drm").glob("card*"):
        uevent = read_uevent(folder / "device") if re.fullmatch(r"card\d+", folder.name) else {}
        if bus_id := uevent.get("PCI_SLOT_NAME"):
            nodes |= {node.name: bus_id for node in (folder, *folder.glob("device/drm/*"))}
            if (driver := uevent.get("DRIVER", "")) in DRIVERS:
                integrated = DRIVERS[driver].is_integrated(folder, driver)
                found.append((integrated, bus_id, driver, folder))
    holders, cards = Holders(), []
    for index, (_, bus_id, driver, folder) in enumerate(sorted(found), first_index):
        foreign = {node for node, owner in nodes.items() if owner != bus_id}
        cards.append(Card(folder, index, Place(bus_id, driver, foreign), holders, request))
    return cards
