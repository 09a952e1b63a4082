import io
import json
import zipfile

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from beds.logs.ragged import read_padded
from beds.logs.reading import files
from resolvent.errors import BadLog

SAVERS = {
    "compressed": lambda file, arrays: np.savez_compressed(file, **arrays),
    "float16": lambda file, arrays: np.savez(file, **{name: each.astype("f2") for name, each in arrays.items()}),
    "big-endian": lambda file, arrays: np.savez(file, **{name: each.astype(">f4") for name, each in arrays.items()}),
    "fortran": lambda file, arrays: np.savez(file, **{name: np.asfortranarray(each) for name, each in arrays.items()}),
    "with litter": lambda file, arrays: np.savez(file, **arrays, config=np.array({"seed": 1}), actions=np.ones(3)),
    "american": lambda file, arrays: np.savez(file, realized=arrays.pop("realised"), **arrays),
    "safetensors": lambda file, arrays: safetensors.numpy.save_file(arrays, file),
    "bfloat16": lambda file, arrays: safetensors.torch.save_file(
        {name: torch.tensor(each).bfloat16() for name, each in arrays.items()}, file
    ),
}


def with_value(array, value):
    array = array.copy()
    array[7, 1] = value
    return array


@pytest.mark.parametrize("form", SAVERS)
def test_every_way_of_saving_reads_alike(form, endpoints, tmp_path):
    arrays = {name: np.round(4 * each) / 4 for name, each in endpoints().items()}  # exact in every type
    clean = read_padded(arrays, 50)
    SAVERS[form](tmp_path / "log.npz", arrays)
    np.testing.assert_allclose(read_padded(tmp_path / "log.npz", 50).values, clean.values, rtol=1e-6)


@pytest.mark.parametrize("kind", [bool, np.uint8, np.int64, np.float16])
def test_labels_and_masks_may_be_of_any_type(kind):
    success, mask = np.random.default_rng(0).random((2, 60, 9)) < [[[0.3]], [[0.9]]]
    log = read_padded(
        {"features": np.ones((60, 9, 2), int), "success": success.astype(kind), "mask": mask.astype(kind)}, 50
    )
    assert log.objective == "success"
    np.testing.assert_array_equal(log.values, success & mask)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (
            lambda log: {"realised": log["realised"][:, :5]},
            r"`realised` has shape \[400, 5, 3\].*`predicted` has K = 6",
        ),
        (lambda log: {"goal": log["goal"][0]}, r"`goal` has shape \[3\], and must be \[N, D\]"),
        (lambda log: {"predicted": with_value(log["predicted"], np.nan)}, r"`predicted` holds NaN at \[7, 1, 0\]"),
        (lambda log: {"goal": with_value(log["goal"], -np.inf)}, r"`goal` holds -inf at \[7, 1\]"),
        (lambda log: {"realised": log["realised"].astype(object)}, "`realised` in .* holds pickled objects"),
        (lambda log: {"realised": log["realised"].astype(complex)}, "`realised` holds complex128"),
        (lambda log: {"goal": None}, "`goal` is missing"),
        (lambda log: {"realised": None}, "`realised` is missing"),
        (lambda log: {name: each[:20] for name, each in log.items()}, "`predicted` has too few episodes: 20"),
        (lambda log: {name: each[:0] for name, each in log.items()}, "`predicted` has too few episodes: 0"),
        (lambda log: {"mask": np.eye(400, 6, dtype=bool)}, "0 have two real candidates"),
        (lambda log: {"groups": np.arange(400)}, "an array 'groups', and none called `group`"),
        (lambda log: {"group": np.arange(400) % 3}, "`group` has 3 different values"),
        (lambda log: {"split": np.arange(400) % 3}, "`split` holds '2'"),
        (lambda log: {"feature_names": np.array(["a"])}, "`feature_names` but no `features`"),
        (lambda log: {"features": log["predicted"], "feature_names": ["a", "b"]}, "`features` has F = 3"),
        (lambda log: {"features": log["predicted"], "feature_names": ["a", "b", "a"]}, "holds 'a' 2 times"),
        (lambda log: {"features": log["predicted"], "feature_names": ["a", "b", "base_rank"]}, "every bed adds"),
        (lambda log: {"features": log["predicted"], "feature_names": ["a", "b", "\x1b[2J"]}, "printable"),
        (lambda log: {"success": np.full((400, 6), -1)}, r"`success` holds -1 at \[0, 0\]"),
        (lambda log: {"success": np.ones((400, 6)), "cost": np.ones((400, 6))}, "both `cost` and `success`"),
    ],
)
def test_a_wrong_array_is_named_with_its_cause(change, says, endpoints, tmp_path):
    arrays = endpoints() | change(endpoints())
    np.savez(tmp_path / "log.npz", **{name: each for name, each in arrays.items() if each is not None})
    with pytest.raises(BadLog, match=says):
        read_padded(tmp_path / "log.npz", 50)


