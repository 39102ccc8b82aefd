"""How many virtual desktops fit on a card, in words, as a table and as JSON."""

from gputui.analysis.desktops import BUSIEST_S, Density
from gputui.analysis.sizing import HEADROOM
from gputui.reports.json_fields import Document, rounded
from gputui.reports.run import Run
from gputui.reports.tables import Table
from gputui.text import count
from gputui.units import MISSING, format_value

_ESSENTIAL = "framebuffer", "load", "encoder"


def desktop_summary(run: Run) -> str | None:
    if not (found := run.desktops):
        return None
    if not found.users:
        return "How many such users fit on a card is not known: it was idle, or not measured."
    unknown = [name for name in _ESSENTIAL if not _is_known(found, name)]
    text = f"{'At most ' * bool(unknown)}{count(found.users, 'such user')}"
    text += f" fit{'s' * (found.users == 1)} on one {found.card}; {found.limit} runs out first."
    if found.profile_gib:
        text += f" Each needs a profile of {found.profile_gib} GiB."
    return text + f" Not known: {', '.join(unknown)}." * bool(unknown)


def _is_known(found: Density, name: str) -> bool:
    return bool((it := found.resources[name]) and it.capacity)


def desktop_table(run: Run) -> Table:
    rows = []
    for name, it in run.desktops.resources.items() if run.desktops else ():
        if it and (it.peak or name in _ESSENTIAL):
            unit = "MiB" if name == "framebuffer" else "%"
            amounts = (it.mean, it.peak, it.capacity)
            unlimited = "any" if it.capacity else MISSING
            users = (f"{number or unlimited}" for number in (it.users, it.at_once))
            cells = (format_value(amount and round(amount, 1), unit) for amount in amounts)
            rows.append([name.capitalize(), *cells, *users])
    hour = ", in the busiest hour" * (run.whole.duration > BUSIEST_S)
    note = (
        f"All that the GPU did counts as one user's{hour}. Users leaves {HEADROOM:.0%} headroom, "
        "and takes their bursts to be independent."
    )
    heading = ["Desktops", "Mean", "Peak", "Card has", "Users", "If all peak at once"]
    return Table(heading, rows, range(1, 6), note=note)


def desktop_document(run: Run) -> Document | None:
    if not (found := run.desktops):
        return None
    resources = {
        name: it and it._asdict() | {"mean": rounded(it.mean), "peak": rounded(it.peak)}
        for name, it in found.resources.items()
    }
    facts = {"gpu": found.gpu.index, "card": found.card, "profile_gib": found.profile_gib}
    return facts | {"users": found.users, "limit": found.limit} | resources
