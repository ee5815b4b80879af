PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test quick lint docs lock clean

demo: .venv/installed
	$(BIN)/soilfuse demo $(ARGS)

# Four at once even on two cores, since many tests wait for an emulator or a browser.
test: .venv/dev-installed
	$(BIN)/pytest -n 4 --dist worksteal $(ARGS)

quick: .venv/dev-installed
	$(BIN)/pytest -n auto --maxprocesses 4 -m quick $(ARGS)

docs: .venv/dev-installed
	PYTHONPATH=tests $(BIN)/python -m support.api_reference
	$(BIN)/soilfuse schemas --out docs/schemas

lock: .venv/dev-installed
	$(BIN)/uv pip compile --quiet --universal --extra dev --no-header --no-annotate \
		pyproject.toml -o requirements.lock $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

clean:
	rm -rf .venv

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -c requirements.lock -e .
	touch $@

.venv/dev-installed: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -c requirements.lock -e ".[dev]"
	touch $@ .venv/installed
