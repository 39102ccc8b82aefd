"""Stacks of a job on another host, which is this machine through its own sshd."""

from contextlib import closing

from gputui.control.protocol import Options
from gputui.live.feed import Feed
from gputui.live.recording import sample_once
from tests.sampling.waiting import TIMEOUT_S
from tests.support.needs import readable_stacks
from tests.support.shell import python


def test_each_host_answers_a_request_with_stacks_or_with_the_reason(network, shell):
    readable_stacks()
    network.add("a", gputui=False)
    network.add("b")
    job = shell.spawn(python("import time\ndef rest(): time.sleep(600)\nrest()"))
    with closing(Feed(Options(0.2, hosts=("a", "b")))) as feed:
        live = sample_once(feed)
        for host in 0, 1:
            feed.sampler.take_stacks(job.pid, TIMEOUT_S, host)
        without, with_ = (live.hosts[name].stacks for name in "ab")
        live.receive_until(lambda: without and any(with_.samples(0, 2**33)), TIMEOUT_S)
    (told,) = without.between(0, 2**33)
    assert (told.pid, told.explanation) == (job.pid, "its host has no gputui; install one there")
    sample = next(with_.samples(0, 2**33))
    assert (sample.pid, sample.main.frames[-1].function) == (job.pid, "rest")
