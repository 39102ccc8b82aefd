import json

import pytest

from gputui.control import client, requests
from gputui.control.protocol import (
    Finished,
    Link,
    LinkChanged,
    Progress,
    Warned,
    decode_notice,
    encode_notice,
)
from gputui.errors import GputuiError
from gputui.model.annotations import Label
from tests.support.shell import label_names


@pytest.mark.parametrize(
    ("line", "meaning"),
    [
        (
            requests.BEGIN_LINE % ("a", '"b"', 1.5, ',"outsider":7'),
            requests.Begin("a", "b", 1.5, 7),
        ),
        (requests.END_LINE % ("a", 2), requests.End("a", 2.0)),
        (requests.FLUSHED_LINE % 3, requests.Flushed(3)),
        # As release 0.1.0 sends them.
        ('{"do":"end_phase","id":"a","name":"mark","at":1,"answer":true}', requests.EndPhase(1)),
        ('{"do":"phase","id":"a","name":"b","at":1}', requests.BeginPhase("a", "b", 1)),
        ('{"do":"trace","on":null}', requests.Trace(None)),
        ('{"do":"stop"}', requests.Stop()),
    ],
)
def test_the_words_on_the_wire(line, meaning):
    decoded = requests.decode(json.loads(line))
    assert repr(decoded) == repr(requests.decode(requests.encode(meaning))) == repr(meaning)


@pytest.mark.parametrize(
    "notice", [Warned("a"), LinkChanged("a", Link("down", "b")), Progress("a", 1.0), Finished()]
)
def test_notices_come_back_as_they_went(notice):
    assert repr(decode_notice(json.loads(json.dumps(encode_notice(notice))))) == repr(notice)


def test_what_is_not_understood_is_answered_with_an_error_and_the_recording_goes_on(shell):
    id_ = str(shell.record().pid)
    for message, words in (
        ({"do": "dance"}, "unknown request 'dance'"),
        ({}, "unknown request None"),
        ({"do": ["stop"]}, "unknown request"),
        ({"do": "mark", "id": "a"}, "name is missing"),
        ({"do": "mark", "id": 1, "name": "a"}, "id is missing, or has the wrong type"),
        ({"do": "put", "label": {"id": "a"}}, "start is missing"),
        ({"do": "stacks", "pid": int(id_)}, "cannot carry out TakeStacks"),  # Not by the socket.
        ({"do": "record", "plan": {"colour": "red"}}, "malformed"),
    ):
        with pytest.raises(GputuiError, match=words):
            client.ask(id_, message, 60)
    with client.connect(id_, 60) as connection, connection.makefile() as answers:
        connection.sendall(b"stop\n")
        assert "JSON object" in json.loads(answers.readline())["error"]
    client.put_label(id_, Label("kept", 5.0, 6.0))
    assert client.stop_recording(id_).samples > 0
    assert label_names() == ["kept"]
