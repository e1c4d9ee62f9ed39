PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# Modules are compiled when first imported. Unless that is kept, every start takes twice as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test pytest lint

demo: .venv/demo.done
	$(BIN)/python main.py --config hparams.yaml

docs: .venv/docs.done
	nice $(BIN)/mkdocs build --strict

# The checks and the docs take the time that the tests leave free.
test: .venv/test.done
	$(MAKE) --jobs 3 pytest lint docs

pytest: .venv/test.done
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/test.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	nice $(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[demo,codecs]"
	touch $@

.venv/test.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev,align,codecs,docs,eval,notebooks,serve]"
	touch $@ .venv/docs.done

.venv/docs.done: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[docs]"
	touch $@
