"""How the user reaches this machine. Nothing about the client, such as its address, is kept."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from gputui.native import registry
from gputui.sources.files import UNREADABLE, procfs, read_text

ROOT = Path("/")
_DCV_KEY = r"HKU\S-1-5-18\Software\GSettings\com\nicesoftware\dcv"
_PCOIP_KEY = r"HKLM\SOFTWARE\Policies\Teradici\PCoIP"
_BLAST_KEYS = tuple(
    rf"HKLM\SOFTWARE{policies}\{product}\Config"
    for policies in ("", r"\Policies")
    for product in (r"VMware, Inc.\VMware Blast", r"Omnissa\Horizon\Blast")
)


class _Protocol(NamedTuple):
    product: str
    """Matches its name among Windows' installed programs."""
    folders: tuple[str, ...]
    """One of them exists where it is installed on Linux."""
    servers: str
    """Matches its processes. Linux cuts their names to 15 characters."""
    places: tuple[str, ...]
    """Files and registry keys with its settings. Later ones win."""
    settings: str
    """The only ones that are read: the others hold addresses and passwords."""


_PROTOCOLS = {
    "RDP": _Protocol(
        "",
        (),
        "",
        (
            "etc/xrdp/xrdp.ini",
            r"HKLM\SYSTEM\CurrentControlSet\Control\Terminal Server\WinStations",
            r"HKLM\SOFTWARE\Policies\Microsoft\Windows NT\Terminal Services",
        ),
        "max_bpp bitmap_compression bulk_compression DWMFRAMEINTERVAL AVC444ModePreferred"
        " AVCHardwareEncodePreferred bEnumerateHWBeforeSW ImageQuality ColorDepth SelectTransport",
    ),
    "VNC": _Protocol(
        r"(?:Tight|Tiger|Ultra|Real)VNC(?! Viewer)|VNC Server",
        ("usr/bin/x11vnc", "usr/bin/x0vncserver", "usr/bin/wayvnc"),
        r"tvnserver|winvnc|vncserver|x11vnc|x0(?:tiger)?vnc|wayvnc",
        (),
        "geometry depth FrameRate",
    ),
    "DCV": _Protocol(
        r"DCV Server|Desktop Cloud Visualization Server",
        ("etc/dcv",),
        r"dcvagent",
        ("etc/dcv/dcv.conf", rf"{_DCV_KEY}\display", rf"{_DCV_KEY}\connectivity"),
        "target-fps enable-qu use-grabber-dirty-region enable-quic-frontend",
    ),
    "Citrix HDX": _Protocol(
        r"Virtual Delivery Agent",
        ("opt/Citrix/VDA",),
        r"ctxgfx",
        (r"HKLM\SOFTWARE\Policies\Citrix\{session}\User\GraphicsPolicies",),
        "FramesPerSecond TargetedMinimumFramesPerSecond VisualQuality UseVideoCodecForCompression"
        " UseHardwareEncodingForVideoCodec",
    ),
    "Blast": _Protocol(
        r"Horizon Agent",
        ("usr/lib/vmware/viewagent", "usr/lib/omnissa/viewagent"),
        r"(?:VMware)?BlastServ|VMBlastW",
        ("etc/vmware/config", "etc/omnissa/config", *_BLAST_KEYS),
        "EncoderMaxFPS MaxBandwidthKbps EncoderH264Enabled EncoderHEVCEnabled UdpEnabled"
        " RemoteDisplay.maxFPS RemoteDisplay.maxBandwidthKbps RemoteDisplay.allowH264"
        " RemoteDisplay.allowHEVC",
    ),
    "PCoIP": _Protocol(
        r"(?:PCoIP|Anyware) (?:Graphics|Standard) Agent",
        ("etc/pcoip-agent",),
        r"pcoip[-_]server",
        (
            "etc/pcoip-agent/pcoip-agent.conf",
            rf"{_PCOIP_KEY}\pcoip_admin_defaults",
            rf"{_PCOIP_KEY}\pcoip_admin",
        ),
        "pcoip.maximum_frame_rate pcoip.max_link_rate pcoip.minimum_image_quality"
        " pcoip.maximum_initial_image_quality pcoip.enable_build_to_lossless pcoip.ultra",
    ),
}
_BY_VARIABLE = {"XRDP_SESSION": "RDP", "VNCDESKTOP": "VNC"}
_BY_HORIZON = {"BLAST": "Blast", "PCOIP": "PCoIP", "RDP": "RDP"}
_BY_STATION = {"RDP": "RDP", "ICA": "Citrix HDX", "HDX": "Citrix HDX"}
_ASSIGNMENT = re.compile(r'^[ \t]*([\w.-]+)[ \t]*=[ \t]*"?([^"\s#;]*)', re.MULTILINE)
_PLAIN_VALUE = re.compile(r"[\w+-]{1,30}")


