"""The installed program in a pseudo-terminal, on the stand-in driver."""

import fcntl
import os
import re
import signal
import subprocess
import sys
import termios
from pathlib import Path

import psutil
import pytest

import gputui
from gputui.folders import config_folder, rescue_folder
from gputui.tui.documents.file import DEMO_PATH
from tests.support.needs import program
from tests.support.shared import GPUTUI, standin_variables, with_gpus
from tests.support.terminal import Terminal


def monitor(*arguments, gpus=1, size=(80, 24), env=None, **driver):
    variables = standin_variables(gpus, **driver) | (env or {})
    return Terminal([GPUTUI, "-i", "200ms", *arguments], size, variables)


def start_recording(terminal):
    terminal.wait_for("GPU 0")
    terminal.type("Rtake\t200ms\r")
    terminal.wait_for(r"REC +0:0[1-9]")


def wait_for_a_tick(terminal):
    first = terminal.wait_for(r"LIVE.*(\d\d:\d\d:\d\d)")[1]
    terminal.wait_for(rf"LIVE.*(?!{first})\d\d:\d\d:\d\d")


def assert_all_gone(family):
    _, alive = psutil.wait_procs(family, 30)
    assert [it for it in alive if it.status() != psutil.STATUS_ZOMBIE] == []


def test_it_shows_the_gpu_and_saves_a_file_that_opens_without_one():
    with monitor(hold="one-thread-spin") as terminal:
        terminal.wait_for(r"hollow load  100% busy, but only 0.8% of SMs")
        terminal.wait_for(r"100% .* 12\d W .* hollow load")
        terminal.type("Sseen\r")
        terminal.wait_for("Saved")
        terminal.type("Dq")
        assert terminal.wait_for_exit() == 0
    assert gputui.open("seen.gpd").column("gpu_util_pct")[-1] == 100
    assert (config_folder() / "settings.toml").read_text() == 'theme = "light"\n'
    with Terminal([GPUTUI, "seen.gpd"]) as terminal:
        terminal.wait_for(r"(?s)FILE  seen.gpd.*hollow load.*H100.*only 0.8% of SMs")


@pytest.mark.parametrize(
    ("how", "status"), [("q", 0), ("\x03", 0), (signal.SIGTERM, 143), (signal.SIGHUP, 129)]
)
def test_every_way_out_finishes_the_recording_and_restores_the_terminal(how, status):
    with monitor() as terminal:
        start_recording(terminal)
        family = terminal.family()
        terminal.type(how) if isinstance(how, str) else terminal.process.send_signal(how)
        assert terminal.wait_for_exit() == status
        assert termios.tcgetattr(terminal.slave) == terminal.attributes_before
        for mode in (b"1049", b"1003", b"2004"):
            assert re.findall(rb"\x1b\[\?" + mode + rb"([hl])", terminal.output)[-1] == b"l"
        assert re.search(rb"Recorded \d+ samples to .*take.gpd", terminal.output)
    assert_all_gone(family)
    recording = gputui.open("take.gpd")
    assert (recording.warnings, len(recording) > 2) == ([], True)


@pytest.mark.parametrize("stuck", [False, True])
def test_a_lost_or_stuck_terminal_loses_neither_recording_nor_labels(stuck):
    with monitor(gpus=8, size=(200, 50)) as terminal:
        terminal.wait_for("GPU 7")
        terminal.type("abefore\r")
        terminal.wait_for("before◆|◆before")
        terminal.read(0.5)
        start_recording(terminal)
        family = terminal.family()
        if stuck:
            termios.tcflow(terminal.slave, termios.TCOOFF)
            terminal.type("z" * 3 + "l" * 60)
            count = len(gputui.open("take.gpd"))
            terminal.wait_for(lambda: len(gputui.open("take.gpd")) > count + 15)
            terminal.process.terminate()
        else:
            terminal.hang_up()
        terminal.wait_for_exit()
    assert_all_gone(family)
    assert gputui.open("take.gpd").warnings == []
    (rescued,) = rescue_folder().glob("*.gpd")
    assert [label.name for label in gputui.open(rescued).labels] == ["before"]


