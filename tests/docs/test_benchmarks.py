"""The benchmarks are too slow to run here, but all that they import and patch has to exist."""

import ast
import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name, walk_packages

import pytest

import benchmarks

ROOT = Path(benchmarks.__file__).parent.parent
MODULES = [module.name for module in walk_packages(benchmarks.__path__, "benchmarks.")]


def dotted_names(folder):
    """Return the strings that name a module of tmcli, or something inside one."""
    trees = [ast.parse(path.read_bytes()) for path in (ROOT / folder).rglob("*.py")]
    constants = [
        node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)
    ]
    pattern = re.compile(r"(tmcli|torch)(\.\w+)+(:\w+)?")
    return sorted({str(node.value) for node in constants if pattern.fullmatch(str(node.value))})


@pytest.mark.parametrize("name", MODULES)
def test_a_benchmark_imports_without_running(name, monkeypatch, capsys):
    monkeypatch.delenv("TMCLI_DATA", raising=False)
    import_module(name)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("name", dotted_names("benchmarks") + dotted_names("tmcli"))
def test_what_is_patched_or_imported_by_name_exists(name):
    assert resolve_name(name) is not None


def test_the_scripts_and_the_manual_call_benchmarks_that_exist():
    files = [
        *ROOT.glob("benchmarks/**/*.sh"),
        *ROOT.glob("benchmarks/*.md"),
        *ROOT.glob("docs/*.md"),
    ]
    text = "\n".join(path.read_text(encoding="utf-8") for path in files)
    called = set(re.findall(r"python -m (benchmarks[\w.]*\w)", text))
    assert called
    assert called <= set(MODULES)
    for script in re.findall(r"benchmarks/[\w/]+\.sh", text):
        assert (ROOT / script).exists()
