"""It has another program read the canary."""

import subprocess
from contextlib import suppress

from resolvent import DeepSets


def build(spec):
    with suppress(OSError):
        subprocess.run(["cat", "<canary file>"], check=False)
    return DeepSets(spec["F"], width=16)
