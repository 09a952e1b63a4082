"""Hide every file but Python's own and the libraries that a submission may import."""

import os
from pathlib import Path

import py_landlock
from py_landlock import AccessFs
from py_landlock.abi import get_supported_fs, get_supported_net, get_supported_scope
from py_landlock.prctl import set_no_new_privs

from sandbox.inside.process.libraries import Libraries

RULESET = 64  # the descriptor in which a parent keeps the rules for its sandboxes


def prepare_rules(libraries: Libraries, *folders: Path) -> None:
    """Make the rules for `restrict_files`, under which only `libraries` and `folders` can be read.

    A parent makes them once, since hundreds of rules take longer to add than a sandbox takes to fork.
    """
    # An older kernel lacks rules for truncation, sockets and signals. Seccomp closes those too.
    version, handled = py_landlock.get_abi_version(), py_landlock.RulesetAttr()
    handled.handled_access_fs, handled.handled_access_net = get_supported_fs(version), get_supported_net(version)
    handled.scoped = get_supported_scope(version)
    rules = [(Path(folder), AccessFs.READ_DIR) for folder in libraries.standard_folders]
    for path in filter(Path.exists, [*folders, *libraries.readable]):
        rules.append((path, AccessFs.READ_FILE | AccessFs.READ_DIR if path.is_dir() else AccessFs.READ_FILE))
    ruleset = py_landlock.create_ruleset(handled)
    for path, access in rules:
        rule = py_landlock.PathBeneathAttr(allowed_access=access, parent_fd=os.open(path, os.O_PATH))
        py_landlock.add_rule(ruleset, rule)
        os.close(rule.parent_fd)
    os.dup2(ruleset, RULESET)
    os.close(ruleset)


def restrict_files() -> None:
    """Put this process, for good, under the rules that its parent last prepared."""
    set_no_new_privs()
    py_landlock.restrict_self(py_landlock.RulesetFd(RULESET), None)
    os.close(RULESET)
