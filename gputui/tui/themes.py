"""Themes are TOML files that give each role a colour."""

import re
from dataclasses import dataclass
from pathlib import Path

from gputui.errors import GputuiError
from gputui.folders import config_folder
from gputui.tui.toml_file import TomlFile

DEFAULT_THEME = "dark"
_PACKAGE = Path(__file__).parent.parent
# A wheel holds the themes inside the package, and a checkout beside it.
_SHIPPED = _PACKAGE / "themes" if (_PACKAGE / "themes").is_dir() else _PACKAGE.parent / "themes"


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
    return _read(path)


def _read(path: Path) -> Theme:
    file = TomlFile(path)
    base = None
    if path.parent != _SHIPPED or "base" in file.values:
        base_name = file.values.get("base", DEFAULT_THEME)
        if (base_path := _SHIPPED / f"{base_name}.toml") not in _SHIPPED.iterdir():
            raise file.mistake("base", "must name a theme that ships with gputui")
        base = _read(base_path)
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
    return Theme(path.stem, dark, opposite, colours)
