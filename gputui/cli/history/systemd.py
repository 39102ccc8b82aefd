"""The history's recorder as a systemd service: the user's own, or the machine's."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gputui.errors import GputuiError
from gputui.folders import config_folder
from gputui.history.places import Place, host_name
from gputui.native.processes import output_of

_TIMEOUT_S = 90
_PASSED_ON = re.compile(
    r"PATH|PYTHONPATH|LD_LIBRARY_PATH|TZ|SLURM_CONF|XDG_(STATE|CACHE|CONFIG)_HOME"
    r"|GPUTUI_(GPM|RUNTIME_DIR|MACHINE_HISTORY|PROCFS|SYSFS)"
)
"""What it takes to find the driver and the folder. Anyone can read a unit, so never a secret."""
_UNIT = """\
# Written by `gputui history on`, and removed by `gputui history off`.
[Unit]
Description=gputui history
StartLimitIntervalSec=0
{condition}
[Service]
ExecStart={command}
Environment={variables}
Restart=on-failure
RestartSec=30
KillMode=mixed
{confinement}
[Install]
WantedBy={target}
"""
_CONFINEMENT = """\
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=read-only
ReadWritePaths={folder}
"""


class Service:
    def __init__(self, place: Place) -> None:
        self._place = place
        if place.is_machine_wide:
            self.name, self._scope = "gputui-history.service", "--system"
            folder = Path("/etc/systemd/system")
        else:  # Hosts that share a home folder see each other's units.
            self.name, self._scope = f"gputui-history-{host_name()}.service", "--user"
            folder = config_folder().parent / "systemd" / "user"
        self._path = folder / self.name

    @property
    def is_installed(self) -> bool:
        return self._path.exists()

    @property
    def is_possible(self) -> bool:
        if self._place.is_machine_wide and not os.access(self._path.parent, os.W_OK):
            return False
        return _output("systemctl", self._scope, "show", "--property=Version") is not None

    @property
    def is_failing(self) -> bool:
        state = _output("systemctl", self._scope, "show", "--property=SubState", self.name)
        return state in ("SubState=auto-restart", "SubState=failed", "SubState=dead")

    @property
    def log_command(self) -> str:
        return f"journalctl {'--user ' * (self._scope == '--user')}-u {self.name}"

    @property
    def outlives_logout(self) -> bool:
        """And so starts at boot."""
        if self._place.is_machine_wide or sys.platform == "win32":
            return True
        user = str(os.getuid())
        return _output("loginctl", "show-user", user, "--property=Linger") == "Linger=yes"

    def install(self, command: Sequence[str]) -> None:
        is_own = not self._place.is_machine_wide
        variables = (
            f"{name}={it}" for name, it in os.environ.items() if _PASSED_ON.fullmatch(name)
        )
        unit = _UNIT.format(
            condition=f"ConditionHost={socket.gethostname()}\n" * is_own,
            command=" ".join(_quoted(word.replace("$", "$$")) for word in command),
            variables=" ".join(map(_quoted, variables)),
            confinement="" if is_own else _CONFINEMENT.format(folder=_quoted(self._place.folder)),
            target="default.target" if is_own else "multi-user.target",
        )
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_bytes(os.fsencode(unit))
        self._control("enable", str(self._path))
        self._control("restart", self.name)

    def remove(self) -> None:
        """Also from a session that cannot reach systemd, such as one of cron or `su`."""
        with suppress(GputuiError):
            self._control("disable", "--now", self.name)
        for path in (self._path, *self._path.parent.glob(f"*.wants/{self.name}")):
            path.unlink(missing_ok=True)
        with suppress(GputuiError):
            self._control("daemon-reload")

    def _control(self, *words: str) -> None:
        command = "systemctl", self._scope, "--no-ask-password", *words
        try:
            done = subprocess.run(command, capture_output=True, timeout=_TIMEOUT_S, check=False)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GputuiError(f"systemctl {words[0]} failed: {error}") from error
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip()
            raise GputuiError(f"systemctl {words[0]} failed: {reason}")


def _output(*command: str) -> str | None:
    said = output_of(*command, timeout=10)
    return None if said is None else said.decode().strip()


def _quoted(word: object) -> str:
    escaped = re.sub(r'[\x00-\x1f"\\]', lambda found: f"\\x{ord(found[0]):02x}", str(word))
    return f'"{escaped.replace("%", "%%")}"'