def test_what_padding_holds_does_not_matter(endpoints):
    arrays, mask = endpoints(), np.arange(6) < np.arange(400)[:, None] % 7
    spoilt = arrays | {"realised": np.where(mask[..., None], arrays["realised"], np.nan)}
    one, other = (read_padded(each | {"mask": mask}, 50) for each in (arrays, spoilt))
    np.testing.assert_array_equal(one.values, other.values)
    assert one.dropped == (mask.sum(1) < 2).sum()


def test_other_kinds_of_file_and_oversized_ones_are_refused(endpoints, tmp_path, monkeypatch):
    torch.save(endpoints(), tmp_path / "log.pt")
    np.save(tmp_path / "log.npy", np.ones(3))
    np.savez_compressed(tmp_path / "large.npz", features=np.zeros((1000, 10, 100)))
    monkeypatch.setattr(files, "MAX_BYTES", 1 << 20)
    for name, says in {
        "log.pt": "pickled objects",
        "log.npy": "not a whole npz",
        ".": "inputs.npz",
        "large.npz": "limit",
    }.items():
        with pytest.raises(BadLog, match=says):
            read_padded(tmp_path / name, 50)


@pytest.mark.parametrize("shape", [(10**30, 4, 2), (2**40, 2**40, 2), (10**9, 60, 2), (-1, 4, 2), (True, 4, 2)])
@pytest.mark.parametrize("kind", ["<f8", "<U0", "|V8", "<M8[s]"])
def test_an_npz_with_an_impossible_header_is_refused(shape, kind, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": kind, "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "log.npz", "w") as archive:
        archive.writestr("features.npy", header.getvalue())
        archive.writestr("cost.npy", header.getvalue())
    with pytest.raises(BadLog, match="`features`"):
        read_padded(tmp_path / "log.npz", 50)


@pytest.mark.parametrize(("kind", "shape"), [("F32", [0, 2**63, 2]), ("F32", [0] * 100), ("F4", [0]), ("F6_E2M3", [0])])
def test_a_safetensors_file_with_an_impossible_header_is_refused(kind, shape, tmp_path):
    header = json.dumps({"features": {"dtype": kind, "shape": shape, "data_offsets": [0, 0]}}).encode()
    (tmp_path / "log").write_bytes(len(header).to_bytes(8, "little") + header)
    with pytest.raises(BadLog, match="not a whole npz or safetensors"):
        read_padded(tmp_path / "log", 50)


def test_a_release_folder_is_grouped_by_its_base_ids_where_it_has_them(tmp_path):
    starts = np.arange(140)
    np.savez(tmp_path / "inputs.npz", features=np.ones((140, 3, 2)), start_ids=starts)
    np.savez(tmp_path / "labels.npz", success=np.ones((140, 3)), start_ids=starts, base_ids=starts // 7)
    np.testing.assert_array_equal(read_padded(tmp_path, 50).group, starts // 7)


@pytest.mark.parametrize(
    ("words", "held_out"),
    [
        (["train", "Test ", "val"], [False, True, False]),
        ([b"training", b"validation", b"training"], [False, True, False]),
        ([0.0, 1.0, 1.0], [False, True, True]),
        ([True, False, False], [True, False, False]),
    ],
)
def test_a_split_may_be_words_or_flags(words, held_out, endpoints):
    assert read_padded(endpoints(60) | {"split": words * 20}, 50).is_test.tolist() == held_out * 20


@settings(max_examples=200)
@given(st.sampled_from(["compressed", "float16", "safetensors"]), st.floats(0, 1), st.binary(max_size=4), st.booleans())
def test_a_damaged_file_is_read_or_refused_and_nothing_else(tmp_path_factory, form, where, junk, cut_short):
    file = tmp_path_factory.getbasetemp() / "damaged.npz"
    SAVERS[form](file, {"features": np.ones((2, 2, 1)), "cost": np.ones((2, 2))})
    content = file.read_bytes()
    at = int(where * len(content))
    file.write_bytes(content[:at] + junk + (b"" if cut_short else content[at + len(junk) :]))
    with pytest.raises(BadLog):  # if nothing else is wrong, there are too few episodes
        read_padded(file, 50)
