"""`evaluate` and `fit`: score rankers on a log, and learn one from it, on this machine."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from resolvent.errors import UsageError
from service.cli.exits import CommandError, ExitStatus
from service.cli.log_options import ColumnOptions, LogFile, Objective, by_role, import_lightgbm_alone
from service.cli.options import AsJson, writable
from service.cli.tables import PlotFile, TableFormat, draw_report, show_report


def evaluate(
    file: LogFile,
    scores: Annotated[
        list[str] | None,
        Option(help="Columns or arrays of scores, higher being better, or saved rerankers. Separate them by commas."),
    ] = None,
    column: ColumnOptions = None,
    objective: Objective = None,
    on: Annotated[
        Literal["test", "train", "all"], Option(help="The episodes: a side of the log's split, or all of them.")
    ] = "test",
    top_k: Annotated[int | None, Option(help="How many candidates your planner keeps. Default: a tenth.")] = None,
    ndcg_at: Annotated[int, Option(help="How many candidates NDCG counts.")] = 10,
    table_format: TableFormat = "text",
    plot: PlotFile = None,
    as_json: AsJson = False,
) -> None:
    """Report what scores that you already have would gain over your planner's own pick, and over one another."""
    from beds.logs.planner_log import read_log
    from beds.scoring.evaluate import evaluate
    from service.cli.terminal import note

    columns = by_role(column)
    names = [name.strip() for each in scores or [] for name in each.split(",")]
    files = [name for name in names if Path(name).suffix and Path(name).is_file()]
    if named := [name for name in names if name not in files] + columns.pop("scores", []):
        columns["scores"] = named
    if not named and not files:
        raise CommandError(ExitStatus.WRONG_CALL, "Say what to evaluate, as in --scores A,B.")
    log = read_log(file, objective=objective, **columns)
    rankers: dict[str, object] = {name: name for name in log.score_names}
    if files:
        from resolvent.reranker import load

        rankers |= {name: load(name) for name in files}
    if on != "all" and isinstance(log.split, str):
        raise UsageError(f"{log.split} To evaluate all the episodes, pass --on all.")
    report = evaluate(log if on == "all" else getattr(log, on), rankers, top_k=top_k, ndcg_at=ndcg_at)
    for each in log.notes:
        note(each)
    if on != "all":
        note(f"This is the {on} side of the split. For all {len(log):,} episodes, pass --on all.")
    show_report(report, table_format, as_json)
    draw_report(report, plot)


def fit(
    file: LogFile,
    save: Annotated[
        Path | None, Option(dir_okay=False, callback=writable, help="Save the reranker here, as safetensors.")
    ] = None,
    column: ColumnOptions = None,
    objective: Objective = None,
    seed: Annotated[int, Option(help="Chooses the validation folds and the models' first weights.")] = 0,
    table_format: TableFormat = "text",
    plot: PlotFile = None,
    as_json: AsJson = False,
) -> None:
    """Learn a reranker from a log's training episodes, and test it on those that are held out."""
    from beds.learning.fit import fit
    from beds.logs.planner_log import read_log
    from beds.scoring.evaluate import evaluate
    from service.cli.terminal import note

    log = read_log(file, objective=objective, **by_role(column))
    for each in log.notes:
        note(each)
    import_lightgbm_alone()
    reranker = fit(log.train, seed=seed)
    if save:
        reranker.save(save)
    report = evaluate(log.test, {"fitted": reranker})
    show_report(report, table_format, as_json)
    note(f"The blend is {', '.join(f'{share:.0%} {name}' for name, share in reranker.shares.items())}.")
    if report.rankers["fitted"].gain.low <= 0:
        note("It is not surely better than the baseline.")
    note(f"The reranker is in {save}." if save else "The reranker was not saved. Pass --save FILE to keep it.")
    draw_report(report, plot)
