PYTHON ?= python3
BIN := .venv/bin
DEMO := runs/demo
TMCLI := $(BIN)/tmcli

.PHONY: demo test docs

# torch goes first and alone, so that TORCH_FLAGS can point pip at a build without CUDA.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH_FLAGS) "$$(grep '^torch==' constraints.txt)"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: .venv/installed
	$(TMCLI) vocab sample:corpus sample:news -o $(DEMO)/vocab --overwrite
	$(TMCLI) pretrain sample:corpus sample:news --vocab $(DEMO)/vocab --steps 120 -o $(DEMO)/bert --overwrite
	$(TMCLI) finetune sample:news --model $(DEMO)/bert -o $(DEMO)/news-bert --overwrite
	$(TMCLI) baseline sample:news -o $(DEMO)/news-svm --overwrite
	$(TMCLI) baseline sample:ner --method crf -o $(DEMO)/ner-crf --overwrite
	$(TMCLI) report $(DEMO) -o $(DEMO)/report.md

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

docs: .venv/installed
	$(BIN)/python -m tmcli.cli.reference > docs/commands.md
