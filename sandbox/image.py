"""Build the docker sandbox's image from the installed package, with no need for a checkout."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path

from resolvent.errors import SandboxError, SetupError

# The wheel carries these two files of the checkout among its metadata. See pyproject.toml.
RECIPE = ("Dockerfile", "constraints.txt")
PACKAGES = ("resolvent", "sandbox")


def build_image(tag: str, base_image: str | None = None, packages: Sequence[str] = ()) -> None:
    """Build the image with the `docker` command, whose progress goes to standard error.

    `base_image` replaces the Dockerfile's micromamba image, and `packages` are installed for open submissions.
    Raises `SetupError` if the command is missing or daedalus is not fully installed, and `SandboxError` if the build
    fails.
    """
    if shutil.which("docker") is None:
        raise SetupError("Building the sandbox image needs the `docker` command, which is not on the PATH.")
    base = ["--build-arg", f"MICROMAMBA_IMAGE={base_image}"] if base_image else []
    extra = ["--build-arg", f"PACKAGES={','.join(packages)}"]
    with tempfile.TemporaryDirectory(prefix="daedalus-image-") as folder:
        write_context(Path(folder))
        command = ["docker", "build", "--target", "sandbox", "--tag", tag, *base, *extra, folder]
        if status := subprocess.run(command, stdout=sys.__stderr__).returncode:
            raise SandboxError(f"`docker build` failed with exit status {status}. Its output, above, has the cause.")


def write_context(folder: Path) -> None:
    """Fill `folder` with the files that the Dockerfile's `sandbox` target reads."""
    for name in RECIPE:
        text = distribution("daedalus").read_text(f"extra_metadata/{name}")
        if text is None:
            raise SetupError(f"This installation of daedalus lacks its {name}. Install daedalus again.")
        (folder / name).write_bytes(text.encode())
    for package in PACKAGES:
        source = Path(__file__).parent.parent / package
        shutil.copytree(source, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
