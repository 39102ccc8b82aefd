"""A TOML file that a person edits, whose mistakes are reported by line."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gputui.errors import GputuiError, cause

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

MAX_BYTES = 1 << 18


class TomlFile:
    def __init__(self, path: Path) -> None:
        """A file that does not exist is empty."""
        self.path = path
        try:
            if path.exists() and path.stat().st_size > MAX_BYTES:
                raise GputuiError(f"{path} is past the limit of {MAX_BYTES >> 10} KiB")
            self._text = path.read_text("utf-8-sig") if path.exists() else ""
        except OSError as error:
            raise GputuiError(f"cannot read {path}: {cause(error)}") from error
        except UnicodeDecodeError as error:
            line = error.object[: error.start].count(b"\n") + 1
            raise GputuiError(f"{path}, line {line}: this is not UTF-8 text") from error
        self.values = self._values()

    def document(self) -> "TOMLDocument":
        """With its comments and order, to be changed and written back."""
        from tomlkit import parse
        from tomlkit.exceptions import TOMLKitError

        try:
            return parse(self._text)
        except TOMLKitError as error:
            problem = re.sub(r" at line \d+ col \d+$", "", str(error))
            repeated = re.search(r'Key "(.*)" already exists', problem)
            line = self._lines_of(repeated[1])[-1] if repeated else getattr(error, "line", 1)
            raise GputuiError(f"{self.path}, line {line}: {problem.rstrip('.')}") from error

    def mistake(self, key: str, problem: str, table: str = "") -> GputuiError:
        return GputuiError(f"{self.path}, line {self._lines_of(key, table)[0]}: {key} {problem}")

    def table(self, name: str) -> dict[str, Any]:
        if not isinstance(found := self.values.get(name, {}), dict):
            raise self.mistake(name, f"must be a table, as in [{name}]")
        return found

    def _values(self) -> dict[str, Any]:
        """Python's own parser is several times as quick, and tomlkit names a mistake better."""
        if sys.version_info >= (3, 11):
            import tomllib

            with suppress(ValueError, RecursionError):
                return tomllib.loads(self._text)
        return self.document().unwrap()

    def _lines_of(self, key: str, table: str = "") -> list[int]:
        start = max(0, self._text.find(f"[{table}]"))
        pattern = re.compile(rf"""^[^#\n]*?(?<![\w-]){re.escape(key)}["']?\s*[=\]]""", re.MULTILINE)
        places = [found.start() for found in pattern.finditer(self._text, start)]
        return [self._text.count("\n", 0, place) + 1 for place in places or [start]]