def describe_remoting(programs: Mapping[str, str]) -> dict[str, str]:
    """`programs` are Windows' installed ones, with their versions."""
    session, x_server = registry.session(), _x_server()
    own = _own_protocol(session, x_server)
    serving = [name for name in _serving(programs) if name != own]
    names = ["SSH" * ("SSH_CONNECTION" in os.environ), own]
    names += (f"{name} (its server runs)" for name in serving)
    details = {"Remoting": ", ".join(filter(None, names))}
    if own and session.width:
        details["Remote display"] = f"{session.width}x{session.height}"
    for name in filter(None, (own, *serving)):
        protocol = _PROTOCOLS[name]
        agents = (
            f"{found[0]} {version}".strip()
            for program, version in programs.items()
            if protocol.product and (found := re.search(protocol.product, program))
        )
        details[f"{name} agent"] = next(agents, "")
        details[f"{name} settings"] = _settings(protocol, session, x_server)
    return details


def _own_protocol(session: registry.Session, x_server: list[str]) -> str:
    """The one that carries the desktop on which gputui runs."""
    horizon = {
        **os.environ,
        **registry.values(r"HKCU\Volatile Environment"),
        **registry.values(rf"HKCU\Volatile Environment\{session.number}"),
    }.get("ViewClient_Protocol", "")
    x_name = Path(x_server[0]).name if x_server else ""
    found = (
        _BY_HORIZON.get(horizon.upper()),
        _BY_STATION.get(session.station[:3].upper()),
        *(name for variable, name in _BY_VARIABLE.items() if variable in os.environ),
        "VNC" * x_name.endswith("vnc"),
        "DCV" * (x_name == "Xdcv"),
    )
    return next(filter(None, found), "")


def _x_server() -> list[str]:
    """The command line of the local X server that `DISPLAY` names."""
    display = re.fullmatch(r":(\d{1,9})(?:\.\d+)?", os.environ.get("DISPLAY", ""))
    pid = read_text(ROOT / f"tmp/.X{display[1]}-lock") if display else ""
    return read_text(procfs() / pid / "cmdline").split("\0") if pid.isdigit() else []


def _serving(programs: Iterable[str]) -> list[str]:
    """Processes are listed only where a server is installed, since there may be thousands."""
    listed = "\n".join(programs)
    installed = {
        name: protocol
        for name, protocol in _PROTOCOLS.items()
        if (protocol.product and re.search(protocol.product, listed))
        or any(os.path.lexists(ROOT / folder) for folder in protocol.folders)
    }
    running = "\n".join(_process_names()) if installed else ""
    return [
        name
        for name, protocol in installed.items()
        if re.search(f"^(?:{protocol.servers})", running, re.IGNORECASE | re.MULTILINE)
    ]


def _process_names() -> list[str]:
    names = []
    with suppress(*UNREADABLE):
        for process in psutil.process_iter():
            with suppress(psutil.Error, *UNREADABLE):
                names.append(process.name())
    return names


def _settings(protocol: _Protocol, session: registry.Session, x_server: list[str]) -> str:
    """Those that were set. A default is written nowhere."""
    options = re.findall(r"\0--?(\w+)[\0=]([^\0-][^\0]*)", "\0".join(x_server))
    pairs = [] if protocol.places else options
    for place in protocol.places:
        if place.startswith("HK"):
            pairs += registry.values(place.format(session=session.number)).items()
        else:
            pairs += _ASSIGNMENT.findall(read_text(ROOT / place))
    found = {name.lower(): value for name, value in pairs if _PLAIN_VALUE.fullmatch(value)}
    wanted = protocol.settings.split()
    return ", ".join(f"{name}={found[name.lower()]}" for name in wanted if name.lower() in found)
