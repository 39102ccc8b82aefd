"""A TOML file that a person edits, whose mistakes are reported by line."""

import re
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from gputui.errors import GputuiError, cause

MAX_BYTES = 1 << 18


class TomlFile:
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
