PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
VIEW ?= build/view
# A file's tests share fixtures, so each file stays in one worker. JOBS=0 runs without workers.
JOBS ?= auto
WORKERS := -n $(JOBS) --maxprocesses=4 --dist=loadfile --no-loadscope-reorder
PYTEST := $(BIN)/pytest $(WORKERS)
LOWEST ?= build/lowest
TEST_TOOLS := hypothesis pytest pytest-timeout pytest-xdist

.PHONY: run demo docs test test-quick test-long test-lowest wheels lint types

run: $(VENV)/.run
	$(BIN)/fedftrl run $(ARGS)

demo: $(VENV)/.run
	$(BIN)/python examples/live/demo.py

docs: $(VENV)/.run
	$(BIN)/python docs/tables.py

test: $(VENV)/.test
	$(PYTEST) $(ARGS)

test-quick: $(VENV)/.test
	$(PYTEST) -m 'not ray and not slow' $(ARGS)

test-long: $(VENV)/.test
	$(PYTEST) --long --timeout=3600 $(ARGS)
	$(MAKE) --no-print-directory test-lowest

# The same tests on the oldest version that pyproject.toml allows of each library.
test-lowest: $(VENV)/.test
	$(INSTALL) uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct -e '.[serve]' 'pandas>=2.2.2'
	$(BIN)/uv pip install --quiet --python $(LOWEST) -c constraints.txt $(TEST_TOOLS)
	$(LOWEST)/bin/pytest $(WORKERS) $(ARGS)

# Asks the package index for wheels for every platform. Run it after changing a dependency.
wheels: $(VENV)/.run
	$(INSTALL) uv
	$(BIN)/python tests/wheels.py

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(MAKE) --no-print-directory types

# mypy and import-linter cannot follow setuptools' package-dir, so they read a copy laid out
# as the wheel is.
types:
	rm -rf $(VIEW) && mkdir -p $(VIEW)
	cp -Rp app $(VIEW)/fedftrl
	cp -Rp agents base coordinator environments simulation topology $(VIEW)/fedftrl
	MYPYPATH=$(VIEW) $(BIN)/mypy --cache-dir=$(VIEW)-cache -p fedftrl
	PYTHONPATH=$(VIEW) $(BIN)/lint-imports --no-cache

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fedftrl needs Python 3.11 or newer; try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV); the first time takes a minute or two."
	$(INSTALL) -e .
	touch $@

$(VENV)/.test: $(VENV)/.run
	$(INSTALL) -e '.[test]'
	touch $@

$(VENV)/.lint: $(VENV)/.run
	$(INSTALL) -e '.[lint]'
	touch $@
