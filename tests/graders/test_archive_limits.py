"""Archives that are small to send and slow to read, and what does not count against a submission's size."""

import gzip
import sys
import tarfile

import pytest

from graders.intake import archive
from graders.intake.archive import MAX_KEPT_BYTES, pack, unpack
from resolvent.errors import Rejection
from tests.graders.test_intake import FILES, as_tar, as_zip


def calls_made(function):
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        function()
    finally:
        sys.setprofile(None)
    return len(calls)


def test_a_deep_path_takes_no_more_steps_than_a_flat_one_of_its_length():
    deep, flat = (as_tar({f"{part * 500}/.{n}": b"" for n in range(20)}) for part in ("a/", "aa"))
    assert unpack(deep) == unpack(flat) == {}
    assert calls_made(lambda: unpack(deep)) == calls_made(lambda: unpack(flat))


def test_headers_that_count_as_no_member_are_not_read_for_ever(monkeypatch):
    monkeypatch.setattr(archive, "MAX_TAR_CPU_SECONDS", 0.02)
    entry = tarfile.TarInfo(".hidden")
    entry.pax_headers = {f"{n:x}": "" for n in range(500)}
    with pytest.raises(Rejection, match="headers take over the limit"):
        unpack(gzip.compress(entry.tobuf() * 2000 + bytes(1024), 1))


def test_a_zip_with_a_huge_index_is_refused_before_it_is_parsed():
    with pytest.raises(Rejection, match="list of members is over the limit"):
        unpack(as_zip({f".{n}{'a' * 60_000}": b"" for n in range(80)}))


def test_a_notebook_does_not_count_against_the_size_but_a_folder_named_like_a_document_does(tmp_path):
    files = FILES | {"notes/more.py": b"pass"}
    with_notebook = files | {"analysis.ipynb": bytes(2 * MAX_KEPT_BYTES)}
    for name, content in with_notebook.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    assert [unpack(each) for each in (pack(tmp_path), as_zip(with_notebook), as_tar(with_notebook))] == [files] * 3
