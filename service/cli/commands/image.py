"""`build-image`: make the image that the docker sandbox runs."""

from typing import Annotated

from typer import Option

from service.cli.exits import ExitStatus, exiting
from service.cli.options import read_settings


def build_image(
    tag: Annotated[
        str | None, Option(help="The image's name. Default: DAEDALUS_SANDBOX_IMAGE, or else daedalus-sandbox.")
    ] = None,
    base: Annotated[
        str | None, Option(envvar="DAEDALUS_MICROMAMBA_IMAGE", help="Build on this image instead of micromamba's own.")
    ] = None,
) -> None:
    """Build the Docker sandbox's image, with any DAEDALUS_SANDBOX_PACKAGES. Run it again after each upgrade."""
    from graders.settings import GraderSettings
    from resolvent.errors import SandboxError, SetupError
    from sandbox import image
    from service.cli.terminal import line, show

    settings = read_settings(GraderSettings, sandbox_image=tag)
    with exiting(ExitStatus.ERROR, SandboxError, SetupError):
        image.build_image(settings.sandbox_image, base, settings.packages)
    show(line(f"Built {settings.sandbox_image}. Test it with `daedalus doctor --sandbox docker`."))
