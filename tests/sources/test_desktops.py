"""The machines here are made up from their makers' documentation."""

import os
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from gputui.exporters.anonymise import anonymised
from gputui.gpd.framing import SIGNATURE
from gputui.model.recording import Recording
from gputui.model.system import HOST, System
from gputui.model.timeline import Timeline
from gputui.native import registry
from gputui.sources import host, machine, remoting
from gputui.sources.host import SshLatency
from gputui.sources.machine import describe_machine
from tests.gpd.building import decode
from tests.sampling.waiting import until
from tests.support.ssh import write_script

_CLOCKS = "sys/devices/system/clocksource/clocksource0/available_clocksource"
_GUEST, _HOST = {"proc/cpuinfo": "flags\t: fpu hypervisor avx"}, {"proc/cpuinfo": "flags\t: vmx"}
_UNINSTALL = r"HKLM\SOFTWARE\Microsoft\Windows\CurrentVersion\Uninstall"
_SESSION_VARIABLES = "TMUX XRDP_SESSION VNCDESKTOP KUBERNETES_SERVICE_HOST"


@pytest.fixture(autouse=True)
def no_session(monkeypatch):
    for name in _SESSION_VARIABLES.split():
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def describe(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUTUI_PROCFS", str(tmp_path / "proc"))
    monkeypatch.setenv("GPUTUI_SYSFS", str(tmp_path / "sys"))
    monkeypatch.setattr(remoting, "ROOT", tmp_path)
    monkeypatch.setattr(
        shutil,
        "which",
        lambda name, **_: str(path) if (path := tmp_path / "bin" / name).exists() else None,
    )

    def describe(files=(), firmware=("", ""), running=(), **variables):
        dmi = dict(zip(("sys_vendor", "product_name"), firmware, strict=True))
        files = dict(files) | {f"sys/class/dmi/id/{name}": text for name, text in dmi.items()}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (write_script if name.startswith("bin/") else type(tmp_path).write_text)(
                tmp_path / name, text
            )
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        processes = [SimpleNamespace(name=lambda it=it: it) for it in running]
        monkeypatch.setattr(psutil, "process_iter", lambda: processes)
        return describe_machine()

    return describe


@pytest.mark.parametrize(
    ("firmware", "files", "kind", "hypervisor"),
    [
        (("VMware, Inc.", "VMware7,1"), _GUEST, "virtual", "VMware"),
        (("Microsoft Corporation", "Virtual Machine"), _GUEST, "virtual", "Hyper-V"),
        (("Xen", "HVM domU"), _GUEST, "virtual", "Xen"),
        (("Nutanix", "AHV"), _GUEST, "virtual", "Nutanix AHV"),
        (("Amazon EC2", "g5g.xlarge"), {}, "virtual", "AWS Nitro"),
        (("QEMU", "Standard PC"), {_CLOCKS: "hyperv_clocksource kvm-clock"}, "virtual", "KVM"),
        (("QEMU", "Standard PC"), _GUEST, "virtual", "QEMU"),
        (("", ""), {"sys/hypervisor/type": "xen"}, "virtual", "Xen"),
        (("Dell Inc.", "R760"), _GUEST, "virtual", "unknown"),
        (("", ""), {"proc/sys/kernel/osrelease": "6.6-microsoft-WSL2"}, "virtual", "Hyper-V (WSL)"),
        (("Dell Inc.", "R760"), _HOST, "physical", None),
        (("Microsoft Corporation", "Surface Laptop"), _HOST, "physical", None),
        (("Amazon EC2", "g4dn.metal"), _HOST, "physical", None),
        (("HPE", "DL380"), _GUEST | {"proc/xen/capabilities": "control_d"}, "physical", None),
        (("Unheard Of", "Cloud 9"), {}, "no known hypervisor", None),
        (("", ""), {}, None, None),
    ],
)
def test_physical_or_virtual(describe, firmware, files, kind, hypervisor):
    details = describe(files, firmware)
    assert (details.get("Machine type"), details.get("Hypervisor")) == (kind, hypervisor)


@pytest.mark.parametrize(
    ("maker", "files", "agent"),
    [
        (
            "VMware, Inc.",
            {"bin/vmtoolsd": "", "bin/vmware-toolbox-cmd": "echo '12.2.0.41219 (build-21223074)'"},
            "VMware Tools 12.2.0.41219",
        ),
        ("QEMU", {"bin/qemu-ga": "echo QEMU Guest Agent 7.2.15"}, "QEMU guest agent 7.2.15"),
        ("QEMU", {"bin/qemu-ga": "echo libglib-2.0 is missing; exit 1"}, "QEMU guest agent"),
        (
            "Xen",
            {"bin/xe-daemon": "", "bin/rpm": "echo xe-guest-utilities-8.4.0-1.x86_64"},
            "Xen guest tools 8.4.0",
        ),
        ("", {"sys/bus/vmbus/drivers/hv_utils/bind": ""}, "Hyper-V integration services of Linux"),
        ("Amazon EC2", {"bin/vmtoolsd": ""}, "none found"),
    ],
)
def test_guest_agents(describe, maker, files, agent):
    found = describe(_GUEST | files, (maker, ""))["Guest agent"]
    assert found.removesuffix(f" {os.uname().release}") == agent


def test_a_guest_agent_that_hangs_is_named_without_its_version(describe, monkeypatch):
    monkeypatch.setattr(machine, "VERSION_TIMEOUT_S", 0.05)
    details = describe({"bin/qemu-ga": "exec sleep 600"}, ("QEMU", ""))
    assert details["Guest agent"] == "QEMU guest agent"


def remote_facts(details):
    return {
        name: text
        for name, text in details.items()
        if name.startswith("Remot")
        or (name.endswith(("settings", "agent")) and "Guest" not in name)
    }


_X_VNC = "/usr/bin/Xtigervnc :1 -desktop ann -localhost -geometry 1920x1080 -depth 24 -FrameRate=30"


@pytest.mark.parametrize(
    ("machine", "facts"),
    [
        ({}, {}),
        ({"SSH_CONNECTION": "192.0.2.7 50000 192.0.2.1 22"}, {"Remoting": "SSH"}),
        (
            {
                "XRDP_SESSION": "1",
                "files": {"etc/xrdp/xrdp.ini": "max_bpp=32\n#bulk_compression=true\npassword=x"},
            },
            {"Remoting": "RDP", "RDP settings": "max_bpp=32"},
        ),
        (
            {
                "DISPLAY": ":1.0",
                "files": {"tmp/.X1-lock": "  41\n", "proc/41/cmdline": _X_VNC.replace(" ", "\0")},
            },
            {"Remoting": "VNC", "VNC settings": "geometry=1920x1080, depth=24, FrameRate=30"},
        ),
        ({"files": {"etc/dcv/dcv.conf": "target-fps=60"}, "running": ["dcvserver"]}, {}),
        (
            {"files": {"etc/dcv/dcv.conf": "[display]\ntarget-fps = 60"}, "running": ["dcvagent"]},
            {"Remoting": "DCV (its server runs)", "DCV settings": "target-fps=60"},
        ),
        (
            {
                "files": {
                    "usr/lib/vmware/viewagent/bin": "",
                    "etc/vmware/config": 'RemoteDisplay.maxFPS = "60"',
                },
                "running": ["VMwareBlastServ"],
            },
            {"Remoting": "Blast (its server runs)", "Blast settings": "RemoteDisplay.maxFPS=60"},
        ),
        (
            {
                "files": {"etc/pcoip-agent/pcoip-agent.conf": "pcoip.max_link_rate = 192.0.2.7"},
                "running": ["pcoip-server"],
            },
            {"Remoting": "PCoIP (its server runs)"},
        ),
    ],
)
def test_remoting_on_linux(describe, machine, facts):
    details = describe(**machine)
    assert remote_facts(details) == facts
    assert "192.0.2" not in str(details)


def test_a_horizon_desktop_on_windows_11(describe, windows_registry, monkeypatch):
    monkeypatch.setattr(registry, "session", lambda: registry.Session(1, "Console"))
    windows_registry |= {
        r"HKLM\HARDWARE\DESCRIPTION\System\BIOS": {"SystemManufacturer": "VMware, Inc."},
        r"HKLM\SOFTWARE\Microsoft\Windows NT\CurrentVersion": {
            "ProductName": "Windows 10 Enterprise",
            "DisplayVersion": "24H2",
            "CurrentBuild": "26100",
        },
        rf"{_UNINSTALL}\a": {"DisplayName": "VMware Tools", "DisplayVersion": "12.4.5"},
        rf"{_UNINSTALL}\b": {"DisplayName": "VMware Horizon Agent", "DisplayVersion": "8.12"},
        rf"{_UNINSTALL}\c": {"DisplayName": "Private Diary"},
        r"HKCU\Volatile Environment\1": {
            "ViewClient_Protocol": "BLAST",
            "ViewClient_IP_Address": "192.0.2.7",
        },
        r"HKLM\SOFTWARE\VMware, Inc.\VMware Blast\Config": {"EncoderMaxFPS": "30"},
        r"HKLM\SOFTWARE\Policies\VMware, Inc.\VMware Blast\Config": {"EncoderMaxFps": "60"},
    }
    details = describe(running=["VMBlastW.exe"])
    assert [details[name] for name in ("OS", "Hypervisor", "Guest agent")] == [
        "Windows 11 Enterprise 24H2",
        "VMware",
        "VMware Tools 12.4.5",
    ]
    assert remote_facts(details) == {
        "Remoting": "Blast",
        "Blast agent": "Horizon Agent 8.12",
        "Blast settings": "EncoderMaxFPS=60",
    }
    assert not any(private in str(details) for private in ("192.0.2", "Diary"))


@pytest.mark.parametrize(
    ("station", "facts"),
    [
        ("RDP-Tcp#3", {"Remoting": "RDP", "RDP settings": "DWMFRAMEINTERVAL=15"}),
        ("ICA-CGP#1", {"Remoting": "Citrix HDX", "Citrix HDX settings": "FramesPerSecond=60"}),
    ],
)
def test_a_windows_session_names_its_protocol(
    describe, windows_registry, monkeypatch, station, facts
):
    monkeypatch.setattr(registry, "session", lambda: registry.Session(2, station, 2560, 1440))
    windows_registry |= {
        r"HKLM\SYSTEM\CurrentControlSet\Control\Terminal Server\WinStations": {
            "DWMFRAMEINTERVAL": "15"
        },
        r"HKLM\SOFTWARE\Policies\Citrix\2\User\GraphicsPolicies": {"FramesPerSecond": "60"},
    }
    assert remote_facts(describe()) == facts | {"Remote display": "2560x1440"}


def test_an_anonymous_copy_keeps_the_desktop_and_loses_its_name(describe):
    details = describe(_GUEST, ("VMware, Inc.", "desk-ann"), XRDP_SESSION="1")
    hosts = {"desk-ann": Timeline(System("desk-ann.example", details=details))}
    copy = anonymised(Recording(hosts)).hosts["host1"].system
    assert copy.details == details | {"Machine": "VMware, Inc. [removed]"}
    assert (copy.host_name, copy.details["Remoting"]) == (None, "RDP")


@pytest.fixture(params=["127.0.0.1", "::1"])
def login(request):
    """`SSH_CONNECTION` for a connection on loopback, and what closes that."""
    family = socket.AF_INET6 if ":" in request.param else socket.AF_INET
    try:
        listener = socket.create_server((request.param, 0), family=family)
    except OSError:
        pytest.skip(f"this machine has no {request.param}")
    address = listener.getsockname()[:2]
    with listener, socket.create_connection(address) as client, listener.accept()[0] as server:
        yield " ".join(map(str, (*client.getsockname()[:2], *address))), server


def test_the_round_trip_is_the_kernels_until_the_connection_ends(login, monkeypatch):
    variable, server = login
    assert SshLatency().read() == {}
    monkeypatch.setenv("SSH_CONNECTION", variable)
    source = SshLatency()
    own = server.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104)
    assert source.read() == {"ssh_rtt_ms": int.from_bytes(own[68:72], sys.byteorder) / 1000}
    with monkeypatch.context() as silence:
        silence.setattr(host, "STALE_S", 0)
        assert source.read() == {}
    server.close()
    assert source.read() == {}


