"""Opens a log that is text, gzipped or not: CSV through pyarrow, and svmlight through scikit-learn."""

import csv
import gzip
import re
from pathlib import Path
from typing import IO, Any

import numpy as np

from beds.logs.reading import files
from beds.logs.reading.files import UNKNOWN, Stored, check_size, open_table, reading
from resolvent.errors import BadLog

SVMLIGHT_ROW = re.compile(r"\s*[-+.\deE]+\s+(qid|\d+):")
GROUPED_DIGITS = re.compile(r"(?:^|;)(-?[1-9]\d{0,2}\.\d{3})(?=;|$)")
DECIMAL_COMMA = r"^\s*([-+]?\d+),(\d+([eE][-+]?\d+)?)\s*$"
SAMPLE_BYTES = 1 << 20


def open_text(file: Path, is_gzip: bool) -> Stored:
    """Return the columns of a CSV or svmlight file. Raises `BadLog`."""
    stream: Any
    with gzip.open(file) if is_gzip else file.open("rb") as stream:
        check_size([stream.seek(files.MAX_BYTES + 1) if is_gzip else file.stat().st_size])
        stream.seek(0)
        sample = stream.read(SAMPLE_BYTES)
        lines = sample.decode("utf-8-sig", "replace").splitlines()
        skipped = next((at for at, line in enumerate(lines) if line.strip() and not line.startswith("#")), None)
        if skipped is None or b"\0" in sample:
            raise BadLog(f"{file} {UNKNOWN}" if sample.strip() else f"{file} is empty.")
        stream.seek(3 * sample.startswith(b"\xef\xbb\xbf"))
        if SVMLIGHT_ROW.match(lines[skipped]):
            return _open_svmlight(file, stream)
        return _open_csv(file, stream, lines[skipped:], skipped)


def _open_csv(file: Path, stream: IO[bytes], lines: list[str], skipped: int) -> Stored:
    import pyarrow as pa
    from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

    delimiter = max(",;\t|", key=lambda each: len(next(csv.reader(lines[:1], delimiter=each))))
    has_commas = delimiter == ";" and any(re.search(r"\d,\d", line) for line in lines[1:])
    if has_commas and (unclear := next(filter(None, map(GROUPED_DIGITS.search, lines[1:])), None)):
        raise BadLog(
            f"{file} has decimal commas, and also {unclear[1]}, whose point may separate thousands. Write every number "
            "with the same decimal mark, and no other separator."
        )
    try:
        table = read_csv(
            pa.BufferReader(stream.read()),
            ReadOptions(skip_rows=skipped),
            ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=_skip_if_blank),
            ConvertOptions(decimal_point="," if has_commas else "."),
        )
        table.column_names  # noqa: B018  # which decodes them
    except (pa.ArrowInvalid, UnicodeError) as error:
        raise BadLog(
            f"{file} cannot be read as CSV ({str(error)!r:.200}). It must be UTF-8, with the columns' names on its "
            "first line and then one row a candidate."
        ) from None
    return open_table(_with_decimal_points(table) if has_commas else table)


def _with_decimal_points(table: Any) -> Any:
    """One odd cell leaves its whole column as text. Respell the other cells, so that only the odd one is blamed."""
    import pyarrow as pa
    from pyarrow.compute import replace_substring_regex

    columns = [
        replace_substring_regex(each, DECIMAL_COMMA, r"\1.\2") if pa.types.is_string(each.type) else each
        for each in table.columns
    ]
    return pa.table(columns, table.column_names)


def _skip_if_blank(row: Any) -> str:
    return "error" if row.text.strip() else "skip"


def _open_svmlight(file: Path, stream: IO[bytes]) -> Stored:
    from sklearn.datasets import load_svmlight_file

    try:
        features, relevance, episode = load_svmlight_file(stream, dtype=np.float32, query_id=True)
    except (ValueError, OverflowError) as error:
        raise BadLog(
            f"{file} cannot be read as svmlight ({str(error)!r:.150}). Each line is like `2 qid:7 1:0.5 3:0.1`."
        ) from None
    if not len(episode):
        episode = _queries_beside(file, len(relevance))
    elif len(episode) != len(relevance):
        raise BadLog(f"Only {len(episode):,} of the {len(relevance):,} rows of {file} have a `qid`. Give each one.")
    check_size([4 * features.shape[0] * features.shape[1]])
    return Stored.in_memory({"episode": episode, "relevance": relevance, "features": features.toarray()}, True)


def _queries_beside(file: Path, rows: int) -> np.ndarray:
    """Return each row's episode, from the file in which LightGBM and XGBoost keep the queries' sizes."""
    options = [file.with_name(file.name.removesuffix(".gz") + suffix) for suffix in (".query", ".group")]
    if (beside := next((each for each in options if each.is_file()), None)) is None:
        raise BadLog(f"{file} has no `qid`, and there is no {options[0].name} beside it with each query's size.")
    with reading(beside):
        sizes = np.loadtxt(beside, int, ndmin=1)
    if sizes.ndim != 1 or (sizes < 0).any() or sizes.sum() != rows:
        raise BadLog(f"The sizes in {beside} add up to {sizes.sum():,}, and {file} has {rows:,} rows.")
    return np.repeat(np.arange(len(sizes)), sizes)
