PYTHON ?= python3
BIN := .venv/bin
FLOORS := .venv-floors
DEMO := runs/demo
TMCLI := $(BIN)/tmcli

.PHONY: demo test test-floors gpu-check lint pytest docs

# torch goes first and alone, so that TORCH_FLAGS can point pip at a build without CUDA.
# seqeval has no wheel, and the pip of Debian 12 can build it only with --use-pep517.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH_FLAGS) "$$(grep '^torch==' constraints.txt)"
	$(BIN)/pip install --quiet --use-pep517 --constraint constraints.txt --editable ".[dev]"
	touch $@

# Offline, the methods that need the pretrained encoder are skipped, and the report lists them.
demo: .venv/installed
	$(TMCLI) vocab sample:corpus sample:tickets -o $(DEMO)/vocab --overwrite
	$(TMCLI) pretrain sample:corpus sample:tickets --vocab $(DEMO)/vocab --steps 120 -o $(DEMO)/bert --overwrite
	$(TMCLI) compare sample:ner --methods majority,nb,crf -o $(DEMO)/ner --overwrite
	$(TMCLI) compare sample:tickets --methods majority,nb,svm,frozen:$(DEMO)/bert,zeroshot,frozen,fewshot \
		--model sentence-transformers/all-MiniLM-L6-v2 --train-sizes 96,all -o $(DEMO)/tickets --overwrite

# mypy uses one core, so the checks run beside the tests.
test: .venv/installed
	$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests start dozens of interpreters. Where Python writes no bytecode, each would compile tmcli.
pytest: .venv/installed
	$(BIN)/python -m compileall -q tmcli
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# This runs the tests on the oldest versions that pyproject.toml allows, in an environment of its own.
test-floors:
	$(PYTHON) -m venv $(FLOORS)
	$(PYTHON) tests/floors.py > $(FLOORS)/floors.txt
	$(FLOORS)/bin/pip install --quiet $(TORCH_FLAGS) "$$(grep '^torch==' $(FLOORS)/floors.txt)"
	$(FLOORS)/bin/pip install --quiet --use-pep517 --constraint $(FLOORS)/floors.txt --editable ".[dev]"
	OMP_NUM_THREADS=1 $(FLOORS)/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# This needs no network and no data. GPU_PYTHON may be any Python that has tmcli and its dev extra.
GPU_PYTHON ?= $(BIN)/python
gpu-check: $(if $(filter $(BIN)/python,$(GPU_PYTHON)),.venv/installed)
	$(GPU_PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no CUDA device.')"
	$(GPU_PYTHON) -m pytest -m gpu
	$(GPU_PYTHON) -m benchmarks.gpu_check
	$(GPU_PYTHON) -m benchmarks.speed.race base

docs: .venv/installed
	$(BIN)/python -m tmcli.cli.reference > docs/commands.md
