"""What every backend's parent of open sandboxes promises, beyond the conformance suite."""

import os
import pickle
import socket
import threading
from contextlib import suppress
from textwrap import dedent, indent

import numpy as np
import psutil
import pytest

from resolvent.errors import Cancelled, SandboxError
from sandbox.box import Sandbox
from sandbox.local import LocalParent
from sandbox.messages import Array, Inputs, Refused, frame
from sandbox.open_messages import Fit, Pickled
from sandbox.open_parent import ParentOptions
from sandbox.pool import BACKENDS

ONES = np.ones((1, 2, 1), np.float32)


@pytest.fixture(scope="module", params=BACKENDS)
def parent(request, open_sandbox):
    """It goes without Landlock where it can, so that only the container keeps its sandboxes apart."""
    options = ParentOptions(with_torch=False, packages=("attrs",) * (request.param == "local"))
    if request.param == "docker":
        options = ParentOptions(with_torch=False, hide_files=False)
    opened = open_sandbox(request.param).open_parent(options)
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


def test_a_request_that_one_sandbox_left_unread_does_not_reach_the_next(parent):
    files = submission("return spec")
    link = parent.start(files)
    link.send(memoryview(b"\xff\xff\xff\x00" + b"left over" * 1000), 5)
    Sandbox(link).close()
    assert fitted(parent, files, own=1) == {"own": 1}


def test_a_sandbox_cannot_read_one_that_works_beside_it_or_any_other_process(parent):
    files = submission("""
        found = []
        for pid in set(spec["pids"] or range(1, os.getpid() + 50)) - {os.getpid()}:
            for part in ("mem", "environ", "fd/0"):
                try:
                    open(f"/proc/{pid}/{part}", "rb")
                    found.append((pid, part))
                except OSError:
                    pass
        return found, os.uname().nodename
    """)
    with Sandbox(parent.start(files)) as beside:
        beside.wait_until_ready()
        is_local = isinstance(parent, LocalParent)
        pids = [each.pid for each in psutil.Process().children(recursive=True)] if is_local else None
        found, machine = fitted(parent, files, pids=pids)
        assert found == []
        assert is_local or pickle.loads(beside.ask(request(pids=[1]), Pickled, 60).model)[1] != machine


def test_a_sandbox_that_never_reads_can_be_killed_and_the_parent_goes_on(parent):
    files = submission("while spec['hang']: pass")
    with Sandbox(link := parent.start(files)) as box:
        box.wait_until_ready()
        threading.Timer(0.3, box.interrupt).start()
        with pytest.raises(Cancelled):
            box.ask(request(hang=True), Pickled, 60)
        link.hang_up()
    assert fitted(parent, files, hang=False) is None


def processes_of(parent, link):
    """The parent's first process, and all below it."""
    if isinstance(parent, LocalParent):
        first = psutil.Process(parent._zygote._process.pid)
    else:
        raw = link._container._link
        first = psutil.Process(raw._api.inspect_container(raw._container)["State"]["Pid"])
    return [first, *first.children(recursive=True)]


def test_a_parent_that_is_killed_from_outside_is_our_fault_and_is_replaced(parent):
    files = submission("return 1")
    with Sandbox(link := parent.start(files)) as box:
        box.wait_until_ready()
        for process in (processes := processes_of(parent, link)):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, timeout=20)
        with pytest.raises(SandboxError, match="killed from outside"):
            box.ask(request(), Pickled, 60)
    assert fitted(parent, files) == 1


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


def test_nothing_is_left_when_the_worker_dies(parent):
    """All that a dead worker does is to drop its sockets. This test ends the parent, so it is the last to use it."""
    box = Sandbox(link := parent.start(submission("while True: pass")))
    box.wait_until_ready()
    link.send(memoryview(frame(request())), 5)
    processes, is_local = processes_of(parent, link), isinstance(parent, LocalParent)
    for stream in (link._channel, parent._zygote._control) if is_local else (link._container._link._socket,):
        stream.shutdown(socket.SHUT_RDWR)
    assert not psutil.wait_procs(processes, timeout=60)[1]
    assert not (is_local and parent._folder.root.exists())
    box.close()


def test_a_package_that_the_operator_names_but_has_not_installed_is_our_fault(open_sandbox):
    parent = open_sandbox("local").open_parent(ParentOptions(with_torch=False, packages=("daedalus",)))
    with pytest.raises(SandboxError, match="'daedalus', which is not installed"):
        fitted(parent, submission("pass"))
    parent.close()


def test_no_file_is_written_outside_the_folder_or_left_behind(open_sandbox, tmp_path):
    parent = open_sandbox("local").open_parent(ParentOptions(with_torch=False))
    with pytest.raises(SandboxError, match="leads outside"):
        parent.start({str(tmp_path / "canary"): b""})
    Sandbox(parent.start(submission("pass"))).close()
    parent.close()
    assert not os.listdir(tmp_path)
    assert not parent._folder.root.exists()
