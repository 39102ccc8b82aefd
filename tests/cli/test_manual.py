"""Every command in the manual parses, and runs unless it needs another machine, a tool or time."""

import gzip
import re
import shutil
import sys
import time
from pathlib import Path

import pytest

from gputui.cli.main import COMMANDS, root
from gputui.model.annotations import Label
from tests import manual_tables
from tests.cli import manual
from tests.importers.profilers.files import ROCPROF_KERNELS, captured
from tests.reports.runs import AFTER, BEFORE, NINE_LOADS
from tests.support.logs import QUERY
from tests.support.shared import REPOSITORY, standin_variables
from tests.support.shell import label_names, timeline_of
from tests.support.timelines import START, make_timeline, save
from tests.support.traces import GEMM, MS, S, launches

SHOWN = manual.commands()
_READERS = None, "info", "export", "report", "compare", "kernels", "usage"
_ELSEWHERE = {"--host", "--prometheus", "--notify-test"}


def name_of(words):
    return words[0] if words and words[0] in COMMANDS else None


def is_mention(words):
    """Prose names a command or an option without the arguments that it needs."""
    return words in [(name,) for name in COMMANDS if name not in ("status", "info")] or words in (
        ("--prometheus",),
        ("export", "--format", "kernels"),
        ("kernels", "--json"),
        ("record", "--kernels"),
    )


def local(*names):
    found = [it for it in SHOWN if name_of(it) in names and not _ELSEWHERE & {*it}]
    return [words for words in found if not is_mention(words)]


def reads_a_file(words):
    return "--demo" in words or any("." in word or "/" in word for word in words)


