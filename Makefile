PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
TOPICS ?= training convergence attribution constraints features loading preparation readers \
	metrics inference commands

.PHONY: install demo test lint bench

install: .venv/.with-extras

demo: .venv/.core
	$(BIN)/eksr train +experiment=demo

test: .venv/.with-extras
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2

lint: .venv/.with-extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.with-extras
	for topic in $(TOPICS); do \
		$(BIN)/python experiments/benchmarks/$$topic.py || exit; \
	done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/.with-extras: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@ .venv/.core
