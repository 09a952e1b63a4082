"""`init`: a candidate to start from."""

import json
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from service.cli.exits import CommandError, ExitStatus, exiting
from service.cli.options import DataFolder, read_settings


def init(
    folder: Annotated[Path, Argument(file_okay=False, help="Made if need be. No file is overwritten.")] = Path(
        "my-ranker"
    ),
    bed: Annotated[str | None, Option(help="The bed to name in its manifest. Default: shift.")] = None,
    data: DataFolder = None,
) -> None:
    """Write a small, working candidate to start from."""
    from graders.intake.manifest import Manifest
    from service.cli.terminal import lines, show

    name = folder.resolve().name.strip()[:100]
    manifest = Manifest(name=name if name and name.isprintable() else "my-ranker", claims=["permutation_equivariant"])
    fields = manifest.model_dump(include={"name", "bed", "claims", "description"})
    if bed is not None:
        from beds.registry import find_bed
        from graders.settings import GraderSettings
        from resolvent.errors import UnknownBed

        with exiting(ExitStatus.WRONG_CALL, UnknownBed):
            fields["bed"] = find_bed(bed, read_settings(GraderSettings, data=data).data).name
    contents = {
        folder / "manifest.json": (json.dumps(fields, indent=2, ensure_ascii=False) + "\n").encode(),
        folder / "candidate.py": (files("service.cli") / "template" / "candidate.py").read_bytes(),
    }
    with exiting(ExitStatus.WRONG_CALL, OSError):
        if taken := [path for path in contents if path.exists() or path.is_symlink()]:
            raise CommandError(ExitStatus.WRONG_CALL, f"{taken[0]} is there already. Name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in contents.items():
            path.write_bytes(content)
    where = shlex.quote(str(folder))
    next_steps = f"Edit candidate.py, then:\n  daedalus check {where}\n  daedalus grade {where}"
    show(lines(f"Wrote manifest.json and candidate.py in {where}. {next_steps}"))
