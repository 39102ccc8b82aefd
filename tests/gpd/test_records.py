"""One table knows every kind of record, and nothing else passes for one."""

from typing import get_args

import pytest

from gputui.gpd.encoder import Encoder
from gputui.gpd.framing import Kind
from gputui.gpd.records import KINDS, Record, rewritten
from gputui.model.timeline import Timeline


def test_each_kind_of_record_and_of_frame_is_listed_once():
    assert sorted(it.__name__ for kind in KINDS for it in kind.types) == sorted(
        it.__name__ for it in get_args(Record)
    )
    others = [Kind.LAYOUT, Kind.END, Kind.EXPORT, Kind.NOTICE]
    assert sorted([*(kind.frame for kind in KINDS), *others]) == list(Kind)


@pytest.mark.parametrize("take", [Encoder().add, Timeline().add, lambda it: rewritten(it, None)])
def test_an_unknown_record_is_refused(take):
    class Stray:
        id = "stray"

    with pytest.raises(TypeError, match="Stray"):
        take(Stray())
