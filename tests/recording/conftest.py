import pytest

from tests.recording.shell import Shell


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    shell = Shell()
    yield shell
    shell.clean_up()
