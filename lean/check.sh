#!/usr/bin/env bash
# Builds and audits the proofs, and checks that the values which the Python is tested against are current.
# Usage: lean/check.sh [--update]      --update rewrites those values.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

version=4.33
cache="${XDG_CACHE_HOME:-$HOME/.cache}/daedalus-lean-$version"
values=../tests/lean/values.json

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

has_lean() {
    [[ "$(lake --version 2>/dev/null)" == *"(Lean version $version."* ]]
}

install_lean() {
    command -v micromamba >/dev/null || fail \
        "The proofs need Lean $version, and neither its lake nor micromamba is on the PATH." \
        "Install micromamba, and this script will fetch Lean. Or install elan, or conda-forge's lean4=$version."
    echo "Installing Lean $version from conda-forge into $cache (about 4 GB, once)."
    rm -rf "$cache" # what an interrupted install left
    micromamba create --yes --quiet --prefix "$cache" --override-channels --channel conda-forge "lean4=$version"
    touch "$cache/installed"
}

find_lean() {
    has_lean && return
    [[ -f "$cache/installed" ]] || install_lean
    export PATH="$cache/bin:$PATH"
    has_lean || fail "The Lean in $cache does not run. Delete that folder and try again."
}

case "$*" in
    "") update=false ;;
    --update) update=true ;;
    *) echo "Usage: lean/check.sh [--update]" >&2 && exit 2 ;;
esac

find_lean
lake build
lake env lean --run Tools/Audit.lean
computed="$(lake env lean --run Tools/Values.lean)"
if $update; then
    printf '%s\n' "$computed" >"$values"
fi
diff -u "$values" - <<<"$computed" ||
    fail "tests/lean/values.json is not what Lean computes. Run lean/check.sh --update, then pytest tests/lean."
echo "tests/lean/values.json is what Lean computes."
