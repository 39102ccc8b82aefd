"""What a recorder says on stderr of the faults that it records."""

import os
import shlex

from gputui.cli.record.console import Faults
from gputui.model.annotations import CORRECTED, UNCORRECTABLE, Event
from gputui.model.system import Gpu, System
from tests.sampling.waiting import until
from tests.support.shared import GPUTUI, with_gpus
from tests.support.shell import finish, timeline_of
from tests.support.ssh import write_script


def told(*events, host=0):
    faults = Faults()
    faults.systems = {
        number: System("gpu7", (Gpu("key", 3, "H100"),), remote=bool(number)) for number in (0, 1)
    }
    return [line for event in events if (line := faults.line(event, host))]


def xid(code, time=0):
    return Event(time, "xid", f"XID {code}", "key", code)


def test_a_fatal_xid_is_told_after_a_harmless_one(shell):
    job = shell.record(before=with_gpus(1, fault="xid-fatal"))
    until(lambda: any(event.code == 95 for event in timeline_of().events))
    job.terminate()
    err = finish(job)[2]
    assert (err.count("GPU 0: XID 13"), err.count("GPU 0: XID 95")) == (1, 1)


def test_so_is_that_of_another_host(shell, network):
    far = shlex.join([*with_gpus(1, fault="xid-fatal"), GPUTUI])
    program = network.add("a", gpus=0).home / ".local/bin/gputui"
    write_script(program, f'PATH={shlex.quote(os.environ["PATH"])} exec {far} "$@"')
    job = shell.record("--host", "a")
    until(lambda: any(event.code == 95 for event in timeline_of().events))
    job.terminate()
    assert finish(job)[2].count("gputui: a: GPU 0: XID 95") == 1


def test_a_flood_is_bounded_and_hides_nothing_of_another_sort():
    corrected = Event(0, "ecc", "corrected", "key", CORRECTED)
    uncorrectable = Event(0, "ecc", "uncorrectable", "key", UNCORRECTABLE)
    *flood, last, one, two, three = told(
        *map(xid, range(200, 900)),
        *[corrected] * 99,
        uncorrectable,
        Event(0, "lost", "lost", "key"),
    )
    assert (len(flood), last) == (8, "GPU 3: XID 208; more like it are only in the recording")
    assert [one, two, three] == ["GPU 3: corrected", "GPU 3: uncorrectable", "GPU 3: lost"]


def test_a_fault_is_news_again_after_an_hour_and_another_hosts_is_named():
    assert told(xid(79), xid(79, 60), xid(79, 4000), host=1) == ["gpu7: GPU 3: XID 79"] * 2


def test_each_impossible_reading_is_told_once():
    texts = "power read 4,000 W", "power read 9 W", "SM read 289%"
    events = (Event(9999 * at, "implausible", text, "key") for at, text in enumerate(texts))
    assert told(*events) == ["GPU 3: power read 4,000 W", "GPU 3: SM read 289%"]
