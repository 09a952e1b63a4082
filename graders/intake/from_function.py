"""Turn a `build` function from a notebook or a script into source files, so that it is graded as any submission is.

The entry file gets the function and all that it uses from its own module: imports, plain constants, and other
functions and classes. The user's other modules are taken whole. Nothing is pickled.
"""

import __future__

import ast
import builtins
import inspect
import linecache
import site
import symtable
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from graders.intake.manifest import Manifest
from graders.intake.source import RankerSource
from resolvent.errors import UsageError

ENTRY = "candidate.py"
Definition = ast.FunctionDef | ast.ClassDef | ast.Lambda


def source_of(build: Callable[..., Any]) -> RankerSource:
    """Return the submission whose `build` is this function or class. Raises `UsageError`."""
    if not isinstance(build, FunctionType | type):
        raise UsageError(
            f"A ranker is a path, or a function `build(spec)` that returns a new module, not a {type(build).__name__}. "
            "The grader trains it from scratch, so pass one such as `lambda spec: MyRanker(spec['F'])`."
        )
    writer = _Writer(build.__module__)
    if _scope(build).get("annotations") is __future__.annotations:  # they may then name what is not yet defined
        writer.statements.append("from __future__ import annotations")
    writer.bind("build", build)
    entry = ENTRY
    while entry in writer.modules:  # the user's own candidate.py is among the modules that it imports
        entry = f"_{entry}"
    manifest = Manifest(name=build.__name__.strip("<>")[:100], entry=entry)
    return RankerSource(manifest, writer.modules | {entry: "\n\n".join(writer.statements).encode() + b"\n"})


class _Writer:
    def __init__(self, home: str) -> None:
        self.statements: list[str] = []
        self.modules: dict[str, bytes] = {}
        self._home = home
        self._bound: dict[str, object] = {}

    def bind(self, name: str, value: Any) -> None:
        """Add the statements that give `name` this value in the entry file."""
        if name in self._bound:
            if self._bound[name] is not value:
                raise UsageError(f"The ranker's code uses the name `{name}` for two different things. Rename one.")
            return
        self._bound[name] = value
        if isinstance(value, ModuleType):
            self._take_whole(value)
            self.statements.append(f"import {value.__name__} as {name}")
        elif getattr(value, "__module__", None) == self._home and isinstance(value, FunctionType | type):
            self._define(name, value)
        elif place := _importable(value):
            self._take_whole(sys.modules[place[0]])
            self.statements.append(f"from {place[0]} import {place[1]} as {name}")
        else:
            self.statements.append(f"{name} = {_literal(name, value)}")

    def _define(self, name: str, value: FunctionType | type) -> None:
        node, scope = _definition(value), _scope(value)
        text, own_name = ast.unparse(node), getattr(node, "name", name)
        if isinstance(node, ast.Lambda):
            text = f"{name} = {text}"
        elif own_name != name:
            self.bind(own_name, value)
            self.statements.append(f"{name} = {own_name}")
            return
        names = dict(sorted(_global_names(symtable.symtable(text, ENTRY, "exec"), at_once=True)))
        used = [each for each in names if each != name and each in scope]
        for module in _submodules(node, {each: scope[each] for each in used}):
            self._take_whole(module)
            self.statements.append(f"__import__({module.__name__!r})")
        # Bases, decorators and defaults must come first. What only a function's body uses may come later, in a cycle.
        for each in used:
            if names[each]:
                self.bind(each, scope[each])
        self.statements.append(text)
        for each in used:
            self.bind(each, scope[each])

    def _take_whole(self, module: ModuleType) -> None:
        """Add the file of one of the user's own modules, and of those that it imports. Libraries are left out."""
        file = Path(getattr(module, "__file__", None) or "")
        path = module.__name__.replace(".", "/") + ("/__init__.py" if file.name == "__init__.py" else ".py")
        if file.suffix != ".py" or path in self.modules or module.__name__ == "__main__" or _is_library(module, file):
            return
        self.modules[path] = file.read_bytes()
        package = module.__package__ or ""
        wanted = {package, module.__name__.rpartition(".")[0]}
        for node in ast.walk(ast.parse(self.modules[path])):
            if isinstance(node, ast.Import):
                wanted |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                parent = package.rsplit(".", node.level - 1)[0] if node.level else ""
                base = ".".join(filter(None, (parent, node.module)))
                wanted |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
        for each in sorted(wanted & sys.modules.keys()):
            self._take_whole(sys.modules[each])


