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
READ = """
import resource, sys, time
import pyarrow.parquet
from daedalus import read_log
memory, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
{}(sys.argv[1])
grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory
print(f"{{time.process_time() - start:.2f}} CPU s, {{grown * 1024 / 1e9:.2f}} GB more at the peak")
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for parts in (1, 10):
        if not (file := folder / f"{parts}.parquet").exists():
            write(file, parts)
        for reader in ("pyarrow.parquet.read_table", "read_log"):
            print(f"{file.stat().st_size / 1e9:.2f} GB, {reader}: ", end="", flush=True)
            subprocess.run([sys.executable, "-c", READ.format(reader), file], check=True)
