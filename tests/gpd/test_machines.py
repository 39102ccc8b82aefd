"""Files of several machines, or of one machine twice, opened together."""

import pytest

import gputui
from gputui.errors import GputuiError
from gputui.exporters.anonymise import anonymised
from gputui.gpd.files import append_labels
from gputui.gpd.frames.descriptions import MAX_HOSTS
from gputui.gpd.framing import SIGNATURE, Kind
from gputui.gpd.writer import Writer
from gputui.importers.loading import load
from gputui.model.annotations import Event, Label
from gputui.model.recording import Recording
from gputui.model.samples import Layout, Sample
from gputui.model.system import Gpu, System
from gputui.model.timeline import Span
from tests.gpd.building import encode, frames_of
from tests.support import timelines
from tests.support.timelines import START

NINE, LATER, OVERLAPPING = range(9), range(20, 29), [2.5 + n for n in range(9)]


def records(name, gpus, seconds, watts=100):
    """`gpus` has a letter for each GPU's UUID, or a dot for one that is not recorded."""
    cards = tuple(Gpu(f"GPU-{it}", n, uuid=f"GPU-{it}") for n, it in enumerate(gpus) if it != ".")
    layout = Layout.for_gpus(cards)
    values = layout.arrange({gpu.key: {"power_w": watts} for gpu in cards})
    return [System(name, cards), *(Sample(START + it, 1.0, layout, values) for it in seconds)]


def written(folder, **files):
    for name, content in files.items():
        (folder / f"{name.replace('_', '.')}.gpd").write_bytes(content)
    return folder


def joules(timeline):
    return {
        gpu.key[-1]: round(float((watts * timeline.weights)[watts == watts].sum()))
        for gpu in timeline.system.gpus
        for watts in [timeline.values(gpu.key, "power_w")]
    }


def without(kind, data):
    return SIGNATURE + b"".join(it.encoded() for it in frames_of(data) if it.kind != kind)


def exported(hosts, span):
    return timelines.exported(hosts, "gpd", [span])


@pytest.mark.parametrize("how", ["files", "cat", "cat after a kill"])
@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        (("n1", "a", NINE), ("n2", "b", OVERLAPPING), ["n1", "n2"]),
        (("n1", "a", NINE), ("n2", "b", NINE), ["n1", "n2"]),
        (("n1", "a", NINE), ("n2", "b", LATER), ["n1", "n2"]),
        (("vm1", "a", NINE), ("vm2", "a", LATER), ["vm1", "vm2"]),
        (("localhost", "a", NINE), ("localhost", "b", LATER), ["localhost", "localhost-2"]),
        (("localhost", "a", NINE), ("localhost", "b", OVERLAPPING), ["localhost", "localhost-2"]),
        (("n1", "a", NINE), ("n1", ".b", OVERLAPPING), ["n1", "n1-2"]),
        (("n1", "a", NINE), ("n1", "ab", OVERLAPPING), ["n1", "n1-2"]),
    ],
)
def test_each_keeps_all_that_it_has_alone(tmp_path, first, second, names, how):
    one, two = encode(records(*first)), encode(records(*second, watts=300))
    alone = [load(written(tmp_path, a=data) / "a.gpd").timeline for data in (one, two)]
    joined = {"cat": one + two, "cat after a kill": without(Kind.END, one) + two}
    hosts = load(
        written(tmp_path, **{"a": joined[how]} if how in joined else {"a": one, "b": two})
    ).hosts
    assert list(hosts) == names
    assert [(len(it), joules(it)) for it in hosts.values()] == [(9, joules(it)) for it in alone]

    for chosen in (hosts, anonymised(Recording(hosts)).hosts):
        (copy := tmp_path / "copy").write_bytes(exported(chosen, Span(START, START + 30)))
        assert list(map(len, load(copy).hosts.values())) == [9, 9]


def test_appending_from_another_machine_adds_a_host(tmp_path):
    for session in (("n1", "a", NINE), ("n2", "b", LATER), ("n1", "a", range(40, 43))):
        writer = Writer(tmp_path / "run.gpd", "append")
        for record in records(*session):
            writer.add(record)
        writer.finish()
    loaded = load(tmp_path / "run.gpd")
    assert {name: len(it) for name, it in loaded.hosts.items()} == {"n1": 12, "n2": 9}
    assert loaded.timeline.warnings == []
    with pytest.warns(UserWarning, match="only n1 is read"):
        gputui.open(tmp_path / "run.gpd")


@pytest.mark.parametrize(
    ("first", "second", "gpus"),
    [
        (("0123456789ab", "a"), ("ba9876543210", "a"), 1),
        (("gputui-x7k2p", "a"), ("gputui-9qwrt", "a"), 1),
        (("n1", "a"), ("n1", ".b"), 2),
        (("n1", "ab"), ("n1", "ac"), 3),
        (("n1", ""), ("n1", "a"), 1),
    ],
)
def test_one_machine_stays_one_host(tmp_path, first, second, gpus):
    loaded = load(
        written(tmp_path, a=encode(records(*first, NINE)), b=encode(records(*second, LATER)))
    )
    assert [(len(it), len(it.system.gpus)) for it in loaded.hosts.values()] == [(18, gpus)]
    assert loaded.timeline.warnings == []


