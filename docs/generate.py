"""Rewrite the manual's generated tables from the code. `make docs` runs this.

A page marks each such table with `<!-- generated: NAME -->`, where NAME is a key of `TABLES`.
"""

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

import daedalus
import resolvent
from beds.registry import BEDS
from resolvent import race, training
from service.cli import app
from service.settings import Settings
from service.web import api, metrics

MARKED_TABLE = re.compile(r"^<!-- generated: ([\w-]+) -->\n(?:\|.*\n)*", re.MULTILINE)

Rows = Iterator[list[str]]  # the headings come first


def regenerated(page: str) -> str:
    """Return a page's text with each marked table made afresh."""
    return MARKED_TABLE.sub(lambda found: f"<!-- generated: {found[1]} -->\n{_table(TABLES[found[1]]())}", page)


def commands() -> Rows:
    yield ["Command", "What it does", "Options"]
    for name, command in _commands():
        arguments = [_argument(each) for each in command.params if each.param_type_name == "argument"]
        options = " ".join(_option(each) for each in _options(command))
        yield [f"`{' '.join([name, *arguments])}`", " ".join(command.help.split()), f"`{options}`"]


def options() -> Rows:
    """Yield one row for each meaning of an option, and name the commands where it has several."""
    meanings: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, command in _commands():
        for option in _options(command):
            shows_default = option.default is not None and not option.is_flag
            default = f" Default: {option.default}." if shows_default else ""
            variable = f" `{option.envvar}` also sets it." if option.envvar else ""
            meanings[_option(option)][option.help + default + variable].append(name)
    yield ["Option", "Meaning"]
    for option, users in sorted(meanings.items()):
        for meaning, names in users.items():
            yield [f"`{option}`" + (f" ({', '.join(names)})" if len(users) > 1 else ""), meaning]


def settings() -> Rows:
    yield ["Variable", "Default", "Meaning"]
    for name, field in Settings.model_fields.items():
        is_unset = field.default_factory or field.default in (None, "", [])
        yield [f"`DAEDALUS_{name.upper()}`", "" if is_unset else f"`{field.default}`", field.description]


def routes() -> Rows:
    yield ["Route", "What it does"]
    for route in (*api.router.routes, *metrics.router.routes):
        query = "&".join(f"{each.alias}=" for each in route.dependant.query_params)
        address = f"{route.path}?{query}" if query else route.path
        yield [f"`{' '.join(sorted(route.methods))} {address}`", _first_paragraph(route.endpoint)]


def beds() -> Rows:
    yield ["Bed", "Objective", "K", "F", "Numbers", "FLOPs", "Steps", "Batch", "Rate", "Test episodes"]
    for name, kind in BEDS.items():
        bed, terms, recipe = kind(), kind.terms, kind.terms.recipe
        figures = (bed.candidates, len(bed.features), terms.numbers, terms.flops, recipe.steps, recipe.batch)
        figures += (recipe.learning_rate, terms.test_episodes)
        yield [f"`{name}`", bed.objective, *(f"{figure:,}" for figure in figures)]


def bed_settings() -> Rows:
    """Yield each bed's settings, but for those of a variant, which has its parent's."""
    yield ["Bed", "Setting", "Default", "Range", "Meaning"]
    for name, kind in BEDS.items():
        if kind.__base__ not in BEDS.values():
            for key, field in kind.model_json_schema()["properties"].items():
                span = f"{field['minimum']:,g} to {field['maximum']:,g}"
                yield [f"`{name}`", f"`{key}`", f"{field['default']:g}", span, field["description"]]


def client_methods() -> Rows:
    return _described({name: each for name, each in vars(daedalus.Client).items() if name[0] != "_" and each.__doc__})


def library() -> Rows:
    names = {name: getattr(resolvent, name) for name in resolvent.__all__ if name not in daedalus.__all__}
    names |= {f"race.{name}": getattr(race, name) for name in ("race", "bernstein_race", "budget_race")}
    names |= {f"training.{name}": getattr(training, name) for name in ("train", "train_seeds")}
    return _described(dict(sorted(names.items(), key=lambda pair: pair[1].__module__)))


def api_names() -> Rows:
    names = {name: getattr(daedalus, name) for name in daedalus.__all__}
    return _described({name: each for name, each in names.items() if not _is_error(each)})


TABLES: dict[str, Callable[[], Rows]] = {
    "commands": commands,
    "options": options,
    "settings": settings,
    "routes": routes,
    "beds": beds,
    "bed-settings": bed_settings,
    "daedalus": api_names,
    "client": client_methods,
    "resolvent": library,
}


def _table(rows: Iterable[list[str]]) -> str:
    headings, *body = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in rows)
    return "".join([headings, "|---" * (headings.count("|") - 1) + "|\n", *body])


def _commands(group: Any = None, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in (group or get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def _options(command: Any) -> list[Any]:
    return [each for each in command.params if each.param_type_name == "option" and not each.hidden]


def _option(option: Any) -> str:
    return "/".join([*option.opts, *option.secondary_opts])


def _argument(argument: Any) -> str:
    name = argument.name.upper() + ("..." if argument.nargs < 0 else "")
    return name if argument.required else f"[{name}]"


def _described(names: dict[str, Any]) -> Rows:
    yield ["Call", "What it does"]
    for name, each in names.items():
        signature = inspect.signature(each)
        bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
        text = re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(bare)))  # a function as a default
        yield [f"`{name}{text}`", _first_paragraph(each)]


def _first_paragraph(documented: Any) -> str:
    return " ".join(inspect.getdoc(documented).partition("\n\n")[0].split())


def _is_error(each: Any) -> bool:
    return isinstance(each, type) and issubclass(each, Exception)


if __name__ == "__main__":
    for path in Path(__file__).parent.glob("*.md"):
        path.write_text(regenerated(path.read_text("utf-8")), "utf-8")
