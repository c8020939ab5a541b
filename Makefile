# uv creates the environment on the Python that .python-version names. If uv is missing, it is installed in .tools/.
UV := $(or $(shell command -v uv),.tools/bin/uv)
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: install demo test lint lock completions peers

install: .venv/installed

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/python -m pip install --quiet uv

.venv/installed: .python-version requirements.lock pyproject.toml | $(UV)
	$(UV) venv --quiet --clear .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --requirement requirements.lock --editable .
	touch $@

demo: install
	samples/demo.sh demo

test: install
	.venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

lock: | $(UV)
	$(UV) pip compile --quiet --universal --upgrade --no-annotate --custom-compile-command "make lock" \
		--python-version $$(cat .python-version) --group dev --extra ray pyproject.toml --output-file requirements.lock

peers: | $(UV)
	$(UV) venv --quiet --clear .peers
	$(UV) pip install --quiet --python .peers --compile-bytecode --requirement benchmarks/peers/requirements.txt

completions: install
	.venv/bin/python -m inspectcli.cli.completions completions
