"""Arguments and options that several commands take."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from typer import Argument, BadParameter, Option

from service.cli.exits import CommandError, ExitStatus, exiting

if TYPE_CHECKING:
    from graders.intake.source import RankerSource
    from graders.settings import GraderSettings

DEFAULT_URL = "http://localhost:8000"
PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}  # as text, "False" would count as true


def writable(file: Path | None) -> Path | None:
    """Refuse a file that cannot be written now, rather than after the work is done."""
    if file and not os.access(file if file.exists() else f"{file.parent}/.", os.W_OK):
        raise BadParameter(f"{str(file)!r} cannot be written. Name a file in a folder that exists and is yours.")
    return file


SubmissionPath = Annotated[
    Path, Argument(exists=True, help="The submission: a folder, or a tar, tar.gz or zip archive of one.")
]
BedName = Annotated[str | None, Option("--bed", help="The bed, such as shift:sigma=3. Default: the manifest's.")]
SandboxKind = Annotated[
    Literal["local", "docker"] | None,
    Option("--sandbox", help="The kind of sandbox: local or docker. Default: local where it works."),
]
DataFolder = Annotated[
    Path | None,
    Option("--data", file_okay=False, help="The folder of caches, beds and the database. Default: DAEDALUS_DATA."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for programs.")]
WeightsFile = Annotated[
    Path | None,
    Option(
        "--save",
        dir_okay=False,
        callback=writable,
        help="Save the trained weights in this file: safetensors, or an open model's pickle.",
    ),
]
Params = Annotated[
    list[str] | None,
    Option(
        "--param", metavar="NAME=VALUE", help='A value for `spec["params"]`, read as JSON or else as text. Repeatable.'
    ),
]
Seed = Annotated[
    str | None, Option(help="Any text, which fixes the test episodes and the training seeds. Default: fresh.")
]
ServerUrl = Annotated[str, Option("--url", envvar="DAEDALUS_URL", help="The server's address.")]
ServerToken = Annotated[
    str | None, Option("--token", envvar="DAEDALUS_TOKEN", help="Your token for the server, if it needs one.")
]

AnySettings = TypeVar("AnySettings", bound="GraderSettings")


def read_settings(kind: type[AnySettings], **options: Any) -> AnySettings:
    """The settings in the environment, overridden by the options that were given."""
    from pydantic import ValidationError

    given = {name: value for name, value in options.items() if value is not None}
    try:
        return kind(**given)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            name = str(problem["loc"][0])
            source = f"--{name}" if name in given else f"DAEDALUS_{name.upper()}"
            problems.append(f"{source} is {problem['input']!r:.60}. {problem['msg']}.")
        raise CommandError(ExitStatus.WRONG_CALL, " ".join(problems)) from None


def read_params(options: list[str] | None) -> dict[str, Any]:
    """Read the values of `--param`."""
    params = {}
    for option in options or ():
        name, equals, text = (part.strip() for part in option.partition("="))
        if not (name and equals) or name in params:
            cause = f"Cannot read --param {option!r:.60}. Give each name once, as in --param width=64."
            raise CommandError(ExitStatus.WRONG_CALL, cause)
        try:
            params[name] = json.loads(PYTHON_WORDS.get(text, text))
        except (ValueError, RecursionError):
            params[name] = text
    return params


def read_submission(path: Path, param: list[str] | None) -> "RankerSource":
    """Read a submission, with the values of `--param` added. Raises `Rejection`."""
    from graders.intake.source import read_source

    submission = read_source(read_archive(path))
    return submission.with_manifest(read_params(param))


def read_archive(path: Path) -> bytes:
    """Return a submission's archive, packing it if it is a folder. Raises `Rejection` if it is over the limits."""
    from graders.intake.archive import pack

    if path.is_file() and (path.suffix == ".py" or path.name == "manifest.json"):
        folder = str(path.parent)
        raise CommandError(
            ExitStatus.WRONG_CALL, f"A submission is a whole folder. Name {folder!r}, not one file in it."
        )
    with exiting(ExitStatus.WRONG_CALL, OSError):
        return pack(path)
