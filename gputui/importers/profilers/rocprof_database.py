"""The SQLite database that rocprofv3 writes by default since ROCm 7, known as rocpd."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from gputui.errors import GputuiError
from gputui.importers.profilers.profile import Profile
from gputui.importers.profilers.rocprof import Tables
from gputui.importers.profilers.source import Source
from gputui.importers.profilers.tables import Header, Row
from gputui.text import plain

_MAGIC = b"SQLite format 3\0"
_STEPS_PER_CHECK = 100_000
_STEPS_PER_BYTE = 50
_FREE_CHECKS = 100

_TIMES = {"start": "Start_Timestamp", "end": "End_Timestamp"}
_DISPATCH = {**_TIMES, "agent_abs_index": "Agent_Id", "pid": "Process_Id", "queue_id": "Queue_Id"}
_MARKER = {"category": "Domain", "name": "Function", "extdata": "Extra"}
# For each view, its columns under the names that the CSV files have.
_VIEWS = {
    "rocpd_info_agent": {
        "type": "Agent_Type",
        "absolute_index": "Logical_Node_Id",
        "type_index": "Type_Index",
        "product_name": "Product_Name",
        "name": "Name",
    },
    "kernels": {
        **_DISPATCH,
        "name": "Kernel_Name",
        "stream_id": "Stream_Id",
        **{f"grid_{axis}": f"Grid_Size_{axis}" for axis in "xyz"},
        **{f"workgroup_{axis}": f"Workgroup_Size_{axis}" for axis in "xyz"},
    },
    "memory_copies": {
        **_TIMES,
        "name": "Direction",
        "size": "Bytes",
        "stream_id": "Stream_Id",
        "src_agent_abs_index": "Source_Agent_Id",
        "dst_agent_abs_index": "Destination_Agent_Id",
    },
    "regions": {**_TIMES, **_MARKER},
    "sample_regions": {**_TIMES, **_MARKER},
    "counters_collection": {
        **_DISPATCH,
        "guid": "Guid",
        "dispatch_id": "Dispatch_Id",
        "kernel_name": "Kernel_Name",
        "counter_name": "Counter_Name",
        "value": "Counter_Value",
        "vgpr_count": "VGPR_Count",
        "lds_block_size": "LDS_Block_Size",
        **{f"grid_size_{axis}": f"Grid_Size_{axis}" for axis in "xyz"},
        **{f"workgroup_size_{axis}": f"Workgroup_Size_{axis}" for axis in "xyz"},
    },
}


def recognises(source: Source) -> bool:
    return source.magic == _MAGIC


def read(source: Source) -> Profile:
    source.numerals.usual, source.flaws.noun = "point", "row"
    try:
        with closing(_opened(source.path)) as database:
            if "agent_abs_index" not in _columns(database, "kernels"):
                raise GputuiError("it is an SQLite database, but not one that rocprofv3 wrote")
            profile = Tables().read(row for view in _VIEWS for row in _rows(source, database, view))
    except sqlite3.Error as error:
        if str(error) == "interrupted":
            raise GputuiError("its views take far more work than its size explains") from None
        raise GputuiError(f"SQLite cannot read it: {plain(str(error)[:200])}") from error
    except UnicodeDecodeError as error:  # SQLite's own message quotes the damage.
        raise GputuiError("SQLite cannot read it: its schema is damaged") from error
    profile.lack = "it holds no kernels, copies or markers; run rocprofv3 with --kernel-trace"
    return profile


def _opened(path: Path) -> sqlite3.Connection:
    """Unless it is immutable, SQLite makes files beside a database even to read it."""
    path = path.resolve()
    journals = [it for end in ("-wal", "-journal") if (it := Path(f"{path}{end}")).exists()]
    mode = "mode=ro" if journals else "mode=ro&immutable=1"
    database = sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)
    database.text_factory = lambda stored: stored.decode(errors="replace")
    # A view is a program, which need never end.
    size = sum(it.stat().st_size for it in (path, *journals))
    allowed, checks = _FREE_CHECKS + size * _STEPS_PER_BYTE // _STEPS_PER_CHECK, count()
    database.set_progress_handler(lambda: next(checks) > allowed, _STEPS_PER_CHECK)
    return database


def _columns(database: sqlite3.Connection, view: str) -> set[str]:
    return {name.lower() for _, name, *_ in database.execute(f"PRAGMA table_info({view})")}


def _rows(source: Source, database: sqlite3.Connection, view: str) -> Iterator[Row]:
    present = _columns(database, view)
    wanted = {column: name for column, name in _VIEWS[view].items() if column in present}
    header = Header(list(wanted.values()))
    if not wanted:
        return
    markers_only = " WHERE category LIKE 'MARKER%'" * ("category" in wanted)
    query = f"SELECT {', '.join(f'[{column}]' for column in wanted)} FROM {view}{markers_only}"
    for source.line, values in enumerate(database.execute(query), 1):
        row = Row(source, header, ["" if value is None else str(value) for value in values])
        # A marker's name is that of the function called, and its text is kept apart.
        if row["extra"]:
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                row.cells[header.places["function"]] = str(json.loads(row["extra"])["message"])
        yield row
