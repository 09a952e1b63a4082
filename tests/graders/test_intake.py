import gzip
import io
import json
import shutil
import subprocess
import sys
import tarfile
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graders.intake.archive import MAX_MEMBERS, MAX_UNPACKED_BYTES
from graders.intake.manifest import read_manifest
from graders.intake.source import load_source, read_source
from resolvent.errors import Rejection

FILES = {"manifest.json": b'{"name": "x"}', "candidate.py": b"import parts.a", "parts/a.py": b"pass"}
LITTER = dict.fromkeys(
    [".DS_Store", "._candidate.py", "Thumbs.db", "candidate.py~", ".git/objects/ab", "__pycache__/a.pyc", "README.md"],
    b"\xff",
)


def as_tar(files, mode="w", form=tarfile.PAX_FORMAT, **header):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, format=form) as archive:
        for name, content in files.items() if isinstance(files, dict) else files:
            entry = tarfile.TarInfo(name)
            for field, value in {"size": len(content), **header}.items():
                setattr(entry, field, value)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def as_zip(files, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return buffer.getvalue()


def under(folder, files):
    return {folder + name: content for name, content in files.items()}


CLEAN = read_source(as_tar(FILES))


@pytest.mark.parametrize(
    "archive",
    [
        as_tar(FILES, "w:gz"),
        as_tar(under("./", FILES | LITTER), form=tarfile.GNU_FORMAT),
        as_tar(under("home/me/" + "long" * 40 + "/", FILES)),
        as_zip(under("my ranker/", FILES | LITTER) | {"my ranker/": b"", "__MACOSX/my ranker/._manifest.json": b"\0"}),
        as_zip({name.replace("/", "\\"): content for name, content in under("top/", FILES).items()}),
    ],
    ids=["gzip", "tar of a dot", "deep folder", "Finder", "PowerShell"],
)
def test_the_same_content_is_the_same_candidate_however_it_is_packed(archive):
    assert read_source(archive).digest == CLEAN.digest


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_folder_and_what_tar_and_git_make_of_it(tmp_path):
    folder = tmp_path / "ranker"
    for name, content in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    script = """git init -q && git add . && git -c user.name=test -c user.email=test@example.org commit -qm test
        git archive -o ../git.tar.gz HEAD && git archive --prefix=r/ -o ../git.zip HEAD
        tar -C .. -czf ../all.tgz ranker"""
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    assert [load_source(path).digest for path in tmp_path.iterdir()] == [CLEAN.digest] * 4


def negative_size():
    entry = tarfile.TarInfo("a")
    entry.size = -512
    return as_tar(FILES)[:1024] + entry.tobuf(tarfile.GNU_FORMAT) + bytes(1024)


REFUSED = {
    "not an archive": (lambda: b"import torch", "not a readable tar"),
    "empty": (lambda: b"", "not a readable tar"),
    "cut short": (lambda: as_tar(FILES, "w:gz")[:-30], "not a readable tar"),
    "cut inside a header": (lambda: as_tar(FILES)[:2100], "not a readable tar"),
    "a negative size": (negative_size, "impossible size"),
    "a link": (lambda: as_tar({"candidate.py": b""}, type=tarfile.SYMTYPE, linkname="x"), "is a link"),
    "a path upward": (lambda: as_tar(FILES | {"../x.py": b""}), "leads outside"),
    "a name twice": (lambda: as_tar([*FILES.items(), ("./candidate.py", b"")]), "twice"),
    "a gzip bomb": (lambda: gzip.compress(bytes(MAX_UNPACKED_BYTES + 1), 1), "unpacks to over"),
    "a zip bomb": (lambda: as_zip(FILES | {"big.py": bytes(5 << 20)}), "over the limit of 4 MiB"),
    "bzip2 in a zip": (lambda: as_zip(FILES, zipfile.ZIP_BZIP2), "unusually compressed"),
    "many members": (lambda: as_zip({f".git/{n}": b"" for n in range(MAX_MEMBERS + 1)}), "10,000 members"),
    "weights": (lambda: as_tar(FILES | {"model.pt": b"x"}), "'model.pt' is not Python source"),
    "data under a paper's name": (lambda: as_tar(FILES | {"readme.npy": b"x"}), "not Python source"),
    "no manifest": (lambda: as_tar({"Manifest.json": b"{}"}), "no manifest.json"),
    "two manifests": (lambda: as_tar(under("a/", FILES) | under("b/", FILES)), "one at a time"),
    "no entry": (lambda: as_tar({"manifest.json": FILES["manifest.json"], "model.py": b""}), "found: ['model.py']"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_archive_is_refused_with_its_cause(name):
    make, words = REFUSED[name]
    with pytest.raises(Rejection) as refusal:
        read_source(make())
    assert refusal.value.stage == "intake"
    assert words in refusal.value.reason


ARCHIVES = [as_tar(FILES)[:3584], as_tar(under("é" * 60 + "/", FILES))[:6656], as_zip(FILES), as_zip(FILES, 0)]


def with_checksums_mended(archive):
    """Otherwise almost every change to a tar header would stop at its checksum."""
    for at in range(0, len(archive) - 511, 512):
        if archive[at + 257 : at + 262] == b"ustar":
            archive[at + 148 : at + 156] = b"%06o\0 " % tarfile.calc_chksums(bytes(archive[at : at + 512]))[0]
    return bytes(archive)


@settings(max_examples=1500)
@given(
    st.sampled_from(ARCHIVES),
    st.lists(st.tuples(st.integers(0, 7000), st.binary(max_size=4)), max_size=6),
    st.booleans(),
)
def test_fuzzed_archives_are_read_or_refused(archive, changes, compress):
    changed = bytearray(archive)
    for at, content in changes:
        changed[at % len(archive) : at % len(archive) + len(content)] = content
    changed = with_checksums_mended(changed)
    try:
        assert read_source(gzip.compress(changed) if compress else changed).digest.startswith("sha256:")
    except Rejection as refusal:
        refusal.reason.encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_as_editors_save_it(encoding):
    text = '{\r\n\t"name": " café ",\r\n\t"claims": ["bounded"], "epsilon": 0, "kind": "ranker"\r\n}\r\n'
    assert read_manifest(text.encode(encoding)).name == "café"


def test_a_key_that_is_null_counts_as_left_out():
    assert read_manifest(b'{"name": "x", "description": null, "claims": null}') == CLEAN.manifest


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"name": "x",}', "line 1, column 1"),
        ('{"name": "é"}'.encode("cp1252"), "Save it as UTF-8"),
        (b'{"name": "x", "name": "y"}', "'name' twice"),
        (b'{"name": "x", "lerning_rate": 1}', "did you mean 'learning_rate'"),
        (b'{"name": "x", "claims": ["causal"]}', "not one that is checked"),
        (b'{"name": "x", "claims": ["bounded"]}', '"epsilon"'),
        (b'{"name": "x", "learned": "false"}', "valid boolean"),
        (b'{"name": "x", "reported": {"hit": 38}}', "fraction from 0 to 1"),
        (b'{"name": "x", "learning_rate": NaN}', "finite"),
        (b'{"name": "\\ud800"}', "'name'"),
        (b"{}", "'name' is required"),
        (b"[" * 50_000, "nested too deeply" if sys.version_info < (3, 14) else "not valid JSON"),
    ],
    ids=range(12),
)
def test_a_bad_manifest_is_refused_with_its_cause(content, words):
    with pytest.raises(Rejection) as refusal:
        read_manifest(content)
    assert words in refusal.value.reason


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(codec=None), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["hit", "x"]), inner),
)


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from([*type(CLEAN.manifest).model_fields, "\ud800"]), VALUES, max_size=2))
def test_fuzzed_manifests_are_read_or_refused(fields):
    with suppress(Rejection):
        manifest = read_manifest(json.dumps({"name": "x"} | fields).encode())
        assert read_manifest(manifest.model_dump_json().encode()) == manifest
