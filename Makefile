PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-slow test-newest test-lowest grade-newest lint install-test bench stack-test drill proofs docs pins

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt Dockerfile
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "daedalus needs Python 3.11 or later; set PYTHON.")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/daedalus grade examples/deepsets --bed chain

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: install
	$(BIN)/pytest -m slow --numprocesses 2 --dist loadfile

test-newest: install
	.ci/versions newest pytest

test-lowest: install
	.ci/versions lowest pytest

grade-newest: install
	.ci/versions newest daedalus grade examples/deepsets --data build/versions/newest/data

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install-test: install
	$(BIN)/pytest -m 'install and not slow'

bench: install
	$(BIN)/python -m benchmarks

stack-test: install
	.ci/stack-test

drill: install
	.ci/drill

proofs:
	lean/check.sh

docs: install
	$(BIN)/python -m docs.generate

pins: install
	(head -n 1 constraints.txt; $(BIN)/uv pip freeze --quiet --exclude-editable | grep -v '^pip==') > constraints.new
	mv constraints.new constraints.txt
