PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# Modules are compiled when first imported. Unless that is kept, every start takes twice as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test lint

demo: .venv/demo.done
	$(BIN)/python main.py --config hparams.yaml

docs: .venv/docs.done
	$(BIN)/mkdocs build --strict

test: lint docs
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: .venv/test.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[demo,codecs]"
	touch $@

.venv/test.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev,align,codecs,eval,notebooks,serve]"
	touch $@

.venv/docs.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[docs]"
	touch $@
