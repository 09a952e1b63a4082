import json
from functools import partial
from textwrap import dedent

import pytest
from msgspec.structs import replace

from sandbox.box import Sandbox
from sandbox.messages import Seal, Sealed
from sandbox.pool import BACKENDS
from tests.sandbox.rigs import ATTEMPTS, SUPPLIES, Supply

PREAMBLE = "import torch; from torch import nn; import torch.nn.functional as F"


@pytest.fixture(scope="session")
def seal_request():
    """The source's first line is line 2 of candidate.py."""

    def request(source, files=(), spec=(), **changes):
        sources = {"candidate.py": PREAMBLE + dedent(source), **dict(files)}
        encoded = {name: dedent(text).encode() for name, text in sources.items()}
        return replace(Seal(encoded, "candidate.py", {"K": 5, "F": 3, **dict(spec)}, [1, 2], 16, 400), **changes)

    return request


@pytest.fixture(scope="session")
def any_backend(open_sandbox, settings):
    return open_sandbox(settings.sandbox)


@pytest.fixture
def seal(any_backend, seal_request):
    def sealed(source, **changes):
        with Sandbox(any_backend.start()) as box:
            return box.ask(seal_request(source, **changes), Sealed, 60)

    return sealed


@pytest.fixture(scope="module", params=BACKENDS)
def backend(request, open_sandbox):
    return open_sandbox(request.param)


@pytest.fixture(scope="module", params=SUPPLIES, ids="-".join)
def supply(request, open_sandbox):
    name, kind, landlock = request.param
    supply = Supply(open_sandbox(name), kind, hide_files=landlock == "landlock")
    yield supply
    supply.parent.close()


@pytest.fixture
def box(supply):
    with supply.take() as taken:
        yield taken


@pytest.fixture
def succeeding(box, succeeding_in):
    return partial(succeeding_in, box)


@pytest.fixture
def succeeding_in(seal_request):
    """The names of the attempts that a sandbox let through."""

    def attempt(box, attempts, **facts):
        spec = {"attempts": {**attempts, "control": "open(os.__file__).read()"}, **facts}
        reply = box.ask(seal_request(ATTEMPTS, spec=spec, seeds=[0], tripwire=False), Sealed, 60)
        assert isinstance(reply, Sealed), reply
        outcomes = json.loads(box.finish())
        assert outcomes.pop("control") == "done"
        assert outcomes.keys() == attempts.keys()
        return {name for name, outcome in outcomes.items() if outcome == "done"}

    return attempt
