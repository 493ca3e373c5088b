PYTHON ?= python3
BIN := .venv/bin
# Compiling every dependency takes minutes, so Python compiles, and keeps, only what it imports.
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest

demo: .venv/installed
	$(BIN)/simplextune train examples/tickets.csv -o demo/tickets
	$(BIN)/simplextune predict demo/tickets examples/new_tickets.csv

test: .venv/installed-dev
	$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

pytest: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed
