"""Where a history's alerts go. That is kept in a file for its owner alone, and not in the unit."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gputui.alerts.settings import AlertSettings
from gputui.cli.notifying import chosen_alerts, given_alerts
from gputui.history.places import Place
from gputui.history.upkeep import create_folder

if TYPE_CHECKING:
    from gputui.alerts.alerter import Alerter


def _path(place: Place) -> Path:
    return place.folder / "alerts.json"


def _stored(place: Place) -> dict[str, Any]:
    try:
        return dict(json.loads(_path(place).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def store_alerts(place: Place) -> bool:
    """The options, or else those last given, with the settings. True if that is a change."""
    before = _stored(place)
    given = given_alerts() or before.get("given", {})
    if not (chosen := chosen_alerts(given)):
        forget_alerts(place)
        return bool(before)
    text = json.dumps({"given": given, "chosen": asdict(chosen)})
    if json.loads(text) == before:
        return False
    from gputui.exporters.saving import write_file

    create_folder(place)
    write_file(_path(place), [text.encode()], overwrite=True, private=True)
    return True


def send_test(place: Place) -> None:
    """To the targets that `on` would take. It ends the program."""
    chosen_alerts(given_alerts() or _stored(place).get("given", {}))


def forget_alerts(place: Place) -> None:
    _path(place).unlink(missing_ok=True)


def stored_alerter(place: Place) -> "Alerter | None":
    if not (chosen := _stored(place).get("chosen")):
        return None
    from gputui.alerts.alerter import Alerter

    return Alerter(AlertSettings(**chosen), of_history=True)


def describe_alerts(place: Place) -> list[tuple[str, str]]:
    if not (chosen := _stored(place).get("chosen")):
        return []
    from gputui.alerts.delivery import targets_of

    return [("Alerts", f"to {', '.join(it.name for it in targets_of(AlertSettings(**chosen)))}")]
