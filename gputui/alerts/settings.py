"""Where alerts go, and which are wanted: the `[alerts]` table of the settings."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

from gputui.errors import GputuiError
from gputui.folders import settings_file

if TYPE_CHECKING:
    from gputui.toml_file import TomlFile

TABLE = "alerts"
EVERYONE, ME = "all", "me"
_SCHEME = re.compile(r"([a-z][a-z0-9+-]{0,19})://\S", re.IGNORECASE)


@dataclass(frozen=True)
class AlertSettings:
    notify: Sequence[str] = field(default=(), repr=False)
    """Apprise's addresses. Like the commands, they hold secrets."""
    notify_command: Sequence[str] = field(default=(), repr=False)
    notify_if: Sequence[str] = ()
    mute: Sequence[str] = ()
    users: Sequence[str] = (ME,)
    """Whose jobs count, where no one command is recorded."""
    hung_after: float = 60.0
    idle_after: float = 3600.0
    bell: bool = True

    @property
    def has_targets(self) -> bool:
        return bool(self.notify or self.notify_command)

    def overridden(self, chosen: Mapping[str, Sequence[str]]) -> "AlertSettings":
        """Any target that is chosen replaces all others."""
        given: dict[str, Any] = {name: tuple(it) for name, it in chosen.items() if it}
        if given.keys() & {"notify", "notify_command"}:
            given = {"notify": (), "notify_command": (), **given}
        return replace(self, **given)


def scheme_of(url: str) -> str:
    """All of an address that may be shown."""
    if not (found := _SCHEME.match(url)):
        raise GputuiError("an address begins with its service, as in ntfy://TOPIC or mailto://")
    return found[1].lower()


def check_command(command: str) -> None:
    if not command.strip() or "\0" in command:
        raise GputuiError("it is no command")


def check_rule(text: str) -> None:
    from gputui.alerts.rules import parse_rule

    parse_rule(text)


def _check_kind(kind: str) -> None:
    from gputui.alerts.messages import KINDS

    if kind not in KINDS:
        raise GputuiError(f"choose from {', '.join(KINDS)}")


_LISTS: dict[str, Callable[[str], object]] = {
    "notify": scheme_of,
    "notify_command": check_command,
    "notify_if": check_rule,
    "mute": _check_kind,
    "users": str,
}


def load_settings() -> AlertSettings:
    """Most users have none, and then not even a TOML parser is loaded."""
    try:
        if TABLE.encode() not in settings_file().read_bytes():
            return AlertSettings()
    except OSError:
        return AlertSettings()
    from gputui.toml_file import TomlFile

    return read_settings(TomlFile(settings_file()))


def read_settings(file: "TomlFile") -> AlertSettings:
    """No mistake quotes a value."""
    values = {}
    for name, value in file.table(TABLE).items():
        try:
            values[name] = _checked(name, value)
        except GputuiError as error:
            raise file.mistake(name, f"is wrong: {error}", TABLE) from None
    return AlertSettings(**values)


def _checked(name: str, value: Any) -> Any:
    from gputui.units import parse_duration

    if name not in (names := [it.name for it in fields(AlertSettings)]):
        raise GputuiError(f"the settings of alerts are {', '.join(names)}")
    if name == "bell":
        if not isinstance(value, bool):
            raise GputuiError("choose from true, false")
        return value
    if name not in _LISTS:
        return parse_duration(str(value))
    texts = value if isinstance(value, list) else [value]
    for text in texts:
        if not isinstance(text, str):
            raise GputuiError("give text in quotes, or a list of such")
        _LISTS[name](text)
    return tuple(texts)
