import threading

import pytest

from gputui.sources.process_table import TimeLimit


def test_reads_that_hang_are_given_up_and_hold_up_no_other_until_there_are_too_many():
    limited, freed = TimeLimit(most_stuck=2), threading.Event()
    assert [limited(freed.wait), limited(lambda: "first")] == [None, "first"]
    assert [limited(freed.wait), limited(lambda: "second")] == [None, None]
    stuck = [it for it in threading.enumerate() if it.name == "process"]
    freed.set()
    for thread in stuck:
        thread.join(30)
    assert not any(thread.is_alive() for thread in stuck)
    assert limited(lambda: "third") == "third"


def test_a_burst_of_reads_shares_threads_and_each_gets_its_own_outcome():
    limited = TimeLimit()
    with pytest.raises(ZeroDivisionError):
        limited(lambda: 1 / 0)
    found = [limited(lambda n=n: (n, threading.current_thread())) for n in range(50)]
    numbers, threads = zip(*found, strict=True)
    assert numbers == tuple(range(50))
    assert len(set(threads)) < 25
