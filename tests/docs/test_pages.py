"""The commands in the README and the guides run, and every link leads somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.helpers.server import ask, serving
from tests.helpers.small_models import narrow_bert, short_default_training
from tmcli.methods.transformer.default_encoders import SHORT_LISTS, ShortList

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "data/README.md"]


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    lines = [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]
    return [words for words in lines if words]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/tutorial.md", "docs/tasks.md", "docs/few-labels.md"]
)
def test_the_commands_run(cli, page, tiny_model, tiny_seq2seq, tmp_path, monkeypatch):
    """Tiny models stand in for the defaults on the Hub. `.ci/run` runs the lines with `make`."""
    for target in SHORT_LISTS:
        model = str(tiny_seq2seq("t5") if target == "text" else tiny_model("bert", layers=1))
        monkeypatch.setitem(SHORT_LISTS, target, ShortList((model,), model))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(ROOT / "data")
    ran = 0
    for program, *words in commands(page):
        if program == "cp":
            shutil.copy(ROOT / words[0], words[1])
        elif program == "printf":
            Path(words[-1]).write_text(words[0].replace("\\n", "\n"))
        elif words[0] == "serve":
            with serving(*words[1:]) as url:
                status, (record,) = ask(f"{url}/predict", {"inputs": ["A goal."]})
            assert (status, record["text"]) == (200, "A goal.")
        elif program == "tmcli":
            ran += 1
            if "--steps" in words:
                words[words.index("--steps") + 1] = "10"
            with narrow_bert(), short_default_training():
                printed = cli(*words).out
            if "-o" in words:
                output = Path(words[words.index("-o") + 1])
                assert any(output.iterdir()) if output.is_dir() else output.stat().st_size
            else:
                assert printed
        else:
            assert program in ("make", "pip")
    assert ran >= 4


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
