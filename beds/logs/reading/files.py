"""Opens a log's file, whose format is told by its content. Nothing that is read can run code."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from resolvent.errors import BadLog

MAX_BYTES = 8 << 30  # unpacked
BATCH_NUMBERS = 1 << 20  # of a Parquet file, that are turned from columns into rows at a time
RELEASE_FILES = ("inputs.npz", "labels.npz")
UNKNOWN = (
    "is not a whole npz or safetensors file, nor a torch, HDF5 or Parquet one, nor CSV or svmlight text in UTF-8. "
    "Save the arrays by name, as in numpy.savez(file, predicted=..., realised=..., goal=...)."
)


@dataclass(frozen=True)
class Stored:
    """Named arrays or columns that have not been read yet."""

    sizes: Mapping[str, int]  # the bytes that reading each will take
    read: Callable[[str], Any]  # raises `BadLog`
    is_table: bool = False  # they are the columns of one table
    # Columns of plain numbers, of which `read_rows` gives any as [rows, columns] in float32, never holding them twice.
    streamed: frozenset[str] = frozenset()
    read_rows: Callable[[list[str]], np.ndarray] | None = None

    @classmethod
    def in_memory(cls, arrays: Mapping[Any, Any], is_table: bool = False) -> "Stored":
        named = {str(name): array for name, array in arrays.items()}
        return cls(dict.fromkeys(named, 0), named.__getitem__, is_table)


def check_size(sizes: Iterable[int]) -> None:
    """Raise `BadLog` if so many bytes are over the limit."""
    if (total := sum(sizes)) > MAX_BYTES:
        raise BadLog(
            f"The log takes {total / 2**30:.1f} GiB or more, and the limit is {MAX_BYTES >> 30}. Use fewer episodes."
        )


def open_path(path: Path, stack: ExitStack) -> Stored:
    """Open a file, or a folder that is laid out like D-JEPA's release, until `stack` closes. Raises `BadLog`."""
    try:
        if not path.is_dir():
            return _open_file(path, stack)
        parts = [_open_file(path / name, stack) for name in RELEASE_FILES]
    except OSError as error:
        layout = f" A folder must hold {' and '.join(RELEASE_FILES)}." if path.is_dir() else ""
        raise BadLog(f"Cannot read {error.filename or path}: {error.strerror or error}.{layout}") from None

    def read(name: str) -> np.ndarray:
        first, *others = (part.read(name) for part in parts if name in part.sizes)
        if not all(np.array_equal(first, other) for other in others):
            raise BadLog(f"`{name}` differs between {' and '.join(RELEASE_FILES)}, so their rows do not match.")
        return first

    return Stored({name: size for part in parts for name, size in part.sizes.items()}, read)


def open_records(records: Sequence[Any]) -> Stored:
    """Open a list that has one dict of arrays for each episode. Raises `BadLog` if it is anything else."""
    if not records or not all(isinstance(each, Mapping) and each.keys() == records[0].keys() for each in records):
        raise BadLog("A log that is a list must hold one dict for each episode, all with the same keys.")
    return Stored.in_memory({name: [each[name] for each in records] for name in records[0]})


def open_table(table: Any) -> Stored:
    """Open a pyarrow table. Raises `BadLog` if two columns have one name."""
    names = _distinct([name.strip() for name in table.column_names])
    return Stored(dict.fromkeys(names, 0), lambda name: _from_arrow(table.column(names.index(name))), is_table=True)


@contextmanager
def reading(what: object, otherwise: str = "") -> Iterator[None]:
    """Turn a library's failure into `BadLog`. Parsers and decompressors raise many unrelated types."""
    try:
        yield
    except BadLog:
        raise
    except Exception as error:
        if "allow_pickle" in str(error) or "Weights only load failed" in str(error):
            raise BadLog(
                f"{what} holds pickled objects, which are never loaded. Save plain arrays with numpy.savez, or only "
                "tensors with torch.save. Give ragged episodes one row a candidate, and an `episode` for each row."
            ) from None
        said = otherwise or f"is damaged or cut short ({str(error)!r:.150}). Save it again."
        raise BadLog(f"{what} {said}") from None


def _open_file(file: Path, stack: ExitStack) -> Stored:
    with file.open("rb") as stream:
        start = stream.read(4096)
    with reading(file):
        if start.startswith(b"PK\x03\x04"):
            return _open_zip(file, stack.enter_context(zipfile.ZipFile(file)))
        if start.startswith(b"PAR1"):
            return _open_parquet(file, stack)
        if b"\x89HDF\r\n" in (start[:6], start[512:518]):
            return _open_hdf5(file, stack)
        if start.startswith(b"\x80\x02\x8a\x0a"):  # what torch.save wrote before it wrote zip files
            return _open_torch(file, [file.stat().st_size])
        if start.startswith(b"\x1f\x8b") or b"\0" not in start:
            from beds.logs.reading.text_files import open_text

            return open_text(file, is_gzip=start.startswith(b"\x1f\x8b"))
    return _open_safetensors(file, stack)


def _open_zip(file: Path, archive: zipfile.ZipFile) -> Stored:
    if any(name.endswith("/data.pkl") for name in archive.namelist()):
        return _open_torch(file, [each.file_size for each in archive.infolist()])
    members = {each.filename[:-4]: each for each in archive.infolist() if each.filename.endswith(".npy")}
    if not members:
        raise BadLog(f"{file} is a zip file with no arrays in it. Unpack it, or save a spreadsheet as CSV.")

    def read(name: str) -> np.ndarray:
        with reading(f"`{name}` in {file}"), archive.open(members[name]) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)

    return Stored({name: member.file_size for name, member in members.items()}, read)


