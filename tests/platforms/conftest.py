import pytest

from gputui.native import registry
from tests.reports.conftest import gputui

__all__ = ["gputui"]


@pytest.fixture
def windows_registry(monkeypatch):
    """A dictionary of keys in the registry's place."""
    keys = {}

    def below(path):
        return [key for key in keys if key.startswith(path + "\\")]

    def remove_tree(path):
        for key in (path, *below(path)):
            keys.pop(key, None)

    for name, stand_in in {
        "EXISTS": True,
        "values": lambda path: dict(keys.get(path, {})),
        "subkeys": below,
        "put": lambda path, name, text: keys.setdefault(path, {}).update({name: text}),
        "remove": lambda path, name: keys.get(path, {}).pop(name, None),
        "remove_tree": remove_tree,
        "announce_associations": lambda: None,
    }.items():
        monkeypatch.setattr(registry, name, stand_in)
    return keys
