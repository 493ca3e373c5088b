name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: python -m pip install --constraint constraints.txt --editable ".[test]"
      - run: python -m pytest -q -n auto --maxprocesses 4 --dist worksteal
        env:
          OMP_NUM_THREADS: "1"
          SIMPLEXTUNE_REQUIRE_BROWSER: ${{ runner.os == 'Linux' && '1' || '' }}
          PYTHONUTF8: "1" # for the files that the tests themselves read and write

  install:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: uv tool install --python 3.13 --torch-backend auto .
      - name: Run the README's first commands outside the clone, in the system's own encoding
        shell: bash
        working-directory: ${{ runner.temp }}
        run: |
          simplextune examples
          simplextune train examples/tickets.csv -o tickets
          simplextune predict tickets examples/new_tickets.csv -o labelled.xlsx
          simplextune predict tickets examples/tickets.csv -o again.xlsx

  checks:
    strategy:
      fail-fast: false
      matrix:
        targets: [lint docs, lowest]
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make ${{ matrix.targets }}
