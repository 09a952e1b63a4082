"""What the commands that read a planner's log share."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from service.cli.exits import CommandError, ExitStatus

LogFile = Annotated[
    Path, Argument(exists=True, help="An npz, safetensors, torch, HDF5, Parquet, CSV or svmlight file of episodes.")
]
ColumnOptions = Annotated[
    list[str] | None,
    Option(
        metavar="ROLE=NAME",
        help="Say which column or array plays a role, as in cost=miss or 'features=speed,obs_*'. It can be repeated.",
    ),
]
Objective = Annotated[
    Literal["cost", "success"] | None,
    Option(help="The label to judge picks on, if the file has both `cost` and `success`."),
]


def by_role(options: list[str] | None) -> dict[str, list[str]]:
    """Return the names that `--column` gave for each role."""
    columns: dict[str, list[str]] = {}
    for role, _, names in (option.partition("=") for option in options or []):
        if not names or role in ("source", "objective"):
            raise CommandError(ExitStatus.WRONG_CALL, f"--column takes ROLE=NAME, such as cost=miss, not {role!r:.60}.")
        columns.setdefault(role.strip(), []).extend(name.strip() for name in names.split(","))
    return columns


def import_lightgbm_alone() -> None:
    """Import LightGBM without scikit-learn and pandas, which it loads if it can, and which take over a second.

    Its classes for them then do not work in this process, so only a command may do this, and not the library.
    """
    from beds.learning.boosting import import_lightgbm

    hidden = {} if "sklearn" in sys.modules else dict.fromkeys({"sklearn", "pandas"} - sys.modules.keys())
    sys.modules.update(hidden)  # type: ignore[arg-type]  # None makes an import fail
    try:
        import_lightgbm()
    finally:
        for name in hidden:
            del sys.modules[name]
