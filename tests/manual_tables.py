"""The manual's tables that come from the code. `python -m tests.manual_tables` writes them."""

import re

import click

from gputui.cli.main import COMMANDS, root
from gputui.model.catalogue import BUILT_IN
from gputui.prometheus.dialects import exposed
from gputui.tui.views import ACTION_GROUPS
from tests.support.shared import REPOSITORY

PAGE_OF = {
    "status": "free.md",
    "free": "free.md",
    "info": "troubleshooting.md",
    "why": "why.md",
    "report": "reports.md",
    "compare": "reports.md",
    "kernels": "kernels.md",
    "record": "recording.md",
    "label": "recording.md#labels",
    "trace": "kernels.md#tracing-part-of-a-run",
    "stop": "recording.md#long-runs",
    "history": "history.md",
    "usage": "history.md#who-used-the-gpus",
    "health": "health.md",
    "serve": "serve.md",
    "export": "reports.md#exporting",
    "register": "install.md",
}
_RANGE = "`--from` `--to` `--last` `--job` `--label`"


def options_of(command):
    shown = (it for it in command.params if isinstance(it, click.Option) and not it.hidden)
    names = ((it.secondary_opts if it.name == "gpm" else it.opts)[-1] for it in shown)
    return " ".join(f"`{it}`" for it in names if it != "--help-logs").replace(_RANGE, "RANGE")


def command_rows():
    yield "[`gputui`](monitor.md)", "Open the screen.", options_of(root)
    for name in COMMANDS:
        command = root.get_command(None, name)
        yield f"[`{name}`]({PAGE_OF[name]})", command.get_short_help_str(200), options_of(command)


def action_rows():
    for title, actions in ACTION_GROUPS.items():
        yield title.partition(":")[0], ", ".join(f"{it.id} `{it.keys}`" for it in actions)


def metric_rows(metrics):
    return [(f"`{m.id}`", m.description, f"`{exposed(m).name}`") for m in metrics]


TABLES = {
    "commands.md": {("Command", "What it does", "Options"): list(command_rows())},
    "metrics.md": {
        ("GPU metric", "Meaning", "In Prometheus"): metric_rows(BUILT_IN.gpu.values()),
        ("Host metric", "Meaning", "In Prometheus"): metric_rows(BUILT_IN.host.values()),
    },
    "settings.md": {("Group", "Actions"): list(action_rows())},
}


def line(cells):
    return f"| {' | '.join(cells)} |\n"


def renewed(page):
    """A table is found by its first row."""
    text = (REPOSITORY / "docs" / page).read_text()
    for heading, rows in TABLES[page].items():
        table = line(heading) + "|---" * len(heading) + "|\n" + "".join(map(line, rows))
        before, after = re.split(re.escape(line(heading)) + r"(?:\|.*\n)*", text)
        text = before + table + after
    return text


if __name__ == "__main__":
    for page in TABLES:
        (REPOSITORY / "docs" / page).write_text(renewed(page))
