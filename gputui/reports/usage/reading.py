"""The book of a recording, from the ledgers that the index keeps of its parts."""

from collections.abc import Iterable, Sequence

from gputui.analysis.usage.accounting import VERSION, account
from gputui.analysis.usage.book import Book, joined
from gputui.analysis.usage.ledger import Ledger
from gputui.history.series import Summarised, Summary
from gputui.model.timeline import Span

USAGE = Summary(VERSION, account)


def book_of(pieces: Iterable[Summarised], spans: Sequence[Span]) -> Book:
    return joined(((it.host, Ledger.of_data(it.data)) for it in pieces), spans)