def _submodules(node: ast.AST, scope: dict[str, Any]) -> list[ModuleType]:
    """Return the modules that the code reaches through a package, as in `mine.heads.Head`. Each must be imported."""

    def module_at(expression: ast.AST) -> ModuleType | None:
        if isinstance(expression, ast.Attribute) and (package := module_at(expression.value)):
            return sys.modules.get(f"{package.__name__}.{expression.attr}")
        found = scope.get(expression.id) if isinstance(expression, ast.Name) else None
        return found if isinstance(found, ModuleType) else None

    reached = (module_at(each) for each in ast.walk(node) if isinstance(each, ast.Attribute))
    return list(dict.fromkeys(module for module in reached if module and module.__spec__))


def _is_library(module: ModuleType, file: Path) -> bool:
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    is_installed = any(file.resolve().is_relative_to(Path(folder).resolve()) for folder in folders)
    return is_installed or module.__name__.partition(".")[0] == "resolvent"


def _importable(value: object) -> tuple[str, str] | None:
    """Return a module and a name from which `value` can be imported."""
    names = (getattr(value, "__name__", ""), repr(value).removeprefix("torch."))  # a dtype has only its repr
    for module in (getattr(value, "__module__", None), type(value).__module__, "torch", "torch.nn.functional"):
        for name in names:
            found = vars(sys.modules[module]).get(name) if module in sys.modules and name.isidentifier() else None
            if found is value and value is not None and module not in ("__main__", "builtins"):
                return str(module), name
    return None


def _literal(name: str, value: object) -> str:
    if type(value) is float:
        return f"float({repr(value)!r})"  # infinity has no literal
    if getattr(builtins, getattr(value, "__name__", ""), None) is value is not None:
        return str(getattr(value, "__name__"))  # noqa: B009
    with suppress(ValueError, SyntaxError):
        if type(ast.literal_eval(repr(value))) is type(value):
            return repr(value)
    raise UsageError(
        f"The ranker's code uses `{name}`, a {type(value).__name__} that was made outside it. Only imports, functions, "
        "classes and plain constants go into the sandbox. Make it inside `build`, or pass it in `params` and read "
        '`spec["params"]`.'
    )


def _global_names(table: symtable.SymbolTable, at_once: bool) -> Iterator[tuple[str, bool]]:
    """Yield each global name that the code reads, and whether it is read when the definition itself runs."""
    yield from ((each.get_name(), at_once) for each in table.get_symbols() if each.is_global() and each.is_referenced())
    for child in table.get_children():
        yield from _global_names(child, at_once and not isinstance(child, symtable.Function))


def _functions(value: FunctionType | type) -> list[FunctionType]:
    members = vars(value).values() if isinstance(value, type) else [value]
    unwrapped = (inspect.unwrap(getattr(each, "fget", each)) for each in members)
    return [each for each in unwrapped if isinstance(each, FunctionType) and each.__module__ == value.__module__]


def _scope(value: FunctionType | type) -> dict[str, Any]:
    """Return the variables that a definition can see: its module's, and those of any function around it."""
    scope = dict(vars(sys.modules[value.__module__])) if value.__module__ in sys.modules else {}
    for function in _functions(value):
        scope |= function.__globals__
    for function in _functions(value):
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                scope[name] = cell.cell_contents
    local_bases = [base for base in getattr(value, "__bases__", ()) if "<locals>" in base.__qualname__]
    return scope | {base.__name__: base for base in local_bases}


def _definition(value: FunctionType | type) -> Definition:
    """Find a definition's syntax tree. `inspect.getsource` cannot do this for a class in a notebook, or a lambda."""
    places = [(each.__code__.co_filename, each.__code__) for each in _functions(value)]
    for file, code in places:
        starts = [(line, column) for line, _, column, end in code.co_positions() if line and end]
        found = [node for node in _named(file, value.__name__) if all(_holds(node, *start) for start in starts[-2:])]
        if found:
            return found[-1]  # the innermost
    # A class with no method of its own is looked for in its module's file, and then in the newest cell that has it.
    module_file = getattr(sys.modules.get(value.__module__), "__file__", None)
    for file in [module_file] if module_file else reversed(list(linecache.cache)):
        if isinstance(value, type) and (found := _named(file, value.__name__)):
            return found[-1]
    raise UsageError(f"The source of `{value.__name__}` cannot be found. Define it in a file or in a notebook's cell.")


def _named(file: str, name: str) -> list[Definition]:
    try:
        nodes = ast.walk(ast.parse("".join(linecache.getlines(file))))
    except SyntaxError:
        return []
    return [node for node in nodes if isinstance(node, Definition) and getattr(node, "name", "<lambda>") == name]


def _holds(node: Definition, line: int, column: int | None) -> bool:
    return (node.lineno, node.col_offset) <= (line, column or 0) <= (node.end_lineno or 0, node.end_col_offset or 0)
