PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= .venv-lowest
PYTEST := -m pytest -q -n auto --maxprocesses 4 --dist worksteal
# Compiling every dependency takes minutes, so Python compiles, and keeps, only what it imports.
PIP := $(BIN)/pip --quiet --disable-pip-version-check
UV := $(BIN)/uv pip install --quiet
CATEGORIES := --classes examples/code_book.json --other "none of these"
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo label test lint format pytest quick lowest docs

demo: .venv/installed
	$(BIN)/simplextune train examples/tickets.csv -o demo/tickets
	$(BIN)/simplextune predict demo/tickets examples/new_tickets.csv
	@echo "Now with no labels at all, from a code book:"
	$(BIN)/simplextune train examples/inbox.csv $(CATEGORIES) -o demo/from-names
	$(BIN)/simplextune predict demo/from-names examples/new_tickets.csv

label: .venv/installed
	$(BIN)/simplextune label examples/inbox.csv $(CATEGORIES) --project demo/inbox

test: .venv/installed-dev
	$(MAKE) --no-print-directory --jobs 2 pytest lint docs

lint: .venv/installed-dev node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	npm run --silent lint

format: .venv/installed-dev node_modules/installed
	$(BIN)/ruff format .
	npm run --silent format

pytest: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST)

quick: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST) --quick

# The tests, with each dependency at the lowest version that pyproject.toml allows.
lowest: $(LOWEST)/installed
	OMP_NUM_THREADS=1 $(LOWEST)/bin/python $(PYTEST)

# The site, in site/. A broken link or anchor, or a page left out of mkdocs.yml, fails the build.
docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

# Prettier and TypeScript, which only check the page's code.
node_modules/installed: package.json package-lock.json
	npm ci --silent --ignore-scripts --no-audit --no-fund
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/pip
	$(PIP) install --constraint constraints.txt uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) install --no-compile --constraint constraints.txt --editable .
	touch $@

# uv installs much faster than pip, but does not read pip's settings. So pip chooses the build of
# torch, and does the whole job where uv cannot reach an index.
.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	rm -rf .venv/wheels
	$(PIP) download --no-deps --constraint constraints.txt --dest .venv/wheels torch
	$(UV) --python $(BIN)/python -c constraints.txt .venv/wheels/torch-*.whl -e '.[dev]' || \
		$(PIP) install --no-compile --constraint constraints.txt --editable '.[dev]'
	rm -r .venv/wheels
	touch $@ .venv/installed

$(LOWEST)/installed: pyproject.toml | $(BIN)/uv
	$(PYTHON) -m venv --without-pip $(LOWEST)
	grep -Eo '"[^" ]+>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' > $(LOWEST)/floors.txt
	$(UV) --python $(LOWEST)/bin/python -c $(LOWEST)/floors.txt -e '.[test]'
	touch $@