def test_a_host_that_is_picked_has_no_other_machines_labels(tmp_path):
    for name, gpu in (("n1", "a"), ("n2", "b")):
        label = Label(f"on {name}", START, START + 2)
        written(tmp_path, **{name: encode([*records(name, gpu, NINE), label])})
    append_labels(tmp_path / "n1.gpd", [Label("added later", START + 3, START + 4)])
    for name in ("n1", "n2"):
        labels = gputui.open(tmp_path, host=name).labels
        assert [label.name for label in labels] == [f"on {name}", "added later"]


def test_a_copy_counts_once_and_says_so(tmp_path):
    data = encode([*records("n1", "a", NINE), Event(START + 1, "xid", "XID 79", "GPU-a", 79)])
    (timeline,) = load(written(tmp_path, a=data, b=data)).hosts.values()
    assert (len(timeline), len(timeline.events)) == (9, 1)
    assert "n1 was recorded twice for 8" in timeline.warnings[0]


def test_a_lost_description_does_not_give_samples_to_another_machine(tmp_path):
    second = without(Kind.SYSTEM, encode(records("n2", "b", OVERLAPPING)))
    hosts = load(written(tmp_path, a=encode(records("n1", "a", NINE)), b=second)).hosts
    assert list(map(len, hosts.values())) == [9, 9]


def test_only_the_host_whose_file_ends_early_is_cut_short(tmp_path):
    killed = without(Kind.END, encode(records("n1", "a", NINE)))
    hosts = load(written(tmp_path, a=killed, b=encode(records("n2", "b", NINE)))).hosts
    assert [it.cut_short for it in hosts.values()] == [True, False]


def test_every_machine_that_still_records_is_followed(tmp_path):
    writers = [Writer(tmp_path / f"{name}.gpd", "refuse") for name in "ab"]
    sessions = records("n1", "a", NINE), records("n2", "b", NINE)
    for writer, session in zip(writers, sessions, strict=True):
        for record in session[:3]:
            writer.add(record)
        writer.flush()
    loaded = load(tmp_path)
    for writer, session, lengths in zip(writers, sessions, ([3, 2], [3, 3]), strict=True):
        writer.add(session[3])
        writer.flush()
        assert loaded.catch_up()
        assert list(map(len, loaded.hosts.values())) == lengths
    for writer in writers:
        writer.finish()


def test_hosts_are_limited_and_recordings_of_one_host_are_not(tmp_path):
    many = range(MAX_HOSTS + 1)
    one = b"".join(encode(records("n", "a", [n])) for n in many)
    assert len(load(written(tmp_path, a=one)).timeline) == len(many)
    with pytest.raises(GputuiError, match="256 hosts"):
        load(written(tmp_path, a=b"".join(encode(records(f"n{n}", "a", [n])) for n in many)))


@pytest.mark.parametrize("name", ["a", "z"])
@pytest.mark.parametrize("anonymous", [False, True])
def test_an_export_beside_its_series_changes_nothing(tmp_path, name, anonymous):
    label = Label("train", START + 1, START + 27)
    first, second = [*records("n1", "ab", NINE), label], records("n1", "ab", LATER)
    hosts = load(written(tmp_path, run_part0001=encode(first), run_part0002=encode(second))).hosts
    chosen = anonymised(Recording(hosts)).hosts if anonymous else hosts
    loaded = load(written(tmp_path, **{name: exported(chosen, Span(START + 4, START + 22))}))
    (timeline,) = loaded.hosts.values()
    assert (len(timeline), len(timeline.system.gpus)) == (18, 2)
    assert list(timeline.labels.values()) == [label]
    assert loaded.paths[-1].name == "run.part0002.gpd"
    assert timeline.warnings == [f"{name}.gpd was exported from the others, so it is left out"]
    assert not loaded.catch_up()


def test_another_machines_export_is_a_host(tmp_path):
    other = load(written(tmp_path, b=encode(records("n2", "b", NINE)))).hosts
    export = exported(other, Span(START, START + 9))
    hosts = load(written(tmp_path, a=encode(records("n1", "a", NINE)), b=export)).hosts
    assert {name: len(it) for name, it in hosts.items()} == {"n1": 9, "n2": 9}


def test_a_link_to_a_part_is_no_second_file(tmp_path):
    written(tmp_path, run=encode(records("n1", "a", NINE)))
    (tmp_path / "latest.gpd").symlink_to("run.gpd")
    assert load(tmp_path).paths == [tmp_path / "run.gpd"]


@pytest.mark.parametrize("place", [1, 2, 3])
@pytest.mark.parametrize(
    "content", [b"", bytes(70_000), SIGNATURE[:4], b"stale bytes" * 9], ids=len
)
def test_a_part_with_nothing_in_it_is_passed_over(tmp_path, content, place):
    parts = [encode(records("n1", "a", seconds)) for seconds in (NINE, LATER)]
    parts.insert(place - 1, content)
    written(tmp_path, **{f"run_part{n:04}": data for n, data in enumerate(parts, 1)})
    for given in (tmp_path, tmp_path / "run.gpd"):
        (timeline,) = load(given).hosts.values()
        assert (len(timeline), timeline.cut_short) == (18, place == 3)
        assert timeline.warnings == [
            f"run.part{place:04}.gpd holds nothing that can be read, and is passed over"
        ]


def test_a_series_of_empty_parts_is_refused(tmp_path):
    with pytest.raises(GputuiError, match="is empty"):
        load(written(tmp_path, run_part0001=b"", run_part0002=b""))


def test_a_file_that_hides_a_series_says_so(tmp_path):
    data = encode(records("n1", "a", NINE))
    loaded = load(written(tmp_path, run=data, run_part0001=data) / "run.gpd")
    assert "hides the rotated parts" in loaded.timeline.warnings[0]
