"""`gputui status --host` and `info --host`, and what they say of hosts that cannot be used."""

import json

import pytest

from gputui.errors import GputuiError
from gputui.hosts.ssh import parse_hosts, ssh_command
from tests.support.ssh import write_script


def test_json_has_a_document_for_each_host_and_says_what_to_do(network, shell, monkeypatch):
    network.add("full", gpus=2)
    network.add("empty", gpus=0, gputui=False)
    stranger = network.add("stranger", gputui=False, known=False)
    network.name("changed", stranger.port, "HostKeyAlias full")
    network.name(
        "locked", network.servers["full"].port, "HostKeyAlias full\nPubkeyAuthentication no"
    )
    network.name("behind", network.servers["full"].port, "HostKeyAlias full\nProxyJump stranger")
    asked = network.bin / "asked"
    write_script(network.bin / "askpass", f"echo yes > {asked}")
    monkeypatch.setenv("SSH_ASKPASS", str(network.bin / "askpass"))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    names = "full,empty,stranger,changed,locked,behind"
    status, out, said = shell.run("status", "--json", "--host", names)
    full, *others = json.loads(out)
    assert (status, said.count("\n"), asked.exists()) == (1, 5, False)
    assert (full["host"]["name"], full["host"]["problem"]) == ("full", None)
    assert full["host"]["metrics"]["ram_total_mib"] > 0
    assert [(gpu["index"], gpu["state"]) for gpu in full["gpus"]] == [(0, "ok"), (1, "ok")]
    assert full["gpus"][0]["verdict"]
    assert all(one.keys() == full.keys() and one["gpus"] == [] for one in others)
    problems = {one["host"]["name"]: one["host"]["problem"] for one in others}
    assert "neither gputui nor nvidia-smi" in problems["empty"]
    assert "run `ssh stranger` once" in problems["stranger"]
    assert "host key has changed" in problems["changed"]
    assert "`ssh-copy-id locked`" in problems["locked"]
    assert "run `ssh behind` once" in problems["behind"]


def test_the_table_is_grouped_by_host_and_jump_hosts_work(network, shell):
    network.add("a", gpus=2, gputui=False)
    network.add("b", gpus=3, gputui=False, settings="ProxyJump a")
    status, out, said = shell.run("status", "--host", "b", "--host", "a", "--gpus", "1,2")
    starts = [line.split()[0] for line in out.splitlines() if "driver" in line or "H100" in line]
    assert (status, said, starts) == (0, "", ["b", "1", "2", "a", "1"])


def test_a_host_says_that_it_lacks_the_chosen_gpu(network, gputui):
    network.add("a", gpus=1, gputui=False)
    network.add("b", gpus=2, gputui=False)
    status, out, _ = gputui("status", "--host", "a,b", "--gpus", "1")
    assert (status, out.count("No GPU found: --gpus names none of this host's.")) == (0, 1)
    refused = gputui("status", "--host", "a,b", "--gpus", "1,9")
    assert refused == (
        1,
        "",
        "gputui: there is no GPU 9; leave out --gpus to see which there are\n",
    )


@pytest.mark.parametrize("form", [(), ("--metrics",), ("--json",)], ids=str)
def test_info_says_why_a_host_gave_no_sample(network, gputui, monkeypatch, form):
    monkeypatch.setattr("gputui.live.recording.SLOW_HOSTS_S", 0)
    network.add("a", gputui=False)
    network.add_mute("mute")
    status, out, said = gputui("info", "--host", "a,mute,gone", *form)
    told = said if "--json" in form else out
    assert (status, "H100" in out or "--metrics" in form, "no GPU]" in out) == (1, True, False)
    assert told.count("it is slow to answer; try `ssh mute`") == 1
    assert told.count("it refused the connection") == 1


@pytest.mark.parametrize("command", [(), ("status",), ("info",), ("record",)], ids=str)
@pytest.mark.parametrize("name", ["", "a b"])
def test_every_command_refuses_a_bad_name_in_one_line(network, gputui, command, name):
    status, out, said = gputui(*command, "--host", name)
    assert (status, out, said.count("\n")) == (2, "", 1)
    assert said.startswith(f"gputui: --host: {name!r} is not a host name")


@pytest.mark.parametrize(
    "name",
    [
        "-oProxyCommand=x",
        "u@-x",
        "a b",
        "a;b",
        "$(x)",
        "`x`",
        "a\nb",
        "",
        "%h",
        "é",
        "a:22",
        "a" * 300,
    ],
)
def test_a_name_is_never_an_option_or_a_command(name):
    for use in (parse_hosts, ssh_command):
        with pytest.raises(GputuiError, match="not a host name"):
            use(name)


def test_usual_names_pass_once_each():
    names = parse_hosts("gpu-1.lab, ml_user@10.0.0.7,::1,gpu-1.lab")
    assert names == ("gpu-1.lab", "ml_user@10.0.0.7", "::1")
    assert ssh_command("::1")[-3:-1] == ["--", "::1"]