@pytest.mark.parametrize(
    ("typed", "saved", "rescued"), [("qsall\r", 1, 0), ("qd", 0, 0), ("\x03", 0, 1)]
)
def test_quitting_asks_about_labels_and_ctrl_c_keeps_them(tmp_path, typed, saved, rescued):
    with monitor() as terminal:
        terminal.wait_for("GPU 0")
        terminal.type("aspike\r")
        terminal.wait_for("spike◆|◆spike")
        terminal.type(typed)
        assert terminal.wait_for_exit() == 0
    files = [*tmp_path.glob("all.gpd")], [*rescue_folder().glob("*.gpd")]
    assert (*map(len, files),) == (saved, rescued)
    for path in (*files[0], *files[1]):
        assert [label.name for label in gputui.open(path).labels] == ["spike"]


def test_a_timed_recording_ends_itself_and_takes_labels_from_a_shell():
    with monitor(size=(140, 30)) as terminal:
        terminal.wait_for("GPU 0")
        terminal.type("Rtake\t100ms\t1s\r")
        terminal.wait_for(r"(?s)PAUSED.* (1s|99\dms) in view.*Recorded (1s|99\dms)")
        subprocess.run([GPUTUI, "label", "epoch 3"], check=True)
        terminal.type(" +")
        terminal.wait_for("epoch 3")
    assert gputui.open("take.gpd").elapsed_s[-1] == pytest.approx(1, abs=0.5)


def test_a_label_reaches_a_file_that_another_recorder_is_writing():
    command = [*with_gpus(), GPUTUI, "record", "-o", "run.gpd", "-i", "200ms"]
    with Terminal(command) as recorder:
        recorder.wait_for(r"[2-9] samples")
        with Terminal([GPUTUI, "run.gpd"]) as viewer:
            viewer.wait_for("GROWING")
            viewer.type("aseen\r")
            viewer.wait_for(lambda: gputui.open("run.gpd").labels)
        recorder.type("\x03")
        recorder.wait_for_exit()
    assert [label.name for label in gputui.open("run.gpd").labels] == ["seen"]


def test_a_dialog_sends_only_its_own_box_and_leaves_no_trace():
    with Terminal([GPUTUI, DEMO_PATH], (160, 40)) as terminal:
        terminal.wait_for("q quit")
        terminal.type("T")
        terminal.wait_for(lambda: terminal.text.count("1:00") > 0)
        terminal.read(1)
        before, terminal.output = terminal.text, b""
        terminal.type("S")
        terminal.wait_for("Anonymize")
        Path("taken.gpd").touch()
        terminal.type("taken\r")
        terminal.wait_for("Replace the file")
        terminal.type("n")
        terminal.wait_for("Anonymize")
        terminal.type("\x1b")
        terminal.wait_for(lambda: terminal.text == before)
        assert b"quit" not in terminal.output


def test_ctrl_z_suspends_while_the_recording_goes_on():
    with Terminal(
        ["bash", "--norc", "-i"], env=standin_variables() | {"PS1": "shell> "}
    ) as terminal:
        terminal.type(f"{GPUTUI}\r")
        start_recording(terminal)
        terminal.type("\x1a")
        terminal.wait_for("Stopped")
        count = len(gputui.open("take.gpd"))
        terminal.wait_for(lambda: len(gputui.open("take.gpd")) > count + 5)
        terminal.screen.reset()
        terminal.type("fg\r")
        terminal.wait_for(r"(?s)REC.*GPU 0.*q quit")
        terminal.screen.reset()
        terminal.type("\x0c")
        terminal.wait_for(r"(?s)REC.*GPU 0.*q quit\W*$")
        job = terminal.family()[1:]
        terminal.screen.reset()
        terminal.type("\x1a")
        terminal.wait_for("Stopped")
        terminal.type("kill %1\r")
        terminal.wait_for(lambda: not any(it.is_running() for it in job))
        assert gputui.open("take.gpd").warnings == []


@pytest.mark.parametrize(
    ("driver", "pattern"),
    [
        ({"gpus": 0}, r"(?s)No GPU found: .*reports no GPUs.*ctrl\+d.*CPU .*\d%"),
        ({"fault": "mismatch"}, r"(?s)No GPU found: driver/library version mismatch.*CPU"),
        ({"gpus": 2, "fault": "lost"}, r"GPU 1: lost at \S+ the driver cannot reach"),
        ({"gpus": 2, "fault": "hang"}, r"GPU 1: stalled at \S+ the driver does not answer"),
        ({"gpus": 2, "fault": "denied"}, r"0 .*no permission.*\n.*1 .*\d W"),
        ({"fault": "xid-fatal"}, r"GPU 0: XID 95 at \S+ uncontained memory error"),
        ({"fault": "mig"}, r"(?s)divided.*0-mig0.*0-mig1"),
        ({"fault": "consumer", "size": (120, 30)}, r"Fan .*\n.*°C +\d+%"),
        ({"size": (0, 0)}, r"GPU 0(.*\n){20}.*q quit"),
    ],
)
def test_faults_are_named_and_quitting_works(driver, pattern):
    with monitor(**{"size": (80, 30), **driver}) as terminal:
        terminal.wait_for(pattern)
        family = terminal.family()
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
    assert_all_gone(family)


