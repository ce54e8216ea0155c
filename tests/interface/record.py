"""Add today's public names to `recorded.json`: `python -m tests.interface.record`.

Run this before a release. It only adds, so a name that was once released stays guarded.
"""

import inspect
import json
import re
import shlex
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from typer.testing import CliRunner

import tmcli
from tmcli.cli.app import app

RECORD = Path(__file__).with_name("recorded.json")
FEW_ROWS = "--train-size 24 --eval-size 8"

# The commands run in this order, in one folder, so a later one can use an earlier one's output.
JSON_COMMANDS = [
    "check sample:news",
    "agree first.csv second.csv",
    "baseline sample:news -o news --eval-size 8",
    "baseline sample:news -o unwritten --dry-run",
    f"baseline sample:ner -o ner {FEW_ROWS}",
    "baseline sample:reviews -o reviews",
    "baseline sample:questions -o questions",
    "baseline sample:translation -o translation",
    "tune sample:news --method nb --trials 2 -o tuned",
    "compare sample:news --methods majority,nb --train-sizes 8,16 --eval-size 8 -o compared",
    "report news",
    *(
        f"evaluate {sample} sample:{sample}"
        for sample in ("news", "ner", "reviews", "questions", "translation")
    ),
    "score first.csv second.csv",
    "predict news --text 'A goal.' --top-k 2",
    "predict news --text 'A goal.' -o predicted.csv",
    "predict ner --text 'Ida Quist lives in Oslo.'",
    "predict reviews --text 'It was late.'",
    "predict questions --text 'Who founded it?' --pair 'Ida founded it.'",
    "predict translation --text 'A cat.'",
    "explain news --text 'A goal.'",
    "explain news",
    "vocab sample:corpus --vocab-size 300 -o vocabulary",
    "pretrain sample:corpus --vocab vocabulary --init random --steps 1 -o bert",
    f"finetune sample:news --model bert --steps 1 {FEW_ROWS} -o finetuned",
    f"distill news sample:news --model bert --steps 1 {FEW_ROWS} -o distilled",
    "embed bert first.csv -o vectors.npy",
    "vectors train sample:news --min-count 4 --dimension 4 --epochs 1 --threads 1 -o vectors",
    "vectors similar vectors the",
    "vectors convert vectors -o vectors.txt",
]


def flags(command=None, name=""):
    """Return each command's flags. A flag with fixed choices also has an entry for each choice."""
    command = command or typer.main.get_command(app)
    found = {}
    for subname, subcommand in getattr(command, "commands", {}).items():
        found |= flags(subcommand, f"{name} {subname}".strip())
    names = set()
    hints = getattr(command.callback, "__annotations__", {})
    annotations = {key: _plain_type(hint) for key, hint in hints.items()}
    for parameter in command.params:
        if parameter.param_type_name == "option":
            names |= {*parameter.opts, *parameter.secondary_opts}
            kind = annotations.get(parameter.name)
            if get_origin(kind) is Literal:
                names |= {f"{parameter.opts[0]}={choice}" for choice in get_args(kind)}
    return found | {name or "tmcli": names}


def _plain_type(hint):
    """Return the type inside `Annotated[X | None, ...]`."""
    while get_args(hint) and get_origin(hint) is not Literal:
        hint = get_args(hint)[0]
    return hint


def python_names():
    """Return each public name with its parameters."""
    from tmcli.span_metric import SpanMetric

    found = {"tmcli": set(tmcli.__all__), "tmcli.span_metric": {SpanMetric.__name__}}
    for name in tmcli.__all__:
        if inspect.isfunction(value := getattr(tmcli, name)):
            found[name] = set(inspect.signature(value).parameters)
    found["Predictor.predict"] = set(inspect.signature(tmcli.Predictor.predict).parameters)
    return found


def json_keys(folder):
    """Run `JSON_COMMANDS` in the folder, and return the key paths that each command printed."""
    found = {}
    with chdir(folder):
        for name, last in (("first.csv", "sport"), ("second.csv", "money")):
            rows = ["text,label", "A late goal.,sport", "Shares fell.,money", f"A big fee.,{last}"]
            Path(name).write_text("\n".join(rows), encoding="utf-8")
        for line in JSON_COMMANDS:
            words = shlex.split(line)
            result = CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False)
            assert result.exit_code == 0, result.stderr
            command = " ".join(words[:2]) if words[0] == "vectors" else words[0]
            found.setdefault(command, set()).update(_key_paths(json.loads(result.stdout)))
    return found


def _key_paths(value, prefix=""):
    if isinstance(value, list):
        for item in value:
            yield from _key_paths(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield prefix + key
            yield from _key_paths(item, f"{prefix}{key}.")


def _documented(keys):
    """Keep the paths whose every key stands in the manual as code. The others are not promised."""
    pages = (Path(tmcli.__file__).parent.parent / "docs").glob("*.md")
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    code = " ".join(re.findall(r"`+([^`]+)`+", text))
    words = set(re.findall(r"\w+", code.replace("-", "_").replace("__", " ")))
    return {
        command: {path for path in paths if words.issuperset(path.split("."))}
        for command, paths in keys.items()
    }


def main():
    record = json.loads(RECORD.read_text(encoding="utf-8")) if RECORD.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        keys = _documented(json_keys(folder))
    for kind, owners in {"flags": flags(), "python": python_names(), "json": keys}.items():
        for owner, names in owners.items():
            known = record.setdefault(kind, {}).get(owner, "").split()
            record[kind][owner] = " ".join(sorted(names.union(known)))
    RECORD.write_text(json.dumps(record, indent=2, sort_keys=True) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
