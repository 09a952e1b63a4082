"""The `daedalus` command. Commands import what they need when they run, so that each starts quickly."""

import atexit
import gc
import sys
import traceback
from collections.abc import Callable
from typing import Annotated

import typer

from resolvent.errors import InternalError, UsageError
from service.cli.commands.added_beds import bed
from service.cli.commands.diagnosing import diagnose
from service.cli.commands.evaluating import evaluate, fit
from service.cli.commands.grading import check, compare, grade
from service.cli.commands.image import build_image
from service.cli.commands.inspecting import beds, doctor
from service.cli.commands.operating import prune, regrade, serve, token, worker
from service.cli.commands.recording import record
from service.cli.commands.replaying import replay
from service.cli.commands.starting import init
from service.cli.commands.submitting import submit
from service.cli.commands.trials import improve, trial
from service.cli.exits import CommandError, ExitStatus

app = typer.Typer(
    name="daedalus",
    help="Find out whether a ranker of a world-model planner's candidates is any good, and learn one for your planner.",
    epilog="Exit status: 0 success, 1 a rejected submission, 2 a wrong call, 3 a fault of ours or of the machine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "On this machine": (init, check, grade, compare, replay, beds, doctor, build_image),
    "With your planner": (trial, improve, record),
    "With your planner's logs": (diagnose, evaluate, fit),
    "With a server": (submit,),
    "Running a server": (serve, worker, regrade, prune),
}
for panel, commands in PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(bed, rich_help_panel="On this machine")
app.add_typer(token, rich_help_panel="Running a server")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"daedalus {version('daedalus')}")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Run the command. An error's exit status follows from whose fault it is, unless the command has chosen one."""
    atexit.register(gc.freeze)  # spares the last collection, of all that was imported
    try:
        app(prog_name="daedalus")
    except CommandError as failure:
        _stop(failure.status, str(failure))
    except UsageError as error:
        _stop(ExitStatus.WRONG_CALL, "\n".join([str(error), *getattr(error, "__notes__", [])]))
    except (InternalError, OSError) as error:
        _stop(ExitStatus.ERROR, str(error))
    except Exception:
        # Python's own status for a crash is 1, which here would say that the submission was rejected.
        _stop(ExitStatus.ERROR, f"This is a fault in daedalus.\n{traceback.format_exc().rstrip()}")


def _stop(status: ExitStatus, cause: str) -> None:
    from service.cli.terminal import note

    note(f"daedalus: {cause}", style="red")
    sys.exit(status)