def test_the_demo_is_one_key_away_with_no_gpu():
    with monitor(gpus=0) as terminal:
        terminal.wait_for("No GPU found")
        terminal.type("\x04")
        terminal.wait_for(r"(?s)DEMO.*H200")


@pytest.mark.parametrize(
    ("env", "absent"),
    [
        ({"LANG": "C"}, rb"[\x80-\xff]"),
        ({"LC_ALL": "C"}, rb"[\x80-\xff]"),
        ({"LANG": "xx_XX.UTF-8"}, rb"[\x80-\xff]"),
        ({"TERM": "vt100", "COLORTERM": None}, rb"[\x80-\xff]|8;[25];"),
        ({"NO_COLOR": "1"}, rb"[\[;][349][0-8][;m](?!\d+H)"),
        ({"TERM": "linux", "COLORTERM": None}, rb"[\x80-\xff]|8;[25];\d+[;m]"),
        ({"COLORTERM": None}, rb"8;2;\d+;\d+;"),
        ({"LANG": None, "LC_CTYPE": "C.UTF-8"}, rb"\+-{5}"),
    ],
)
def test_poorer_terminals_get_what_they_can_show(env, absent):
    with Terminal([GPUTUI, "--demo"], env=env) as terminal:
        terminal.wait_for("H200")
        terminal.type("hL")
        terminal.wait_for("Energy")
        assert not re.search(absent, terminal.output)


def test_a_paused_view_draws_nothing():
    with monitor() as terminal:
        terminal.wait_for("GPU 0")
        terminal.type(" ")
        terminal.wait_for("(?s)PAUSED.*follow")
        terminal.read(0.5)
        sent = len(terminal.output)
        terminal.read(1)
        assert len(terminal.output) == sent


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--theme", "nope"], "there is no theme"),
        (["gone.gpd"], "no such file"),
        (["-i", "2h"], "100ms to 1h"),
    ],
)
def test_a_mistake_gets_one_line(arguments, words):
    with Terminal([GPUTUI, *arguments], (200, 24)) as terminal:
        assert terminal.wait_for_exit() != 0
        assert words in terminal.text
        assert terminal.output.count(b"\n") == 1


def test_without_a_terminal_it_prints_the_status_table():
    done = subprocess.run(
        [GPUTUI], env=os.environ | standin_variables(), capture_output=True, text=True, check=True
    )
    assert ("H100" in done.stdout, "\x1b" in done.stdout, "--pty" in done.stderr) == (
        True,
        False,
        True,
    )


def test_register_makes_the_desktop_recognise_recordings(own_home):
    program("update-mime-database")
    subprocess.run([GPUTUI, "register"], check=True)
    data = own_home / "data"
    assert "application/x-gputui-recording:*.gpd" in (data / "mime/globs2").read_text()
    assert DEMO_PATH.read_bytes()[:8] in (data / "mime/magic").read_bytes()
    assert "-m gputui %F" in (data / "applications/gputui.desktop").read_text()
    subprocess.run([GPUTUI, "register", "--undo"], check=True)
    assert "gputui" not in (data / "mime/globs2").read_text()


@pytest.mark.parametrize(
    ("modules", "slow"),
    [
        ("gputui.tui.launch", ["textual", "asyncio", "click", "gputui.tui.views.kernels.trace"]),
        (
            "gputui.tui.bare_terminal, gputui.alerts.watcher",
            ["textual", "hashlib", "psutil", "gputui.exporters"],
        ),
    ],
    ids=["first frame", "watching"],
)
def test_the_monitor_does_not_import_what_it_has_no_use_for_yet(modules, slow):
    script = f"import sys, {modules}; print([it for it in {slow} if it in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize("first", ["click", "drag", "paste"])
