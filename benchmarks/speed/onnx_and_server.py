"""An AG News run as int8 ONNX: its rate and score, its start-up, and a server under load."""

import argparse
import csv
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil

import tmcli
from benchmarks.common import TMCLI, data_folder, spread

_CLIENTS, _SECONDS, _TEXTS = 32, 60, 1024


def rate(run: str, export: str) -> None:
    from benchmarks.speed.predicting import against_pipeline

    data = data_folder() / "ag_news"
    against_pipeline(data, export, run)
    before = json.loads(Path(run, "run.json").read_text())["metrics"]["test"]["accuracy"]
    after = tmcli.evaluate(export, data)["accuracy"]
    size = sum(path.stat().st_size for path in Path(export).iterdir())
    print(
        f"Test accuracy {before:.2%} before, {after:.2%} after; the folder has {size / 1e6:.1f} MB"
    )


def start(run: str, export: str) -> None:
    with tempfile.TemporaryDirectory() as svm:
        tmcli.baseline(data_folder() / "ag_news", svm, regulariser=1)
        for name, folder in (("export", export), ("SVM", svm)):
            spans = []
            for _ in range(5):
                started = time.perf_counter()
                command = [*TMCLI, "predict", folder, "--text", "The striker scored twice."]
                subprocess.run(command, check=True, capture_output=True)
                spans.append(time.perf_counter() - started)
            print(f"Start to first prediction, {name}: {spread(spans)} s")


def serve(run: str, export: str) -> None:
    """The clients share the server's cores. Each has texts of its own, one to a request."""
    with (data_folder() / "ag_news/test.csv").open(newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)][:_TEXTS]
    expected = tmcli.load(export).predict(texts)
    command = [*TMCLI, "serve", export, "--port", "0", "--json"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = json.loads("".join(server.stdout.readline() for _ in range(3)))["url"]
            alone = _client(url, expected, time.perf_counter() + 5)
            end, memory = time.perf_counter() + _SECONDS, []
            with ThreadPoolExecutor(_CLIENTS) as pool:
                clients = [
                    pool.submit(_client, url, expected[at::_CLIENTS], end) for at in range(_CLIENTS)
                ]
                for _ in range(6):
                    time.sleep(_SECONDS / 6)
                    memory.append(f"{server.memory_info().rss / 1e6:.0f}")
            spans, right = np.concatenate([client.result() for client in clients]).T
        finally:
            server.terminate()
    middle, slow = 1000 * np.percentile(spans, [50, 99])
    print(f"One client: {1000 * np.median([span for span, _ in alone]):.1f} ms a request")
    print(
        f"{_CLIENTS} clients: {len(spans):,} requests, {int((1 - right).sum())} failed or wrong, "
        f"{len(spans) / _SECONDS:.0f} a second; median {middle:.0f} ms, 99% under {slow:.0f} ms"
    )
    print(f"Memory over the run, MB: {', '.join(memory)}")


def _client(url: str, records: list[dict], end: float) -> list[tuple[float, bool]]:
    connection, found = HTTPConnection(url.removeprefix("http://")), []
    for record in cycle(records):
        if (started := time.perf_counter()) > end:
            break
        connection.request("POST", "/predict", json.dumps({"inputs": record["text"]}).encode())
        answer = json.load(connection.getresponse())
        found.append((time.perf_counter() - started, answer == [record]))
    return found


def main() -> None:
    cases = {case.__name__: case for case in (rate, start, serve)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a model that was fine-tuned on AG News")
    parser.add_argument("cases", nargs="+", choices=cases)
    options = parser.parse_args()
    os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    with tempfile.TemporaryDirectory() as export:
        subprocess.run([*TMCLI, "export", options.run, "--int8", "-o", export], check=True)
        for case in options.cases:
            cases[case](options.run, export)


if __name__ == "__main__":
    main()
