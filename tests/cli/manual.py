"""The commands, Python examples and links in the Markdown pages and in --help."""

import ast
import re
import shlex
from functools import cache
from itertools import takewhile

from gputui.cli.main import COMMANDS, root
from tests.support.shared import REPOSITORY

_PATHS = *sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/*.md"))
PAGES = {path: path.read_text() for path in _PATHS}
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_CALL = re.compile(r"(?:^|TZ=\S+ |bin/)(gputui(?: .*)?)$")
_QUOTED_CALL = re.compile(r"""(["'])(?:exec )?(gputui .*)\1""")
_PLACEHOLDERS = {
    "A": "run.gpd",
    "B": "run.gpd",
    "COLUMN": "mean",
    "CONDITION": "duration_s<1",
    "FILE": "run.gpd",
    "LOG": "gpu.csv",
    "N": "3",
    "RANGE": "--to=1h",
    "TEXT": "gemm",
    "URL": "http://prometheus:9090",
}


def commands():
    """The words after `gputui`, for each different command, in order."""
    helps = (root.get_command(None, name).help.replace("\n  ", "\n    ") for name in COMMANDS)
    calls = (call for text in (*PAGES.values(), *helps) for call in _calls(text))
    return list(dict.fromkeys(words for call in calls for words in _forms(call)))


def python_examples():
    fences = (fence for text in PAGES.values() for fence in _FENCE.findall(text))
    return sorted(code for language, code in fences if language == "python")


def scripts():
    """The paths of the benchmarks and checks that pages tell you to run."""
    text = "".join(PAGES.values())
    named = re.findall(r"python3? (?:-m )?(tests[./][a-z_./]*[a-z])\b(?!\.[A-Z])", text)
    paths = {REPOSITORY / name.removesuffix(".py").replace(".", "/") for name in named}
    return {path / "__main__.py" if path.is_dir() else path.with_suffix(".py") for path in paths}


@cache
def source():
    """The package's string constants, docstrings among them."""
    trees = (ast.parse(path.read_text()) for path in REPOSITORY.glob("gputui/**/*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return "\n".join(node.value for node in nodes if isinstance(node.value, str))


def page(name):
    return PAGES[REPOSITORY / "docs" / f"{name}.md"]


def prose(text):
    return re.sub(r"`[^`]*`", "", _FENCE.sub("", text))


def links(path):
    return [link for link in re.findall(r"\]\((.*?)\)", prose(PAGES[path])) if "://" not in link]


def anchors(path):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", _FENCE.sub("", PAGES[path]), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def _calls(text):
    text = re.sub(r"\\\n|\n +(?=\[-)", " ", text)
    outside = _FENCE.sub("", text)
    code = "".join(code for kind, code in _FENCE.findall(text) if kind in ("sh", "bash", "ini"))
    spans = (" ".join(span.split()) for span in re.findall(r"`([^`]*)`", outside))
    for line in (*code.splitlines(), *re.findall(r"^ {4,}(.*)", outside, re.MULTILINE), *spans):
        if quoted := _QUOTED_CALL.search(line):
            yield quoted[2]
        elif call := _CALL.search(line):
            yield call[1]


def _forms(call):
    """A synopsis gives all its options at once, and once for each side of `[a | b]`."""
    for side in r"\1", r"\2":
        chosen = re.sub(r"\[([^][]*) \| ([^][]*)\]", side, call).partition(" | ")[0]
        words = shlex.split(re.sub(r"[][]|\.\.\.", "", chosen), comments=True)[1:]
        words = takewhile(lambda word: word != ">", words)
        yield tuple(_PLACEHOLDERS.get(word, word) for word in words)
