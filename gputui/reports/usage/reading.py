"""The book of a recording, from the ledgers that the index keeps of its parts."""

from collections.abc import Iterable, Sequence

from gputui.analysis.usage.accounting import VERSION, account, ledger_of
from gputui.analysis.usage.book import Book, joined
from gputui.analysis.usage.ledger import Ledger
from gputui.history.series import Series, Summarised, Summary
from gputui.model.recording import Recording
from gputui.model.timeline import Span

USAGE = Summary(VERSION, account)


def book_of(pieces: Iterable[Summarised], spans: Sequence[Span]) -> Book:
    return joined(((it.host, Ledger.of_data(it.data)) for it in pieces), spans)


def book_of_series(series: Series, hosts: Sequence[str] = ()) -> Book:
    return book_of(series.summaries(USAGE, hosts=hosts), [series.span])


def book_of_recording(recording: Recording) -> Book:
    ledgers = ((name, ledger_of(it, it.span)) for name, it in recording.hosts.items())
    return joined(ledgers, [recording.span])
