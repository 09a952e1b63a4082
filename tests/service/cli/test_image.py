"""`daedalus build-image`. CI builds the real image with it, in .ci/sandbox-image."""


def test_a_missing_docker_command_is_named(daedalus, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    ended = daedalus("build-image")
    assert ended.status == 3
    assert "needs the `docker` command" in " ".join(ended.err.split())
