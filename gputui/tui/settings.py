"""What is remembered from one run to the next, and themes, which give each role a colour."""

import re
from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from gputui.errors import GputuiError, cause
from gputui.folders import config_folder
from gputui.model.catalogue import BUILT_IN
from gputui.tui.actions import Groups, Keymap
from gputui.units import parse_duration, parse_interval

MAX_BYTES = 1 << 18
DEFAULT_THEME = "dark"
_PACKAGE = Path(__file__).parent.parent
# A wheel holds the themes inside the package, and a checkout beside it.
_SHIPPED = _PACKAGE / "themes" if (_PACKAGE / "themes").is_dir() else _PACKAGE.parent / "themes"
LAYOUTS = ("standard", "graph", "resources")
AXES = ("clock", "elapsed")
LINE_WEIGHTS = (1, 2, 3)
SERIES_STATES = ("normal", "bold", "hidden")
HISTOGRAM_WIDTHS = range(24, 1000)


class TomlFile:
    """One that a person edits, whose mistakes are reported by line."""

    def __init__(self, path: Path) -> None:
        """A file that does not exist is empty."""
        self.path = path
        try:
            if path.exists() and path.stat().st_size > MAX_BYTES:
                raise GputuiError(f"{path} is past the limit of {MAX_BYTES >> 10} KiB")
            self._text = path.read_text("utf-8-sig") if path.exists() else ""
            self.document = tomlkit.parse(self._text)
        except OSError as error:
            raise GputuiError(f"cannot read {path}: {cause(error)}") from error
        except UnicodeDecodeError as error:
            line = error.object[: error.start].count(b"\n") + 1
            raise GputuiError(f"{path}, line {line}: this is not UTF-8 text") from error
        except TOMLKitError as error:
            problem = re.sub(r" at line \d+ col \d+$", "", str(error))
            repeated = re.search(r'Key "(.*)" already exists', problem)
            line = self._lines_of(repeated[1])[-1] if repeated else getattr(error, "line", 1)
            raise GputuiError(f"{path}, line {line}: {problem.rstrip('.')}") from error
        self.values: dict[str, Any] = self.document.unwrap()

    def mistake(self, key: str, problem: str, table: str = "") -> GputuiError:
        return GputuiError(f"{self.path}, line {self._lines_of(key, table)[0]}: {key} {problem}")

    def table(self, name: str) -> dict[str, Any]:
        if not isinstance(found := self.values.get(name, {}), dict):
            raise self.mistake(name, f"must be a table, as in [{name}]")
        return found

    def _lines_of(self, key: str, table: str = "") -> list[int]:
        start = max(0, self._text.find(f"[{table}]"))
        pattern = re.compile(rf"""^[^#\n]*?(?<![\w-]){re.escape(key)}["']?\s*[=\]]""", re.MULTILINE)
        places = [found.start() for found in pattern.finditer(self._text, start)]
        return [self._text.count("\n", 0, place) + 1 for place in places or [start]]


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
        self.path = config_folder() / "settings.toml"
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

    top = {name: value for name, value in file.values.items() if name not in ("series", "keys")}
    for table, setter in (("", set_preference), ("series", set_series), ("keys", keymap.remap)):
        for name, value in (file.table(table) if table else top).items():
            try:
                setter(name, value)
            except GputuiError as error:
                raise file.mistake(name, f"is wrong: {error}", table) from error
    return preferences, keymap
