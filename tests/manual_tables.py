"""The manual's tables from the catalogue. `python -m tests.manual_tables` writes them."""

import re

from gputui.model.catalogue import BUILT_IN
from gputui.prometheus.dialects import exposed
from tests.support.shared import REPOSITORY


def metric_rows(metrics):
    return [(f"`{m.id}`", m.unit, m.description, m.group, f"`{exposed(m).name}`") for m in metrics]


def series_rows():
    for id_, first in BUILT_IN.series.items():
        drawn = (m.name for m in BUILT_IN.values() if m.series and m.series.id == id_)
        yield f"`{id_}`", f"`{first.key}`", ", ".join(drawn) + "; shown at first" * first.shown


TABLES = {
    "metrics.md": {
        ("GPU metric", "Unit", "Meaning", "Group", "In Prometheus"): metric_rows(
            BUILT_IN.gpu.values()
        ),
        ("Host metric", "Unit", "Meaning", "Group", "In Prometheus"): metric_rows(
            BUILT_IN.host.values()
        ),
    },
    "settings.md": {("Series", "Key", "Draws"): list(series_rows())},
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
