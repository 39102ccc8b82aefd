"""What the screen gets from the sampler."""

import queue

from gputui.control.protocol import Link, Options, Plan
from gputui.gpd.decoder import Decoder
from gputui.gpd.reader import FileRecording
from gputui.model.annotations import Label
from gputui.sampling.client import SamplerProcess
from tests.sampling.waiting import TIMEOUT_S


class Listener:
    def __init__(self, options):
        self.decoder, self.links, self.progress = Decoder(), {}, None
        self._updates = queue.SimpleQueue()
        self.sampler = SamplerProcess(options, self._updates.put)

    def until(self, condition):
        while not condition():
            update = self._updates.get(timeout=TIMEOUT_S)
            assert not update.ended, update.error
            self.decoder.feed(update.frames)
            self.decoder.settle()
            self.links |= update.links
            self.progress = update.progress[-1] if update.progress else self.progress


def test_a_silent_host_holds_up_no_other_and_recording_works_as_ever(network, tmp_path):
    network.add("b", gpus=2, gputui=False)
    network.add_mute("mute")
    feed = Listener(Options(0.2, hosts=("mute", "b")))
    try:
        feed.until(lambda: len(feed.links) == 2)
        hosts = feed.decoder.hosts
        assert list(hosts) == ["mute", "b"]
        feed.until(lambda: len(hosts["b"]) >= 2)
        assert feed.links == {"mute": Link("connecting"), "b": Link("ok")}
        assert (len(hosts["mute"]), len(hosts["b"].system.gpus)) == (0, 2)
        feed.sampler.record(Plan(str(path := tmp_path / "run.gpd"), interval=0.1))
        feed.until(lambda: hosts["b"].interval == 0.1)
        feed.sampler.put_label(label := Label("step", *[hosts["b"].span.end] * 2))
        feed.sampler.stop_recording()
        feed.until(lambda: feed.progress and feed.progress.stopped)
    finally:
        feed.sampler.close()
    assert hosts["mute"].labels is hosts["b"].labels
    recorded = FileRecording([path]).hosts
    assert list(recorded) == ["mute", "b"]
    assert (recorded["b"].labels, recorded["b"].interval) == ({label.id: label}, 0.1)
    assert [event.kind for event in recorded["b"].events] == []
