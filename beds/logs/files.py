"""Reads named arrays from an npz file, a safetensors file, or a folder that is laid out like D-JEPA's release."""

import difflib
import zipfile
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
from safetensors import safe_open

from resolvent.errors import BadLog

MAX_BYTES = 8 << 30  # unpacked
# The arrays that a log can hold, and their axes: N episodes, K candidates, D dimensions and F features.
AXES = {
    "predicted": "NKD",
    "realised": "NKD",
    "goal": "ND",
    "features": "NKF",
    "base_scores": "NK",
    "cost": "NK",
    "success": "NK",
    "mask": "NK",
    "group": "N",
    "split": "N",
    "feature_names": "F",
}
# All but the first are from D-JEPA's release, where one start can recur under several `start_ids` with one `base_ids`.
SYNONYMS = {"realized": "realised", "supervision_mask": "mask", "start_ids": "group", "base_ids": "group"}
RELEASE_FILES = ("inputs.npz", "labels.npz")


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Return the arrays that a log can hold, under the file's own names. Nothing is unpickled. Raises `BadLog`."""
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
    return {name: arrays[name] for name in wanted(arrays)}


def wanted(names: Collection[str]) -> list[str]:
    """Return the names to read. Raises `BadLog` for a likely misspelling, since ignoring it would change the result."""
    known = [name for name in names if name in AXES or name in SYNONYMS]
    absent = set(AXES) - {SYNONYMS.get(name, name) for name in known}
    for name in set(names) - set(known):
        if meant := difflib.get_close_matches(name.lower(), absent, 1, cutoff=0.85):
            raise BadLog(f"There is an array {name!r:.60}, and none called `{meant[0]}`. Rename it, or leave it out.")
    if not known:
        raise BadLog(f"None of its arrays ({list(names)!r:.200}) has a name that we read: {', '.join(AXES)}.")
    return [name for name in known if name != "start_ids" or "base_ids" not in known]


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
    except Exception as error:  # zipfile, its decompressors and NumPy's header parser raise many unrelated types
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
    except (BadLog, OSError):
        raise
    except Exception:  # besides SafetensorError, NumPy and torch raise their own for a shape or type that they lack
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
