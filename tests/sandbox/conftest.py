from textwrap import dedent

import pytest
from msgspec.structs import replace

from sandbox.box import Sandbox
from sandbox.messages import Seal, Sealed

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
