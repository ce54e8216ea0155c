"""Each recipe runs with the command in its first line, on a sample and for two steps."""

import shlex
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = {"ag_news": "sample:news", "conll2003": "sample:ner"}


@pytest.mark.parametrize("recipe", sorted(ROOT.glob("recipes/*.toml")), ids=lambda path: path.stem)
def test_a_run_takes_the_settings_of_its_recipe(cli, recipe, tiny_model, tmp_path):
    text = recipe.read_text(encoding="utf-8")
    _, verb, data, flag, config, *_ = shlex.split(text.splitlines()[0].removeprefix("#"))
    assert (flag, ROOT / config) == ("--config", recipe)
    wanted = tomllib.loads(text)
    network = {"model": tiny_model("roberta")} if verb == "finetune" else {"vocab_size": 1000}
    small = {"steps": 2, "dev_size": 20, **network}
    if "freeze_layers" in wanted:
        small["freeze_layers"] = 1  # The tiny model has two.
    flags = [part for key, value in small.items() for part in (f"--{key.replace('_', '-')}", value)]

    run = cli(verb, SAMPLES[data], "--config", recipe, *flags, "-o", tmp_path / "run", "--json")

    kept = {key: value for key, value in wanted.items() if key not in (*small, "epochs")}
    assert kept
    assert {key: run.json["settings"][key] for key in kept} == kept
