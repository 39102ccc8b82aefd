"""Real SSH hosts on loopback: an sshd each, with keys and settings in a temporary folder."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.sampling.waiting import until
from tests.support.needs import program
from tests.support.shared import CAPTURES, GPUTUI, standin_variables

_FAR_TOOLS = ("sh", "env", "date", "timeout", "stdbuf", "true", "cat", "sleep")
_FAKE_SMI = Path(__file__).with_name("fake_nvidia_smi.py")


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def _make_key(path):
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


class Server:
    """Its home has a chatty profile, and its PATH holds only what is put in `bin`."""

    def __init__(self, home, public_key, variables):
        self.home, self.bin = home, home / "bin"
        self.bin.mkdir(parents=True)
        for tool in _FAR_TOOLS:
            (self.bin / tool).symlink_to(shutil.which(tool))
        self.host_key = _make_key(home / "host_key")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        (home / "authorized_keys").write_text(public_key)
        (home / "banner").write_text("Permission denied (to all who do not belong here)\n")
        chatter = r"printf 'Welcome \033[2J\ntimestamp, index\n1, 2'; printf 'quota: 5%%' >&2"
        write_script(home / "login", f'{chatter}\nexec sh -c "$SSH_ORIGINAL_COMMAND"')
        variables = {
            **variables,
            "HOME": home,
            "PATH": self.bin,
            "GPUTUI_RUNTIME_DIR": home / "run",
        }
        settings = " ".join(f'"{name}={value}"' for name, value in variables.items())
        (home / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {home}/host_key\nPidFile none\n"
            f"AuthorizedKeysFile {home}/authorized_keys\nStrictModes no\nUsePAM no\n"
            f"PermitUserRC no\nBanner {home}/banner\nForceCommand exec {home}/login\n"
            f"SetEnv {settings}\n"
        )
        self._sshd, self._smi_gpus = None, 0

    def install_gputui(self):
        """Where pip puts it, which is not on PATH."""
        write_script(self.home / ".local/bin/gputui", f'exec {shlex.quote(GPUTUI)} "$@"')

    def set_clock_ahead(self, seconds):
        """Of a host that has only nvidia-smi."""
        (self.bin / "date").unlink()
        write_script(self.bin / "date", f'exec {shutil.which("date")} -d "{seconds} seconds" "$@"')
        self.install_nvidia_smi(self._smi_gpus, seconds)

    def install_nvidia_smi(self, gpus, ahead=0):
        self._smi_gpus, capture = gpus, CAPTURES / "h100/query-gpu.csv"
        words = sys.executable, "-IS", _FAKE_SMI, capture, gpus, ahead
        write_script(self.bin / "nvidia-smi", f'exec {shlex.join(map(str, words))} "$@"')

    def start(self):
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(0o755, exist_ok=True)  # As root, sshd needs it, empty.
        log = self.home / "sshd.log"
        log.write_text("")
        self._sshd = psutil.Popen(
            [program("sshd"), "-D", "-f", self.home / "sshd_config", "-E", log],
            stdin=subprocess.DEVNULL,
        )
        until(lambda: "Server listening" in log.read_text() or self._sshd.poll() is not None)
        assert self._sshd.poll() is None, log.read_text()

    def sessions(self):
        """The processes of its logins, also those that have lost their parent."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    found.append(process)
        return found

    def cut_off(self):
        """Ends sshd and its connections, and leaves what they ran to notice."""
        if sshd := self._sshd:
            self._sshd = None
            with suppress(psutil.Error):
                for process in (sshd, *sshd.children(recursive=True)):
                    with suppress(psutil.Error):
                        if process.name().startswith("sshd"):
                            process.kill()
            sshd.wait()

    def stop(self):
        self.cut_off()
        for process in self.sessions():
            with suppress(psutil.Error):
                process.kill()


class Network:
    """With `bin` first on PATH, `ssh` knows these hosts and reads nothing of the user's.

    Any other name leads to a port of its own that refuses connections.
    """

    def __init__(self, folder):
        program("sshd")
        self._folder, self.bin = folder, folder / "bin"
        self.known_hosts, self._config = folder / "known_hosts", folder / "config"
        write_script(self.bin / "ssh", f'exec {program("ssh")} -F {self._config} "$@"')
        self._public_key = _make_key(folder / "key")
        self.servers = {}
        self._entries, self._mutes = [], []
        self._refuser = socket.socket()
        self._refuser.bind(("127.0.0.1", 0))
        self._write_config()

    def add(self, name, *, gpus=1, gputui=True, known=True, settings=""):
        """A host on the stand-in driver, or with only a fake nvidia-smi, or with no GPUs at all."""
        variables = standin_variables(gpus) if gputui and gpus else {}
        server = self.servers[name] = Server(self._folder / name, self._public_key, variables)
        if gputui:
            server.install_gputui()
        elif gpus:
            server.install_nvidia_smi(gpus)
        with self.known_hosts.open("a") as file:
            file.write(f"{name} {server.host_key}" * known)
        self.name(name, server.port, f"HostKeyAlias {name}\n{settings}")
        server.start()
        return server

    def add_mute(self, name):
        """A host that takes the connection, and says nothing."""
        self._mutes.append(mute := socket.create_server(("127.0.0.1", 0)))
        self.name(name, mute.getsockname()[1])
        return mute

    def name(self, name, port, settings=""):
        self._entries.append(f"Host {name}\nPort {port}\n{settings}\n")
        self._write_config()

    def _write_config(self):
        self._config.write_text(
            "".join(self._entries)
            + f"Host *\nHostName 127.0.0.1\nPort {self._refuser.getsockname()[1]}\n"
            f"User {getpass.getuser()}\nIdentityFile {self._folder}/key\nIdentitiesOnly yes\n"
            f"IdentityAgent none\nUserKnownHostsFile {self.known_hosts}\n"
            "GlobalKnownHostsFile none\nKexAlgorithms curve25519-sha256\n"
        )

    def stop(self):
        for port in (self._refuser, *self._mutes):
            port.close()
        for server in self.servers.values():
            server.stop()


@pytest.fixture
def network(tmp_path_factory, monkeypatch):
    network = Network(tmp_path_factory.mktemp("ssh"))
    monkeypatch.setenv("PATH", f"{network.bin}{os.pathsep}{os.environ['PATH']}")
    yield network
    network.stop()
