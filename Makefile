PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
INSTALL ?= $(BIN)/python -m pip install

.PHONY: lab test test-quick lint record race race-more-types race-experts race-integers race-program refresh check-program figures

# JupyterLab on copies of the notebooks, so that running them leaves the checkout clean.
lab: $(INSTALLED)
	$(BIN)/matmul-lab open --dir workspace $(ARGS)

# One more process than cores, since the tests in a browser do much waiting.
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses $$(($$(getconf _NPROCESSORS_ONLN) + 1)) --maxprocesses 4 --dist worksteal $(ARGS)

# Leaves out the browser, ggml, the installs, and the tests that build a pipeline for every type.
test-quick:
	$(MAKE) test ARGS='-m "not slow" $(ARGS)'

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

record: $(INSTALLED)
	$(BIN)/python -m benchmarks.record $(ARGS)

race: $(INSTALLED)
	$(BIN)/python -m benchmarks.race $(ARGS)

race-more-types: $(INSTALLED)
	$(BIN)/python -m benchmarks.race --only race-more-types $(ARGS)

race-experts: $(INSTALLED)
	$(BIN)/python -m benchmarks.experts $(ARGS)

race-integers: $(INSTALLED)
	$(BIN)/python -m benchmarks.integers $(ARGS)

race-program: $(INSTALLED)
	$(BIN)/python -m benchmarks.programs $(ARGS)

refresh: $(INSTALLED)
	$(BIN)/python -m benchmarks.refresh $(ARGS)

check-program: $(INSTALLED)
	$(BIN)/python -m benchmarks.program_checks $(ARGS)

figures: $(INSTALLED)
	$(BIN)/python -m benchmarks.tables
	$(BIN)/python -m benchmarks.picture

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) --quiet --editable '.[dev]'
	touch $@
