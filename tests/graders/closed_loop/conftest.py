import pytest


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    """The folder in which stopped runs keep their episodes."""
    monkeypatch.setenv("DAEDALUS_DATA", str(tmp_path / "data"))
    return tmp_path / "data" / "runs"
