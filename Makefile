PYTHON ?= python3.11
BIN := .venv/bin
# Without bytecode, each of the tests' processes takes seconds longer to import TensorFlow.
unexport PYTHONDONTWRITEBYTECODE
# TensorFlow builds and optimises graphs faster with jemalloc, which is used if it is installed.
PYTEST := LD_PRELOAD=$(firstword $(wildcard /usr/lib/*/libjemalloc.so.2)) OPENBLAS_NUM_THREADS=1 \
	PYTHONPATH="$(CURDIR)/tests/startup" $(BIN)/pytest --numprocesses 2

.PHONY: demo test test-fast test-gpu lint wheel peers

demo: $(BIN)/elmo-tf
	@$(BIN)/elmo-tf embed examples/bank.txt build/bank.hdf5 --top
	@$(BIN)/python examples/senses.py build/bank.hdf5

test: .venv/dev-installed
	$(PYTEST) --dist worksteal

# Skips each test that builds a biLM, a graph or a process of its own. It leaves out the
# manual, the few marked as slow, and those that read data from outside the repository.
test-fast: .venv/dev-installed
	ELMO_TF_REFERENCE=/none/none $(PYTEST) --dist loadfile -rfE \
		--fast -m "not slow" --ignore tests/test_docs.py

test-gpu: .venv/dev-installed
	@$(BIN)/python -m tests.gpu

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

wheel: $(BIN)/elmo-tf
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .

# The tools that the benchmarks compare with. bilm-tf needs Python 3.7, which micromamba fetches.
peers:
	$(PYTHON) -m venv .peers/simple-elmo
	.peers/simple-elmo/bin/pip install --quiet simple-elmo==0.9.2 tensorflow-cpu==2.15.1 'setuptools<80'
	$(PYTHON) -m venv .peers/elmoformanylangs
	.peers/elmoformanylangs/bin/pip install --quiet elmoformanylangs==0.0.4.post2 torch==2.13.0 overrides==3.1.0
	$(PYTHON) -m venv .peers/transformers
	.peers/transformers/bin/pip install --quiet torch==2.13.0 transformers==5.27.1
	micromamba create --quiet --yes --prefix $(CURDIR)/.peers/bilm --channel conda-forge python=3.7 pip
	.peers/bilm/bin/pip install --quiet bilm==0.1.post5 tensorflow==1.15.5 'protobuf<3.21'

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(BIN)/elmo-tf: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/dev-installed: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev]'
	@touch $@
