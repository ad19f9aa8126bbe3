# Each target does its own set-up, in .venv. It needs only Python 3.11 or later.
PYTHON ?= python3
export BASE ?= main
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable

.PHONY: demo test lint docs reference test-real gate bench bench-injection bench-rules mutants schemas constraints

demo: .venv/has-package
	$(BIN)/governed demo

test: lint docs
	$(BIN)/pytest -n 2

lint: .venv/has-dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site, in build/site. A broken link or anchor fails it.
PAGES := README.md CONTRIBUTING.md SECURITY.md THREAT_MODEL.md docs
LINKED := action.yml deploy examples policies schemas governed/audit/bundle/verify_ledger.py \
	governed/models/providers/traits.py
docs: .venv/has-dev
	rm -rf build/pages && mkdir -p build/pages
	tar -cf - --exclude __pycache__ --exclude notes --exclude customers --exclude generate.py $(PAGES) $(LINKED) | tar -xf - -C build/pages
	$(BIN)/zensical build --clean --strict

reference: schemas .venv/has-dev
	$(BIN)/python docs/reference/generate.py

# Installs and starts real servers; see CONTRIBUTING.md.
test-real: .venv/has-real
	$(BIN)/pytest -m real -n 2 --dist loadfile --timeout 1500

# Fails if a manifest is stale, an example may do more than at the git ref BASE, or a claim of trust.yaml isn't proven.
gate: .venv/has-solver
	$(BIN)/governed gate --base "$$BASE" --trust trust.yaml

# Measures us beside peers, which it installs apart from the project. It takes about a quarter of an hour.
bench: .venv/has-dev .venv/has-peers
	$(BIN)/python benchmarks/peers.py .venv/peers/bin/python $(OPTIONS)
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/gateway.py
	$(BIN)/python -m benchmarks.cluster

.venv/has-peers: benchmarks/peers.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/peers
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/peers/bin/python --requirement $<
	@touch $@

# Replays AgentDojo's attacks through the guard. AgentDojo gets an environment of its own.
bench-injection: .venv/has-agentdojo
	.venv/agentdojo/bin/python benchmarks/injection.py

.venv/has-agentdojo: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/agentdojo
	$(BIN)/uv pip install --quiet --python .venv/agentdojo/bin/python agentdojo==0.1.35 --editable .
	@touch $@

# Replays a shop's tasks, and breaches of its rules.
# TAU2_RETAIL is data/tau2/domains/retail of sierra-research/tau2-bench.
TAU2_RETAIL ?= ../shared/tau2-retail
bench-rules: .venv/has-dev
	$(BIN)/python benchmarks/shop_rules.py $(TAU2_RETAIL)

# Fails on a small change to SOURCES that TESTS don't notice, unless benchmarks/mutants_left.txt explains it.
SOURCES ?= governed/policy governed/guard governed/ledger
TESTS ?= tests
mutants: .venv/has-dev
	nice $(BIN)/python -m benchmarks.mutants $(SOURCES) --tests $(TESTS) $(OPTIONS)

schemas: .venv/has-package
	$(BIN)/python schemas/generate.py

constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/has-package: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) .
	@touch $@

.venv/has-solver: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[solver]'
	@touch $@

.venv/has-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[dev]'
	@touch $@

.venv/has-real: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[dev,real]'
	@touch $@