def test_in_tmux_it_follows_the_latest_login(login, monkeypatch, tmp_path):
    write_script(tmp_path / "tmux", f"echo SSH_CONNECTION={login[0]}")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TMUX", "socket,1,0")
    monkeypatch.setenv("SSH_CONNECTION", "127.0.0.1 1 127.0.0.1 2")
    source = SshLatency()
    assert source.read() == {}
    until(lambda: "ssh_rtt_ms" in source.read())


@pytest.mark.parametrize(
    "text", ["", "a b c d", "x 1 y 2", "::1 99999 ::1 22", "::1%no 1 ::1%no 2"]
)
def test_a_garbled_variable_gives_no_round_trip(monkeypatch, text):
    monkeypatch.setenv("SSH_CONNECTION", text)
    assert SshLatency().read() == {}


def test_a_recording_through_a_real_sshd_has_the_round_trip_and_no_address(network):
    network.add("far", gpus=0)
    command = ["ssh", "far", "$HOME/.local/bin/gputui record -o - -i 100ms -d 300ms"]
    stream = subprocess.run(command, capture_output=True, check=True).stdout
    timeline = decode(stream[stream.index(SIGNATURE) :])
    assert timeline.system.details["Remoting"] == "SSH"
    assert "127.0.0.1" not in str(timeline.system)
    assert np.isfinite(timeline.values(HOST, "ssh_rtt_ms")).any()
