"""`init`: writes a submission or a task to start from."""

import json
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from service.cli.exits import CommandError, ExitStatus, exiting
from service.cli.options import DataFolder, read_settings


def init(
    folder: Annotated[
        Path | None,
        Argument(
            help="The folder, which is made if need be. Default: my-ranker. For a task, a .py file or task.py's folder."
        ),
    ] = None,
    task: Annotated[bool, Option("--task", help="Write a task, for trial and improve, and no submission.")] = False,
    is_open: Annotated[
        bool, Option("--open", help="Write an open submission, which fits boosted trees with its own code.")
    ] = False,
    bed: Annotated[str | None, Option(help="The bed to name in the submission's manifest. Default: shift.")] = None,
    data: DataFolder = None,
) -> None:
    """Write a small, working submission or task to start from. No file is overwritten."""
    from service.cli.terminal import lines, show

    if task and (bed is not None or is_open):
        raise CommandError(ExitStatus.WRONG_CALL, "--bed and --open are for a submission. Leave them out, or --task.")
    if task:
        show(lines(_write_task(folder or Path())))
    else:
        show(lines(_write_submission(folder or Path("my-ranker"), bed, data, is_open)))


def _write_task(path: Path) -> str:
    file = path if path.suffix == ".py" else path / "task.py"
    _write_new({file: _template("task.py")})
    where = shlex.quote(str(file))
    return (
        f"Wrote {where}. Try it as it is, and then put your own planner in it:\n"
        f"  daedalus improve {where} --save reranker.safetensors\n  daedalus trial {where} reranker.safetensors"
    )


def _write_submission(folder: Path, bed: str | None, data: Path | None, is_open: bool) -> str:
    from graders.intake.manifest import Manifest

    name = folder.resolve().name.strip()[:100]
    manifest = Manifest(name=name if name and name.isprintable() else "my-ranker", claims=["permutation_equivariant"])
    fields = manifest.model_dump(include={"name", "bed", "claims", "description"})
    if is_open:
        del fields["claims"]
        fields["kind"] = "open"
    if bed is not None:
        from beds.registry import find_bed
        from graders.settings import GraderSettings

        fields["bed"] = find_bed(bed, read_settings(GraderSettings, data=data).data).name
    text = json.dumps(fields, indent=2, ensure_ascii=False) + "\n"
    source = _template("open_candidate.py" if is_open else "candidate.py")
    _write_new({folder / "manifest.json": text.encode(), folder / "candidate.py": source})
    where = shlex.quote(str(folder))
    next_steps = f"Edit candidate.py, then:\n  daedalus check {where}\n  daedalus grade {where}"
    return f"Wrote manifest.json and candidate.py in {where}. {next_steps}"


def _template(name: str) -> bytes:
    return (files("service.cli") / "template" / name).read_bytes()


def _write_new(contents: dict[Path, bytes]) -> None:
    with exiting(ExitStatus.WRONG_CALL, OSError):
        if taken := [path for path in contents if path.exists() or path.is_symlink()]:
            raise CommandError(ExitStatus.WRONG_CALL, f"{taken[0]} is there already. Name another folder.")
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
