PYTHON ?= python3
VENV ?= .venv
BENCH_VENV ?= .venv-bench
BIN := $(VENV)/bin

.PHONY: demo test test-heavy test-install lint bench fuzz

demo: $(VENV)/.base
	for backend in c python sidecar; do \
		$(BIN)/rewardhost score examples/capitals.jsonl --plugin builtin:exact_match --backend $$backend || exit; \
	done

test: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 4

# Real trainers, models and a Ray cluster.
test-heavy: $(VENV)/.heavy
	$(BIN)/pytest -m heavy

# A built wheel and a git URL, each in a new environment outside the checkout.
test-install: $(VENV)/.test
	$(BIN)/pytest -m install

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# On a plain install, as users have it: an editable one slows every Python start, which would flatter the ratios.
bench:
	$(MAKE) VENV=$(BENCH_VENV) $(BENCH_VENV)/.bench
	rm -rf build/lib && $(BENCH_VENV)/bin/pip install -q --no-deps .
	$(BENCH_VENV)/bin/python -m benchmarks $(ONLY)

fuzz: $(VENV)/.base
	$(BIN)/pip install -q --group fuzz
	PYTHON=$(BIN)/python tests/fuzz/run

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q 'pip>=25.1'
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.test: $(VENV)/.base
	$(BIN)/pip install -q -e '.[http,instructions,tables]' --group test --group lint
	touch $@

# verl, OpenRLHF, lm-eval, skyrl-gym and human-eval come without their many dependencies, some of which need GPUs;
# the parts used here do not.
$(VENV)/.heavy: $(VENV)/.test
	$(BIN)/pip install -q torch==2.13.0
	$(BIN)/pip install -q -e '.[ray]' --group heavy
	$(BIN)/pip install -q --no-deps verl openrlhf
	touch $@

$(VENV)/.bench: $(VENV)/.heavy
	$(BIN)/pip install -q --group bench
	$(BIN)/pip install -q --no-deps lm-eval skyrl-gym human-eval
	touch $@