def each(commands):
    assert commands
    return pytest.mark.parametrize("words", commands, ids=" ".join)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Those that the manual names."""
    folder = tmp_path_factory.mktemp("manual")
    levels = {"gpu_util_pct": 100, "sm_active_pct": 95, "mem_used_mib": 900, "power_w": 600}
    run = make_timeline({id: [level] * 80 for id, level in levels.items()}, gpus=3, interval=60)
    run.add(launches((GEMM, minute * 60 * S, MS) for minute in range(79)))
    run.add(Label("train", START, START + 4000))
    run.add(Label("epoch 3", START + 600, START + 1200))
    for name in "run.gpd", "counters.gpd", "gpus.part0001.gpd":
        save(run, folder / name)
    for source, name in (BEFORE, "before.gpd"), (AFTER, "after.gpd"), (NINE_LOADS, "share.gpd"):
        shutil.copy(source, folder / name)
    (folder / "trace.json.gz").write_bytes(gzip.compress(captured("torch-trace.json").encode()))
    (folder / "gpu.csv").write_text(QUERY)
    (folder / "before.csv").write_text(captured("ncu-raw.csv"))
    (folder / "after.csv").write_text(captured("ncu-details.csv"))
    (folder / "rocprof-out/host").mkdir(parents=True)
    (folder / "rocprof-out/host/1_kernel_trace.csv").write_text(ROCPROF_KERNELS)
    return folder


@pytest.fixture
def three_gpus(monkeypatch):
    for name, value in standin_variables(3, hold="bf16-matmul").items():
        monkeypatch.setenv(name, value)


@pytest.fixture(autouse=True)
def _no_screen(monkeypatch):
    monkeypatch.setenv("TERM", "dumb")


@each(SHOWN)
def test_it_parses(words):
    name = name_of(words)
    command, rest = (root.get_command(None, name), words[1:]) if name else (root, words)
    if is_mention(words):
        known = {option for param in command.params for option in param.opts}
        assert {word for word in rest if word.startswith("-")} <= known
    else:
        strays = command.make_context("gputui", list(rest)).args
        assert not strays or (name is None and all(reads_a_file([word]) for word in strays))


@each([it for it in local(*_READERS) if reads_a_file(it) and "run.ncu-rep" not in it])
def test_it_runs_on_a_file(gputui, files, words):
    shutil.copytree(files, Path.cwd(), dirs_exist_ok=True)
    if output := "-o" in words and Path(words[words.index("-o") + 1]):
        output.unlink(missing_ok=True)
    done = gputui(*words)
    assert done.status == 0, done.err
    assert output.stat().st_size if output else done.out


@each([words for words in local(None, "info", "status") if not reads_a_file(words)])
def test_it_runs_on_this_machine(gputui, three_gpus, words):
    done = gputui(*words)
    assert done.status == 0, done.err
    assert ("sm_active_pct" if "--metrics" in words else "H100") in done.out


@each(local("record"))
def test_record_takes_those_options_together(gputui, monkeypatch, words):
    monkeypatch.setattr("gputui.cli.record.Plan", lambda *_: sys.exit(99))
    monkeypatch.setattr("os.isatty", lambda _: False)
    done = gputui(*words)
    assert done.status == 99, done.err


def test_a_job_is_recorded(shell, three_gpus, monkeypatch):
    assert (words := ("record", "-o", "run.gpd", "--", "python", "train.py")) in SHOWN
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    Path("train.py").write_text("print('trained')")
    assert shell.run(*words)[:2] == (0, "trained\n")
    assert len(timeline_of().system.gpus) == 3


def test_a_daemon_takes_the_labels_and_stops(gputui, shell):
    daemon = next(words for words in local("record") if "--daemon" in words)
    assert shell.run(*daemon)[0] == 0
    shell.daemons()
    for words in (*local("label"), ("stop",)):
        assert gputui(*words).status == 0
    assert {"epoch 3", "saved"} <= set(label_names("gpus.gpd"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning:numpy")  # A label may fall between samples.
@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@pytest.mark.parametrize("code", manual.python_examples(), ids=lambda code: code.split("\n")[0])
def test_the_python_runs(code, three_gpus, tmp_path, monkeypatch):
    import gputui

    def work(*batch):
        steps.append(batch)
        time.sleep(0 if batch else 0.2)

    steps = []
    monkeypatch.chdir(tmp_path)
    exec(code, {"gputui": gputui, "train": work, "evaluate": work, "loader": range(120)})
    assert steps


def test_the_scripts_exist():
    assert len(scripts := manual.scripts()) > 5
    assert [path.name for path in scripts if not path.exists()] == []


def test_links_lead_somewhere():
    def leads_somewhere(page, link):
        name, _, anchor = link.partition("#")
        target = (page.parent / name).resolve() if name else page
        return target.exists() and (not anchor or anchor in manual.anchors(target))

    found = [(page, link) for page in manual.PAGES for link in manual.links(page)]
    assert len(found) > 50
    assert [(page.name, link) for page, link in found if not leads_somewhere(page, link)] == []


def test_the_readme_leads_to_every_page():
    linked = {link.partition("#")[0] for link in manual.links(REPOSITORY / "README.md")}
    pages = {path.relative_to(REPOSITORY).as_posix() for path in manual.PAGES}
    assert pages - linked == {"README.md"}


def test_the_pages_that_the_source_names_exist():
    assert (named := set(re.findall(r"docs/\w+\.md", manual.source())))
    assert [name for name in named if not (REPOSITORY / name).exists()] == []


@pytest.mark.parametrize("page", manual_tables.TABLES)
def test_generated_tables_are_current(page):
    current = (REPOSITORY / "docs" / page).read_text()
    assert current == manual_tables.renewed(page), "run: python -m tests.manual_tables"


def test_troubleshooting_quotes_real_messages():
    quoted = re.findall(r'"(.*?)"', " ".join(manual.prose(manual.page("troubleshooting")).split()))
    assert len(quoted) > 10
    assert [text for text in quoted if text not in manual.source()] == []


def test_every_variable_is_listed():
    internal = re.compile(r"GPUTUI_(TRACE\w*|EXCEPTIONS|PTRACER|USERS_PYTHONPATH)")
    read, listed = (
        {name for name in re.findall(r"\bGPUTUI_\w+", text) if not internal.fullmatch(name)}
        for text in (manual.source(), manual.page("commands"))
    )
    assert read == listed
