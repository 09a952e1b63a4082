"""The time and memory that `read_log` takes for a Parquet file, against pyarrow's own reading of it.

Run `python -m benchmarks.reading FOLDER`. It writes files of 0.1 and 1 GB there, and reads each in a fresh process.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CANDIDATES, FEATURES, EPISODES_A_PART = 63, 50, 7300  # a part holds 0.1 GB
READERS, REPEATS = ("pyarrow.parquet.read_table", "read_log"), 5
READ = """
import sys, time
import pyarrow.parquet
from daedalus import read_log
def peak():  # getrusage would start from the parent's peak
    return 1024 * int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
memory, cpu, wall = peak(), time.process_time(), time.perf_counter()
{}(sys.argv[1])
print(time.process_time() - cpu, time.perf_counter() - wall, peak() - memory)
"""


def write(file: Path, parts: int) -> None:
    rng, rows, writer = np.random.default_rng(0), EPISODES_A_PART * CANDIDATES, None
    for part in range(parts):
        names = [*(f"x{at}" for at in range(FEATURES)), "base_scores", "cost"]
        columns = {name: rng.random(rows, np.float32) for name in names}
        episode = part * EPISODES_A_PART + np.arange(rows, dtype=np.int32) // CANDIDATES
        table = pa.table(columns | {"episode": episode, "group": episode // 10})
        writer = writer or pq.ParquetWriter(file, table.schema, use_dictionary=False)
        writer.write_table(table)
    writer.close()


def measure(file: Path) -> np.ndarray:
    """Return each reader's CPU seconds, wall seconds and growth of peak memory. The readers take turns."""
    commands = [[sys.executable, "-c", READ.format(reader), file] for reader in READERS]
    runs = [[subprocess.check_output(command).split() for command in commands] for _ in range(REPEATS)]
    return np.median(np.array(runs, float), 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, times = parser.parse_args().folder, []
    for parts in (1, 10):
        if not (file := folder / f"{parts}.parquet").exists():
            write(file, parts)
        theirs, (cpu, wall, memory) = measure(file)
        size, times = file.stat().st_size, [*times, cpu]
        print(
            f"{size / 1e9:.2f} GB: {cpu:.2f} CPU s, {cpu / theirs[0]:.2f} times pyarrow's; {wall:.2f} s of wall time, "
            f"{wall / theirs[1]:.2f} times pyarrow's; in memory of {memory / size:.2f} times the data"
        )
    print(f"Ten times the size takes {times[1] / times[0]:.1f} times the CPU time")
