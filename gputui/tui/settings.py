"""What is remembered from one run to the next, and themes, which give each role a colour."""

import re
from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gputui.errors import GputuiError
from gputui.folders import config_folder, settings_file
from gputui.model.catalogue import BUILT_IN
from gputui.toml_file import TomlFile
from gputui.tui.actions import Groups, Keymap
from gputui.units import parse_duration, parse_interval

DEFAULT_THEME = "dark"
_PACKAGE = Path(__file__).parent.parent
# A wheel holds the themes inside the package, and a checkout beside it.
_SHIPPED = _PACKAGE / "themes" if (_PACKAGE / "themes").is_dir() else _PACKAGE.parent / "themes"
LAYOUTS = ("standard", "graph", "resources")
AXES = ("clock", "elapsed")
LINE_WEIGHTS = (1, 2, 3)
SERIES_STATES = ("normal", "bold", "hidden")
HISTOGRAM_WIDTHS = range(24, 1000)


@dataclass(frozen=True)
class Theme:
    name: str
    dark: bool
    opposite: str
    colours: dict[str, str]


def theme_files() -> dict[str, Path]:
    """The user's own take the place of shipped ones with the same name."""
    folders = _SHIPPED, config_folder() / "themes"
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


def load_theme(name: str) -> Theme:
    files = theme_files()
    if (path := files.get(name) or files.get(name.replace("color", "colour"))) is None:
        raise GputuiError(f"there is no theme {name!r}; choose from {', '.join(sorted(files))}")
    return _read_theme(path)


def _read_theme(path: Path) -> Theme:
    file = TomlFile(path)
    base = None
    if path.parent != _SHIPPED or "base" in file.values:
        base_name = file.values.get("base", DEFAULT_THEME)
        if (base_path := _SHIPPED / f"{base_name}.toml") not in _SHIPPED.iterdir():
            raise file.mistake("base", "must name a theme that ships with gputui")
        base = _read_theme(base_path)
    colours = dict(base.colours) if base else {}
    for table in ("colours", "series"):
        for role, colour in file.table(table).items():
            if base and role not in colours:
                raise file.mistake(role, "is no colour role; see docs/settings.md", table)
            if not re.fullmatch(r"#[0-9a-fA-F]{6}", str(colour)):
                raise file.mistake(role, 'must be a colour such as "#5fd38d"', table)
            colours[role] = colour
    dark = bool(file.values.get("dark", base and base.dark))
    opposite = str(file.values.get("opposite", "light" if dark else "dark"))
    for place, line in enumerate(BUILT_IN.lines):  # A new metric borrows a colour.
        colours.setdefault(line.colour, colours[BUILT_IN.lines[place % 4].colour])
    return Theme(path.stem, dark, opposite, colours)


@dataclass
class Preferences:
    theme: str = DEFAULT_THEME
    view: str = LAYOUTS[0]
    axis: str = "clock"
    legend: bool = True
    line_weight: int = 1
    histogram_width: int = 38
    history: str = "1h"
    record_interval: str = "1s"
    record_duration: str = "10m"
    """Empty for a recording with no end."""
    series: dict[str, str] = field(
        default_factory=lambda: {
            s.id: "normal" if s.shown else "hidden" for s in BUILT_IN.series.values()
        }
    )

    @property
    def history_s(self) -> float:
        """The usual one needs no parser, which the first frame would wait for."""
        return 3600.0 if self.history == "1h" else parse_duration(self.history)

    @property
    def has_default_look(self) -> bool:
        """Nothing that shows at first is hidden. Bolder or further lines are plain to see."""
        hidden = (it.shown and self.series[it.id] == "hidden" for it in BUILT_IN.series.values())
        return self.view == LAYOUTS[0] and self.legend and not any(hidden)

    def restore_look(self) -> None:
        default = Preferences()
        for name in ("view", "legend", "line_weight", "series"):
            setattr(self, name, getattr(default, name))


def _one_of(choices: Collection[Any]) -> Callable[[Any], None]:
    def check(value: Any) -> None:
        if not any(value == choice and type(value) is type(choice) for choice in choices):
            listed = [str(choice).lower() for choice in choices]
            many = f"{listed[0]} to {listed[-1]}"
            raise GputuiError(f"choose from {many if len(listed) > 5 else ', '.join(listed)}")

    return check


_CHECKS: dict[str, Callable[[Any], object]] = {
    "theme": str,
    "view": _one_of(LAYOUTS),
    "axis": _one_of(AXES),
    "legend": _one_of((True, False)),
    "line_weight": _one_of(LINE_WEIGHTS),
    "histogram_width": _one_of(HISTOGRAM_WIDTHS),
    "history": parse_duration,
    "record_interval": parse_interval,
    "record_duration": lambda text: text and parse_duration(text),
}


class Settings:
    def __init__(self, actions: Groups) -> None:
        self.path = settings_file()
        self.preferences, self.keymap = Preferences(), Keymap(actions)
        self.problem: str | None = None
        try:
            self.preferences, self.keymap = _read(TomlFile(self.path), actions)
        except GputuiError as error:
            self.problem = f"{error}; using the defaults"
        self._stored = deepcopy(self.preferences)

    def save(self) -> None:
        """Only what this run changed, so that comments and another run's changes stay."""
        if self.problem or self.preferences == self._stored:
            return
        from gputui.exporters.saving import write_file  # The first frame does not wait for it.

        document = TomlFile(self.path).document()
        for name in _CHECKS:
            if (value := getattr(self.preferences, name)) != getattr(self._stored, name):
                document[name] = value
        for id_, state in self.preferences.series.items():
            if state != self._stored.series[id_]:
                document.setdefault("series", {})[id_] = state
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_file(self.path, [document.as_string().encode()], overwrite=True)
        self._stored = deepcopy(self.preferences)


def _read(file: TomlFile, actions: Groups) -> tuple[Preferences, Keymap]:
    preferences, keymap = Preferences(), Keymap(actions)

    def set_preference(name: str, value: Any) -> None:
        if name not in _CHECKS:
            raise GputuiError("there is no such setting")
        value = str(value) if isinstance(getattr(preferences, name), str) else value
        _CHECKS[name](value)
        setattr(preferences, name, value)

    def set_series(id_: str, state: Any) -> None:
        if id_ not in BUILT_IN.series:
            raise GputuiError(f"the series are {', '.join(BUILT_IN.series)}")
        _one_of(SERIES_STATES)(state)
        preferences.series[id_] = state

    tables = "series", "keys", "alerts"  # The last is read when it is needed.
    top = {name: value for name, value in file.values.items() if name not in tables}
    for table, setter in (("", set_preference), ("series", set_series), ("keys", keymap.remap)):
        for name, value in (file.table(table) if table else top).items():
            try:
                setter(name, value)
            except GputuiError as error:
                raise file.mistake(name, f"is wrong: {error}", table) from error
    return preferences, keymap
