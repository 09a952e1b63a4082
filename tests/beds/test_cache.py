import subprocess
import sys

import pytest

from beds.cache import Cache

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
