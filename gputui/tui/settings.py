"""What is remembered from one run to the next."""

from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import tomlkit

from gputui.errors import GputuiError
from gputui.folders import config_folder
from gputui.formats.saving import write_file
from gputui.model.metrics import SERIES
from gputui.tui.keymap import Keymap
from gputui.tui.themes import DEFAULT_THEME
from gputui.tui.toml_file import TomlFile
from gputui.units import parse_duration, parse_interval

VIEWS = ("standard", "graph", "resources")
AXES = ("clock", "elapsed")
LINE_WEIGHTS = (1, 2, 3)
SERIES_STATES = ("normal", "bold", "hidden")
HISTOGRAM_WIDTHS = range(24, 1000)


@dataclass
class Preferences:
    theme: str = DEFAULT_THEME
    view: str = VIEWS[0]
    axis: str = "clock"
    legend: bool = True
    line_weight: int = 1
    histogram_width: int = 38
    history: str = "1h"
    record_interval: str = "1s"
    record_duration: str = "10m"
    """Empty for a recording with no end."""
    series: dict[str, str] = field(
        default_factory=lambda: {s.id: "normal" if s.shown else "hidden" for s in SERIES.values()}
    )


def _one_of(choices: Collection[Any]) -> Callable[[Any], None]:
    def check(value: Any) -> None:
        if not any(value == choice and type(value) is type(choice) for choice in choices):
            listed = [str(choice).lower() for choice in choices]
            many = f"{listed[0]} to {listed[-1]}"
            raise GputuiError(f"choose from {many if len(listed) > 5 else ', '.join(listed)}")

    return check


_CHECKS: dict[str, Callable[[Any], object]] = {
    "theme": str,
    "view": _one_of(VIEWS),
    "axis": _one_of(AXES),
    "legend": _one_of((True, False)),
    "line_weight": _one_of(LINE_WEIGHTS),
    "histogram_width": _one_of(HISTOGRAM_WIDTHS),
    "history": parse_duration,
    "record_interval": parse_interval,
    "record_duration": lambda text: text and parse_duration(text),
}


class Settings:
    def __init__(self) -> None:
        self.path = config_folder() / "settings.toml"
        self.preferences, self.keymap = Preferences(), Keymap()
        self.problem: str | None = None
        try:
            self.preferences, self.keymap = _read(TomlFile(self.path))
        except GputuiError as error:
            self.problem = f"{error}; using the defaults"
        self._stored = deepcopy(self.preferences)

    def save(self) -> None:
        """Only what this run changed, so that comments and another run's changes stay."""
        if self.problem or self.preferences == self._stored:
            return
        document = TomlFile(self.path).document
        for name in _CHECKS:
            if (value := getattr(self.preferences, name)) != getattr(self._stored, name):
                document[name] = value
        for id_, state in self.preferences.series.items():
            if state != self._stored.series[id_]:
                document.setdefault("series", {})[id_] = state
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_file(self.path, [tomlkit.dumps(document).encode()], overwrite=True)
        self._stored = deepcopy(self.preferences)


def _read(file: TomlFile) -> tuple[Preferences, Keymap]:
    preferences, keymap = Preferences(), Keymap()

    def set_preference(name: str, value: Any) -> None:
        if name not in _CHECKS:
            raise GputuiError("there is no such setting")
        value = str(value) if isinstance(getattr(preferences, name), str) else value
        _CHECKS[name](value)
        setattr(preferences, name, value)

    def set_series(id_: str, state: Any) -> None:
        if id_ not in SERIES:
            raise GputuiError(f"the series are {', '.join(SERIES)}")
        _one_of(SERIES_STATES)(state)
        preferences.series[id_] = state

    top = {name: value for name, value in file.values.items() if name not in ("series", "keys")}
    for table, setter in (("", set_preference), ("series", set_series), ("keys", keymap.remap)):
        for name, value in (file.table(table) if table else top).items():
            try:
                setter(name, value)
            except GputuiError as error:
                raise file.mistake(name, f"is wrong: {error}", table) from error
    return preferences, keymap
