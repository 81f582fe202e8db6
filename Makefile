PYTHON ?= python3
VENV ?= .venv
ENGINE ?= pymc
BIN := $(VENV)/bin

.PHONY: gallery demo test lint stan

demo: $(VENV)/.installed $(if $(filter stan,$(ENGINE)),stan)
	$(BIN)/bnpzoo demo --engine $(ENGINE)

test: stan
	$(BIN)/pytest -n 2 --dist worksteal $(TESTS)

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

gallery: $(VENV)/.installed
	$(BIN)/python examples/gallery

stan: $(VENV)/.installed
	$(BIN)/bnpzoo install-stan

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[dev]"
	touch $@
