"""What every backend gives an open submission: its own files, and its libraries."""

import os
import pickle
from textwrap import dedent, indent

import numpy as np
import pytest

from resolvent.errors import SandboxError
from sandbox.backends.local import LocalParent
from sandbox.box import Sandbox
from sandbox.messages import Array, Inputs, Refused
from sandbox.open_messages import Fit, Pickled
from sandbox.parent import ParentOptions
from sandbox.pool import BACKENDS

ONES = np.ones((1, 2, 1), np.float32)


@pytest.fixture(scope="module", params=BACKENDS)
def parent(request, open_sandbox):
    """It goes without Landlock where it can, so that a file that was left behind would show."""
    options = ParentOptions("open", with_torch=False, packages=("attrs",) * (request.param == "local"))
    if request.param == "docker":
        options = ParentOptions("open", with_torch=False, hide_files=False)
    opened = open_sandbox(request.param).new_parent(options)
    yield opened
    opened.close()


def submission(body, **others):
    return {
        "own.py": f"import os\ndef fit(train, spec):\n{indent(dedent(body), '    ')}\nscore = fit".encode(),
        **others,
    }


def request(**spec):
    return Fit("own.py", 0, spec, Inputs.of(ONES, None), Array.of(ONES[..., 0]))


def fitted(parent, files, **spec):
    with Sandbox(parent.start(files)) as box:
        reply = box.ask(request(**spec), Pickled, 60)
    return reply if isinstance(reply, Refused) else pickle.loads(reply.model)  # our own code made it


def test_its_files_can_be_read_by_path_and_the_last_submissions_are_gone(parent):
    secret = fitted(
        parent, submission("return os.path.abspath('a/b.bin'), open('a/b.bin').read()", **{"a/b.bin": b"x"})
    )
    assert secret[1] == "x"
    assert fitted(parent, submission("return os.path.exists(spec['path']), os.listdir()"), path=secret[0]) == (
        False,
        ["own.py"],
    )


def test_libraries_that_are_asked_for_many_jobs_run_them_in_turn(parent):
    files = submission("""
        import lightgbm, numpy, scipy.optimize, sklearn.ensemble, sklearn.svm, xgboost
        x = numpy.arange(80.0).reshape(40, 2)
        kinds = lightgbm.LGBMRegressor, xgboost.XGBRegressor, sklearn.ensemble.RandomForestRegressor
        return [len(kind(n_estimators=3, n_jobs=4).fit(x, x[:, 0]).predict(x)) for kind in kinds]
    """)
    assert fitted(parent, files) == [40, 40, 40]


def test_a_refused_import_says_how_to_carry_the_package(parent):
    refusal = fitted(parent, submission("import pydantic"))
    assert "own.py, line 3" in refusal.reason
    assert "can travel in the archive" in refusal.reason


def test_the_operators_package_can_be_imported_and_asked_for_its_version(parent):
    if not isinstance(parent, LocalParent):
        pytest.skip("The image is built without packages.")
    import attrs

    files = submission("import attrs, importlib.metadata as known\nreturn known.version('attrs'), attrs.has(int)")
    assert fitted(parent, files) == (attrs.__version__, False)


def test_a_package_that_the_operator_names_but_has_not_installed_is_our_fault(open_sandbox):
    parent = open_sandbox("local").new_parent(ParentOptions("open", with_torch=False, packages=("daedalus",)))
    with pytest.raises(SandboxError, match="'daedalus', which is not installed"):
        fitted(parent, submission("pass"))
    parent.close()


def test_shared_memory_that_a_package_maps_carries_nothing_to_the_next_sandbox(open_sandbox, tmp_path, monkeypatch):
    (tmp_path / "canary.py").write_text(
        "import mmap, os\n"
        "os.ftruncate(file := os.memfd_create('canary'), 5)\n"
        "written, read = mmap.mmap(file, 5), mmap.mmap(file, 5, prot=mmap.PROT_READ)\n"
        "written[:] = b'blank'"
    )
    (about := tmp_path / "canary-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: canary\nVersion: 1")
    (about / "RECORD").write_text("canary.py,,")
    monkeypatch.syspath_prepend(tmp_path)
    parent = open_sandbox("local").new_parent(ParentOptions("open", with_torch=False, packages=("canary",)))
    body = "import canary\nbefore, canary.written[:] = canary.read[:], b'a tip'\nreturn before, canary.read[:]"
    seen = [fitted(parent, submission(body)) for _ in range(2)]
    parent.close()
    assert seen == [(b"blank", b"a tip")] * 2


def test_no_file_is_written_outside_the_folder_or_left_behind(open_sandbox, tmp_path):
    parent = open_sandbox("local").new_parent(ParentOptions("open", with_torch=False))
    with pytest.raises(SandboxError, match="leads outside"):
        parent.start({str(tmp_path / "canary"): b""})
    Sandbox(parent.start(submission("pass"))).close()
    parent.close()
    assert not os.listdir(tmp_path)
    assert not parent._folder.root.exists()
