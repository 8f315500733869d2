PYTHON ?= python3
BIN := .venv/bin
SOURCES := actors audit domain journal language recovery

.PHONY: setup demo test lint bench

setup: .venv/.installed

.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/turnledger demo

# Many tests wait for a lease or a process, so three workers fit on two cores.
test: setup
	$(BIN)/python -m pytest -q --numprocesses 3 --dist loadfile

# make bench ARGS='--dsn URL --peers FOLDER --peers-python PYTHON' also runs the peers.
bench: setup
	$(BIN)/python -m benchmarks.suite $(ARGS)

# mypy and import-linter cannot follow the folder mapping, so they read a tree of links shaped like the wheel.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT && mkdir "$$tree/turnledger" && \
	ln -s "$(CURDIR)"/api/* $(foreach folder,$(SOURCES),"$(CURDIR)/$(folder)") "$$tree/turnledger" && \
	MYPYPATH="$$tree" $(BIN)/mypy -p turnledger -p examples -p benchmarks && \
	PYTHONPATH="$$tree" $(BIN)/lint-imports --no-cache
