"""A profiler's SQLite file, opened so that it can neither be changed nor keep gputui busy."""

import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.formats import NVPROF
from gputui.importers.profilers.profile import Profile
from gputui.importers.profilers.tables import Source
from gputui.importers.text import GZIP
from gputui.text import plain

_STEPS_PER_CHECK = 100_000
_STEPS_PER_BYTE = 50
_FREE_CHECKS = 100


class Database:
    def __init__(self, source: Source, connection: sqlite3.Connection) -> None:
        self.source, self.execute = source, connection.execute

    def columns(self, table: str) -> set[str]:
        """In lower case. Empty if there is no such table."""
        return {name.lower() for _, name, *_ in self.execute(f"PRAGMA table_info({table})")}

    def select(self, table: str, columns: str, where: str = "") -> Iterator[Any]:
        """None stands for a column that this version lacks. A missing table has no rows."""
        if present := self.columns(table):
            names = (f"[{it}]" if it.lower() in present else "NULL" for it in columns.split())
            found = self.execute(f"SELECT {', '.join(names)} FROM {table} WHERE {where or 1}")
            for self.source.line, values in enumerate(found, 1):
                yield values


def read(source: Source) -> Profile:
    source.bad_lines.noun = "row"
    try:
        with _opened(source) as database:
            profile: Profile = resolve_name(f"{__package__}.{_reader(database)}")(database)
    except sqlite3.Error as error:
        if str(error) == "interrupted":
            raise GputuiError("its views take far more work than its size explains") from None
        raise GputuiError(f"SQLite cannot read it: {plain(str(error)[:200])}") from error
    except UnicodeDecodeError as error:  # SQLite's own message quotes the damage.
        raise GputuiError("SQLite cannot read it: its schema is damaged") from error
    return profile


def _reader(database: Database) -> str:
    if database.columns("StringIds"):
        return "nsys:read_database"
    if database.columns("StringTable") and database.columns("CUPTI_ACTIVITY_KIND_DEVICE"):
        raise GputuiError(NVPROF)
    if "agent_abs_index" in database.columns("kernels"):
        return "rocprof:read_database"
    raise GputuiError("it is an SQLite database, but not one that rocprofv3 or nsys wrote")


@contextmanager
def _opened(source: Source) -> Iterator[Database]:
    with ExitStack() as stack:
        path = source.path.resolve()
        if source.magic.startswith(GZIP):
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gputui-")), "db")
            with path.open("wb") as unpacked:
                unpacked.writelines(source.chunks())
        # Unless it is immutable, SQLite makes files beside a database even to read it. If it is,
        # SQLite ignores the journal, where a killed profiler left its last rows.
        journals = [it for end in ("-wal", "-journal") if (it := Path(f"{path}{end}")).exists()]
        address = f"{path.as_uri()}?mode=ro" + "&immutable=1" * (not journals)
        connection = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
        connection.text_factory = lambda stored: stored.decode(errors="replace")
        if sys.version_info >= (3, 11):
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limits.MAX_PROFILE_LINE_LENGTH)
        # A view is a program, which need never end.
        size = sum(it.stat().st_size for it in (path, *journals))
        allowed, checks = _FREE_CHECKS + size * _STEPS_PER_BYTE // _STEPS_PER_CHECK, count()
        connection.set_progress_handler(lambda: next(checks) > allowed, _STEPS_PER_CHECK)
        yield Database(source, connection)
