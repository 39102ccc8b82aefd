"""On Mesa's lavapipe and PoCL. Hardware is played by their real reports with ids put in."""

import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from gputui.cli import info as info_command
from gputui.model.system import Gpu, System
from gputui.model.timeline import Timeline
from tests.support.needs import lacking
from tests.support.ssh import write_script

_UUID = "ab010203-0405-0607-0809-0a0b0c0d0e0f"
_GPUS = (
    Gpu("a", 0, uuid=f"GPU-{_UUID}", bus_id="00000000:10:00.0"),
    Gpu("b", 1, uuid="GPU-" + _UUID.replace("ab", "cd"), bus_id="00000000:3B:00.0"),
    Gpu("c", 2, bus_id="0000:03:00.0", pci_id="1002:73BF"),
)
_CAT = shutil.which("cat")


@cache
def software_only():
    drivers = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    pocl = Path("/etc/OpenCL/vendors/pocl.icd")
    if not (drivers and pocl.exists() and all(map(shutil.which, ("vulkaninfo", "clinfo")))):
        lacking("vulkan-tools, mesa-vulkan-drivers, clinfo and pocl-opencl-icd")
    return {"VK_ICD_FILENAMES": str(drivers[0]), "OCL_ICD_VENDORS": str(pocl)}


@pytest.fixture(scope="module")
def vulkan_report():
    variables = {"PATH": os.environ["PATH"], **software_only()}
    return subprocess.run(["vulkaninfo"], env=variables, capture_output=True, text=True).stdout


@pytest.fixture
def info(monkeypatch):
    monkeypatch.setattr(
        info_command,
        "sample_now",
        lambda *_: SimpleNamespace(hosts={"": Timeline(System("h", _GPUS))}, problems=dict),
    )

    def run(*flags):
        output = CliRunner().invoke(info_command.info, flags, catch_exceptions=False).output
        return json.loads(output).get("apis") if "--json" in flags else output

    return run


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Only the tools that a test writes are installed."""

    def install(name, report="", then=""):
        (tmp_path / f"{name}.txt").write_text(report)
        write_script(tmp_path / name, f"{_CAT} {tmp_path}/{name}.txt\n{then}")
        monkeypatch.setenv("PATH", str(tmp_path))

    return install


def test_software_devices_are_called_that(info, monkeypatch):
    for name, value in software_only().items():
        monkeypatch.setenv(name, value)
    apis = info("--apis", "--json")
    for api in apis.values():
        (device,) = api.pop("devices")
        assert api == {"problem": None, "software_only": True, "unseen_gpus": [0, 1, 2]}
        assert (device["type"], device["gpu"], len(device["limits"])) == ("cpu", None, 6)
        assert device["heaps"][0]["size_mib"] > 100
        api.update(device)
    assert apis["vulkan"]["driver"].startswith("llvmpipe Mesa ")
    assert apis["vulkan"]["api_version"].startswith("1.")
    assert apis["opencl"]["platform"] == "Portable Computing Language"
    assert apis["opencl"]["compute_units"] >= 1


def test_the_text_warns_and_nothing_is_probed_unasked(info, tool, tmp_path, vulkan_report):
    tool("vulkaninfo", vulkan_report.replace("llvmpipe", "llvm\x1b[2J"), f": >{tmp_path}/ran")
    assert (info("--json"), (tmp_path / "ran").exists()) == (None, False)
    text = " ".join(info("--apis").split())
    assert "Warning only software devices: Vulkan programs run on the CPU" in text
    assert "Does not see GPU 0,1,2" in text
    assert "Vulkan device 0: llvm?[2J" in text
    assert "Problem clinfo is not installed; install the package clinfo" in text
    assert "takes no FILE or --host" in info("--apis", "run.gpd")


@pytest.mark.parametrize(
    ("ids", "gpu", "unseen"),
    [
        ({"deviceUUID": _UUID}, 0, [1, 2]),
        ({"pciDomain": 0, "pciBus": 59, "pciDevice": 0, "pciFunction": 0}, 1, [0, 2]),
        ({"pciDomain": 1, "pciBus": 59, "pciDevice": 0, "pciFunction": 0}, None, [0, 1, 2]),
        ({"vendorID": "0x1002", "deviceID": "0x73bf"}, 2, [0, 1]),
        ({}, None, None),
    ],
)
def test_a_vulkan_device_is_matched_by_an_id(info, tool, vulkan_report, ids, gpu, unseen):
    head, _, software = vulkan_report.rpartition("\nGPU0:\n")
    fields = {"deviceType": "PHYSICAL_DEVICE_TYPE_DISCRETE_GPU", **ids}
    hardware = "".join(f"\t{name} = {value}\n" for name, value in fields.items()) + software
    report = f"{head}\nGPU0:\n{hardware}\nGPU1:\n{software}"
    tool("vulkaninfo", report.replace("\n", "\r\n"))
    api = info("--apis", "--json")["vulkan"]
    assert [(it["type"], it["gpu"]) for it in api["devices"]] == [("discrete", gpu), ("cpu", None)]
    assert (api["software_only"], api["unseen_gpus"]) == (False, unseen)


def test_opencl_devices_are_matched_across_platforms_with_one_tag(info, tool):
    report = f"""\
[X/*]    CL_PLATFORM_NAME            First
[X/0]    CL_DEVICE_UUID_KHR          {_UUID}
[X/0]    CL_DEVICE_MAX_COMPUTE_UNITS 132
[X/1]    CL_DEVICE_UUID_KHR          <printDeviceInfo:7: get CL_DEVICE_UUID_KHR : error -30>
[X/1]    CL_DEVICE_PCI_BUS_ID_NV     59
[X/1]    CL_DEVICE_PCI_SLOT_ID_NV    0
[X/*]    CL_PLATFORM_NAME            Second
[X/0]    CL_DEVICE_PCI_BUS_INFO_KHR  PCI-E, 0000:03:00.0
[OCLICD/*]   CL_ICDL_NAME            OpenCL ICD Loader
"""
    tool("clinfo", report)
    api = info("--apis", "--json")["opencl"]
    found = [(it["platform"], it["gpu"], it["compute_units"]) for it in api["devices"]]
    assert found == [("First", 0, 132), ("First", 1, None), ("Second", 2, None)]
    assert api["unseen_gpus"] == []


@pytest.mark.parametrize(
    ("then", "problem"),
    [
        ("kill -SEGV $$", "clinfo crashed with signal 11; a driver is missing or broken"),
        ("echo no ICD >&2; exit 1", "clinfo failed (no ICD); a driver is missing or broken"),
        (f"exec {shutil.which('sleep')} 600", "clinfo did not finish in 0.2 s; a driver is"),
        (r"printf '\377\376 nonsense'", "no OpenCL driver has a device"),
    ],
)
def test_a_broken_driver_costs_only_its_own_list(
    info, tool, monkeypatch, vulkan_report, then, problem
):
    hangs = "sleep" in then
    if hangs:
        monkeypatch.setattr("gputui.sources.apis.TIMEOUT_S", 0.2)
    tool("clinfo", then=then)
    tool("vulkaninfo", vulkan_report)
    apis = info("--apis", "--json")
    assert apis["opencl"].pop("problem").startswith(problem)
    assert apis["opencl"] == {"software_only": None, "unseen_gpus": None, "devices": []}
    assert hangs or len(apis["vulkan"]["devices"]) == 1
