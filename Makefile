PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
TEST_TOOLS := hypothesis openpyxl playwright pytest pytest-asyncio pytest-xdist trustme
# Or each worker would compile the engine for itself.
COMPILE := -c "from monitor.engine.fleet import prepare; prepare()"

.PHONY: demo test lint bounds lowest

demo: .venv/installed
	$(BIN)/monitor demo

test: .venv/installed-dev
	$(BIN)/python $(COMPILE)
	$(BIN)/python -m compileall -q monitor tests/support  # for each process, even under PYTHONDONTWRITEBYTECODE
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 3  # idle BLAS threads spin in each process that a test starts

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Compiled code checks no bounds, except here. Numba's cache does not tell the two kinds of code apart.
bounds: export NUMBA_BOUNDSCHECK := 1
bounds: export NUMBA_CACHE_DIR := $(CURDIR)/.venv/bounds
bounds: .venv/installed-dev
	$(BIN)/pytest -q tests/model $(addprefix tests/engine/test_,$(addsuffix .py,edits fleet library snapshot time wide))

# Every command, and the readers, on the oldest version of each dependency that pyproject.toml allows.
lowest: .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --resolution lowest-direct --extra msk pyproject.toml -o .venv/lowest/pins.txt
	$(BIN)/uv pip install --quiet --python .venv/lowest --constraint .venv/lowest/pins.txt --editable '.[msk]' $(TEST_TOOLS)
	.venv/lowest/bin/pytest -q tests/cli tests/config tests/formats tests/service/web/test_server.py tests/service/routes/test_outbound.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv; this takes about half a minute."
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
