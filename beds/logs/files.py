"""Named arrays from an npz file, a safetensors file, or a folder laid out as D-JEPA's release is."""

import difflib
import zipfile
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path
from tokenize import TokenError

import numpy as np
from safetensors import SafetensorError, safe_open

from resolvent.errors import BadLog

MAX_BYTES = 8 << 30  # unpacked
NAMES = ("predicted", "realised", "goal", "features", "base_scores", "cost", "success", "mask", "group")
# Other names for three of them, the last two from D-JEPA's release.
SYNONYMS = {"realized": "realised", "supervision_mask": "mask", "start_ids": "group"}
RELEASE_FILES = ("inputs.npz", "labels.npz")
DAMAGE = (ValueError, EOFError, MemoryError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays that we have a use for, under the file's own names. Nothing is ever unpickled."""
    arrays: dict[str, np.ndarray] = {}
    for file in [path / name for name in RELEASE_FILES] if path.is_dir() else [path]:
        try:
            found = _read_npz(file) if zipfile.is_zipfile(file) else _read_safetensors(file)
        except OSError as error:
            layout = f" A folder must hold {' and '.join(RELEASE_FILES)}." if path.is_dir() else ""
            raise BadLog(f"Cannot read {file}: {error.strerror or error}.{layout}") from None
        for name in found.keys() & arrays.keys():
            if not np.array_equal(found[name], arrays[name]):
                raise BadLog(f"`{name}` differs between {' and '.join(RELEASE_FILES)}, so their rows do not match.")
        arrays |= found
    return arrays


def wanted(names: Collection[str]) -> list[str]:
    """Other arrays are passed over, unless one looks like a misspelling, which would silently change the result."""
    known = [name for name in names if name in NAMES or name in SYNONYMS]
    absent = set(NAMES) - {SYNONYMS.get(name, name) for name in known}
    for name in set(names) - set(known):
        if meant := difflib.get_close_matches(name.lower(), absent, 1, cutoff=0.85):
            raise BadLog(f"There is an array {name!r:.60}, and none called `{meant[0]}`. Rename it, or leave it out.")
    if not known:
        raise BadLog(f"None of its arrays ({list(names)!r:.200}) has a name that we read: {', '.join(NAMES)}.")
    return known


def _read_npz(file: Path) -> dict[str, np.ndarray]:
    reading = str(file)
    try:
        with zipfile.ZipFile(file) as archive:
            members = {each.filename[:-4]: each for each in archive.infolist() if each.filename.endswith(".npy")}
            if not members:
                raise BadLog(f"{file} is a zip file with no arrays in it. Save them with numpy.savez, not torch.save.")
            names, arrays = wanted(members), {}
            _check_size(members[name].file_size for name in names)
            for name in names:
                reading = f"`{name}` in {file}"
                with archive.open(members[name]) as stream:
                    arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
            return arrays
    except BadLog:
        raise
    except DAMAGE as error:
        if "allow_pickle" in str(error):
            raise BadLog(
                f"{reading} holds pickled objects, which are never loaded. Save a plain array of numbers; "
                "pad ragged episodes to one K, and give a `mask`."
            ) from None
        raise BadLog(f"{reading} is damaged or cut short ({error!s:.100}). Save it again.") from None


def _read_safetensors(file: Path) -> dict[str, np.ndarray]:
    _check_size([file.stat().st_size])
    try:
        with safe_open(file, "numpy") as stored:
            kinds = {name: stored.get_slice(name).get_dtype() for name in wanted(stored.keys())}
            arrays = {name: stored.get_tensor(name) for name, kind in kinds.items() if kind[:2] not in ("BF", "F8")}
        if narrow := kinds.keys() - arrays.keys():  # types that NumPy lacks
            with safe_open(file, "torch") as stored:
                arrays |= {name: stored.get_tensor(name).float().numpy() for name in narrow}
    except SafetensorError:
        raise BadLog(
            f"{file} is not a whole npz or safetensors file. Save the arrays by name, as in "
            "numpy.savez(file, predicted=..., realised=..., goal=...)."
        ) from None
    return arrays


def _check_size(sizes: Iterable[int]) -> None:
    if (total := sum(sizes)) > MAX_BYTES:
        raise BadLog(
            f"The arrays take {total / 2**30:.1f} GiB, and the limit is {MAX_BYTES >> 30}. Use fewer episodes."
        )
