import os
import resource
import stat
import subprocess
import sys

import pytest

from beds.cache import Cache, write_whole

WORKER = """
import sys, time
from pathlib import Path
from beds.cache import Cache

def make():
    print("made", end=" ")
    time.sleep(1)
    return b"whole"

print(Cache(Path(sys.argv[1])).file("control", "key", make).read_text())
"""


def test_of_several_workers_one_makes_it(tmp_path):
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, tmp_path], stdout=subprocess.PIPE) for _ in range(3)]
    assert sorted(worker.communicate()[0] for worker in workers) == [b"made whole\n", b"whole\n", b"whole\n"]


def test_a_failure_is_not_kept_and_keys_are_kept_apart(tmp_path):
    cache = Cache(tmp_path)
    with pytest.raises(ZeroDivisionError):
        cache.file("control", 1, lambda: 1 / 0)
    assert [cache.file("control", key, lambda n=n: b"%d" % n).read_bytes() for n, key in enumerate([1, 2, 1])] == [
        b"0",
        b"1",
        b"0",
    ]


@pytest.mark.parametrize("damaged", [b"", b"who", b"whale", b"whole and more"])
def test_a_damaged_file_is_made_again(tmp_path, damaged):
    cache = Cache(tmp_path)
    path = cache.file("control", 1, lambda: b"whole")
    assert cache.file("control", 1, lambda: b"not asked for") == path
    path.write_bytes(damaged)
    os.utime(path, (0, 0))  # two writes within one tick of the clock would get the same time
    assert cache.file("control", 1, lambda: b"again").read_bytes() == b"again"
    assert not path.exists()


def test_only_its_owner_can_read_the_cache(tmp_path):
    path = Cache(tmp_path / "cache").file("control", 1, lambda: b"whole")
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, path)] == [0o700, 0o600]


def test_a_write_that_fails_names_the_file_and_leaves_the_old_content_and_nothing_else(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as raised:
            write_whole(path, bytes(100_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.filename == str(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_stale_files_are_dropped_and_those_in_use_are_kept(tmp_path):
    cache = Cache(tmp_path)
    used, unused = (cache.file("control", key, lambda: b"whole") for key in (1, 2))
    without_checksum, foreign = tmp_path / cache.stem("control", 3), tmp_path / "notes.txt"
    for path in (without_checksum, foreign):
        path.write_bytes(b"123")
    for path in (used, unused, foreign):
        os.utime(path, (0, 0))
    cache.file("control", 1, lambda: b"not asked for")
    assert cache.drop_stale() == 8
    assert [path.exists() for path in (used, unused, without_checksum, foreign)] == [True, False, False, True]


def test_dropping_a_bed_spares_one_whose_name_starts_alike(tmp_path):
    cache = Cache(tmp_path)
    paths = [cache.file(label, 1, bytes) for label in ("a episodes", "a reference b", "a-2 episodes", "ab episodes")]
    cache.drop_bed("a", others=["a-2", "ab"])
    assert [path.exists() for path in paths] == [False, False, True, True]
