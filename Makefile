PYTHON ?= python3
BIN := .venv/bin
DEMO := runs/demo
TMCLI := $(BIN)/tmcli

.PHONY: demo test lint pytest docs

# torch goes first and alone, so that TORCH_FLAGS can point pip at a build without CUDA.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH_FLAGS) "$$(grep '^torch==' constraints.txt)"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: .venv/installed
	$(TMCLI) vocab sample:corpus sample:news -o $(DEMO)/vocab --overwrite
	$(TMCLI) pretrain sample:corpus sample:news --vocab $(DEMO)/vocab --steps 120 -o $(DEMO)/bert --overwrite
	$(TMCLI) compare sample:ner --methods majority,nb,crf -o $(DEMO)/ner --overwrite
	$(TMCLI) compare sample:news --methods majority,nb,svm,frozen,finetune --model $(DEMO)/bert \
		--train-sizes 8,32,all --seeds 2 -o $(DEMO)/news --overwrite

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

docs: .venv/installed
	$(BIN)/python -m tmcli.cli.reference > docs/commands.md