def test_the_first_input_of_any_kind_is_not_lost(first):
    typed, seen = {
        "click": ("\x1b[<0;3;1M\x1b[<0;3;1m", "PAUSED"),
        "drag": ("\x1b[<0;20;10M\x1b[<32;78;10M\x1b[<0;78;10m", "a label it"),
        "paste": (f"\x1b[200~{DEMO_PATH}\x1b[201~", "FILE  demo.gpd"),
    }[first]
    with monitor() as terminal:
        wait_for_a_tick(terminal)
        terminal.type(typed)
        terminal.wait_for(seen)


@pytest.mark.parametrize(("how", "status"), [("q", 0), ("\x03", 0), (signal.SIGTERM, 143)])
def test_a_resize_a_plain_key_and_the_way_out_need_no_textual(how, status):
    script = "import atexit, sys; atexit.register(lambda: print('textual' in sys.modules))"
    command = [sys.executable, "-c", f"{script}; from gputui.cli.entry import main; main()"]
    with Terminal(command, (80, 24), standin_variables(1)) as terminal:
        terminal.wait_for(r"\d+ W(?s:.*)q quit")
        terminal.resize(100, 30)
        terminal.wait_for(lambda: "q quit" in terminal.text.split("\n")[29])
        terminal.type("\x1b[D")
        terminal.wait_for("PAUSED")
        terminal.type(how) if isinstance(how, str) else terminal.process.send_signal(how)
        assert terminal.wait_for_exit() == status
        assert termios.tcgetattr(terminal.slave) == terminal.attributes_before
    for mode in (b"1049", b"1002", b"2004"):
        assert re.findall(rb"\x1b\[\?" + mode + rb"([hl])", terminal.output)[-1] == b"l"
    assert terminal.output.rstrip().endswith(b"False")


def test_a_monitor_without_textual_gives_the_shell_its_terminal_when_stopped():
    with Terminal(["bash", "--norc", "-i"], env=standin_variables() | {"PS1": "> "}) as terminal:
        terminal.type(f"{GPUTUI}\r")
        wait_for_a_tick(terminal)
        terminal.family()[1].send_signal(signal.SIGTSTP)
        terminal.wait_for("Stopped")
        assert re.findall(rb"\x1b\[\?1049([hl])", terminal.output)[-1] == b"l"
        terminal.screen.reset()
        terminal.type("fg\r")
        terminal.wait_for(r"(?s)LIVE.*GPU 0.*q quit")
        job = terminal.family()[1:]
        terminal.type("\x1a")
        terminal.wait_for(lambda: job[0].status() == psutil.STATUS_STOPPED)
        terminal.type("kill %1\r")
        terminal.wait_for(lambda: not any(it.is_running() for it in job))


@pytest.mark.parametrize("first", ["", "\x0c"], ids=["bare", "Textual"])
def test_ctrl_z_with_no_shell_to_return_to_does_not_stop_it(first):
    with monitor() as terminal:
        terminal.wait_for("GPU 0")
        terminal.type(first + "\x1a")
        terminal.wait_for(lambda: terminal.output.count(b"\x1b[?1049h") == 2)
        wait_for_a_tick(terminal)
        terminal.type("q")
        assert terminal.wait_for_exit() == 0


def test_what_is_typed_while_the_first_dialog_loads_reaches_it():
    with monitor() as terminal:
        wait_for_a_tick(terminal)
        terminal.type("a")
        terminal.wait_for(
            lambda: fcntl.ioctl(terminal.slave, termios.FIONREAD, bytes(4)) == bytes(4)
        )
        terminal.type("quake\r")
        terminal.wait_for("quake◆|◆quake")


def test_rescued_labels_are_offered_before_any_key():
    rescue_folder().mkdir(parents=True)
    (rescue_folder() / "left.gpd").write_bytes(DEMO_PATH.read_bytes())
    with monitor() as terminal:
        terminal.wait_for("Open the rescued data")
        terminal.type("o")
        terminal.wait_for("FILE  left.gpd")


def test_a_bare_start_shows_readings_and_ends_without_click():
    script = "import atexit, sys; atexit.register(lambda: print('click' in sys.modules))"
    command = [sys.executable, "-c", f"{script}; from gputui.cli.entry import main; main()"]
    with Terminal(command, (80, 24), standin_variables(1)) as terminal:
        terminal.wait_for(r"LIVE(?s:.*)\d+ W")
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
    assert terminal.output.rstrip().endswith(b"False")