def _open_torch(file: Path, sizes: list[int]) -> Stored:
    import torch

    check_size(sizes)
    with file.open("rb") as stream:
        held = torch.load(stream, map_location="cpu", weights_only=True)
    if not isinstance(held, Mapping | list | tuple):
        raise BadLog(f"{file} holds one {type(held).__name__}. Save a dict that gives each tensor a name.")
    return Stored.in_memory(held) if isinstance(held, Mapping) else open_records(held)


def _open_safetensors(file: Path, stack: ExitStack) -> Stored:
    check_size([file.stat().st_size])
    with reading(file, UNKNOWN):
        stored = stack.enter_context(safe_open(file, "numpy"))

    def read(name: str) -> np.ndarray:
        with reading(file, UNKNOWN):
            if stored.get_slice(name).get_dtype()[:2] not in ("BF", "F8"):
                return stored.get_tensor(name)
            with safe_open(file, "torch") as narrow:  # types that NumPy lacks
                return narrow.get_tensor(name).float().numpy()

    return Stored(dict.fromkeys(stored.keys(), 0), read)


def _open_hdf5(file: Path, stack: ExitStack) -> Stored:
    if not find_spec("h5py"):
        raise BadLog(f"Reading {file} needs h5py, which on Python 3.15 is not installed with daedalus. Install it.")
    import h5py

    root, paths = stack.enter_context(h5py.File(file, "r")), list[str]()
    root.visit(paths.append)  # which follows no link to another file
    found = {path: each for path in paths if isinstance(each := root[path], h5py.Dataset)}

    def read(path: str) -> np.ndarray:
        with reading(f"`{path}` in {file}"):
            if (dataset := found[path]).external or dataset.is_virtual:
                raise BadLog(f"`{path}` in {file} keeps its data in another file. Save it in this one.")
            return dataset.asstr()[()] if h5py.check_string_dtype(dataset.dtype) else dataset[()]

    # The same name in several HDF5 groups is one array an episode. A shorter path comes first, so that 9 is before 10.
    by_name: dict[str, list[str]] = {}
    for path in sorted(found, key=lambda path: (len(path), path)):
        by_name.setdefault(path.rpartition("/")[2], []).append(path)
    parts = by_name | {path: [path] for path in found}  # a dataset also goes by its whole path
    sizes = {name: sum(found[path].nbytes for path in same) for name, same in parts.items()}
    return Stored(sizes, lambda name: list(map(read, parts[name])) if len(parts[name]) > 1 else read(parts[name][0]))


def _open_parquet(file: Path, stack: ExitStack) -> Stored:
    from pyarrow import default_memory_pool
    from pyarrow.parquet import ParquetFile

    stack.callback(default_memory_pool().release_unused)  # or it keeps the columns' memory once they are rows
    table = stack.enter_context(ParquetFile(file, pre_buffer=False))
    sizes, about = dict.fromkeys(_distinct(table.schema_arrow.names), 0), table.metadata
    for group in map(about.row_group, range(about.num_row_groups)):
        for chunk in map(group.column, range(about.num_columns)):
            name = chunk.path_in_schema if chunk.path_in_schema in sizes else chunk.path_in_schema.split(".list.")[0]
            if name in sizes:
                sizes[name] += chunk.num_values * (8 if chunk.physical_type in ("DOUBLE", "INT64") else 4)

    def read(name: str) -> Any:
        with reading(f"`{name}` in {file}"):
            return _from_arrow(table.read([name]).column(0))

    def read_rows(names: list[str]) -> np.ndarray:
        with reading(file), np.errstate(over="ignore"):  # the range is checked later
            rows, start = np.empty((about.num_rows, len(names)), np.float32), 0
            for batch in table.iter_batches(max(BATCH_NUMBERS // len(names), 1024), columns=names):
                rows[start : start + len(batch)] = np.stack([_from_arrow(batch[name]) for name in names]).T
                start += len(batch)
        return rows[:start]

    streamed = frozenset(field.name for field in table.schema_arrow if _is_number(field.type))
    return Stored(sizes, read, is_table=True, streamed=streamed, read_rows=read_rows)


def _distinct(names: list[str]) -> list[str]:
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise BadLog(f"Two columns are called {name!r:.60}. Give each a name of its own.")
        seen.add(name)
    return names


def _is_number(kind: Any) -> bool:
    from pyarrow import types

    return types.is_integer(kind) or types.is_floating(kind)


def _from_arrow(column: Any) -> Any:
    """Return a column as an array with an axis for each level of lists, or as a list of arrays if they are ragged."""
    import pyarrow as pa

    if _is_number(kind := column.type) and len(column) and not column.null_count:  # `to_numpy` would import pandas
        parts = [np.from_dlpack(each) for each in getattr(column, "chunks", [column]) if len(each)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
    if pa.types.is_dictionary(kind):
        column = column.cast(kind.value_type)
    elif pa.types.is_decimal(kind) or pa.types.is_null(kind) or (pa.types.is_boolean(kind) and column.null_count):
        column = column.cast(pa.float64())
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        from pyarrow.compute import list_flatten, list_value_length

        inner, lengths = _from_arrow(list_flatten(column)), list_value_length(column).fill_null(0).to_numpy()
        if isinstance(inner, np.ndarray) and len(lengths) and (lengths == lengths[0]).all():
            return inner.reshape(len(lengths), lengths[0], *inner.shape[1:])
        return [inner[end - length : end] for end, length in zip(lengths.cumsum(), lengths, strict=True)]
    return column.to_numpy(zero_copy_only=False)
