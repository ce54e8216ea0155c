"""Export an AG News model as int8 ONNX, and measure its throughput, start-up time and server."""

import argparse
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
from benchmarks.common import TMCLI, data_folder, median_and_range, read_rows

_STARTUP_TRIALS = 5
_CLIENTS = 32
_SINGLE_CLIENT_SECONDS = 5
_LOAD_SECONDS = 60
_MEMORY_READINGS = 6
_TEXTS = 1024


def throughput(run: str, export: str) -> None:
    """Print the export's speed-up over `pipeline()`, its test accuracy and its size."""
    from benchmarks.speed.predicting import against_pipeline

    data = data_folder() / "ag_news"
    against_pipeline(data, export, run)
    before = json.loads(Path(run, "run.json").read_text())["metrics"]["test"]["accuracy"]
    after = tmcli.evaluate(export, data)["accuracy"]
    size = sum(path.stat().st_size for path in Path(export).iterdir())
    print(
        f"Test accuracy {before:.2%} before, {after:.2%} after; the folder has {size / 1e6:.1f} MB"
    )


def startup(run: str, export: str) -> None:
    """Print how long `tmcli predict` takes for one text, with the export and with an SVM."""
    with tempfile.TemporaryDirectory() as svm:
        tmcli.baseline(data_folder() / "ag_news", svm, regulariser=1)
        for name, folder in (("export", export), ("SVM", svm)):
            command = [*TMCLI, "predict", folder, "--text", "The striker scored twice."]
            seconds = []
            for _ in range(_STARTUP_TRIALS):
                started = time.perf_counter()
                subprocess.run(command, check=True, capture_output=True)
                seconds.append(time.perf_counter() - started)
            print(f"Launch to first prediction, {name}: {median_and_range(seconds)} s")


def serve(run: str, export: str) -> None:
    """Print the latency and memory of `tmcli serve` with one client, and then with many.

    The clients share the server's cores. Each client has its own texts, and sends one per request.
    """
    texts = [row["text"] for row in read_rows(data_folder() / "ag_news/test.csv")][:_TEXTS]
    expected = tmcli.load(export).predict(texts)
    command = [*TMCLI, "serve", export, "--port", "0", "--json"]
    megabytes = []
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            # The server prints its address as a JSON object of three lines.
            url = json.loads("".join(server.stdout.readline() for _ in range(3)))["url"]
            alone = _send_requests(url, expected, time.perf_counter() + _SINGLE_CLIENT_SECONDS)
            deadline = time.perf_counter() + _LOAD_SECONDS
            with ThreadPoolExecutor(_CLIENTS) as pool:
                clients = [
                    pool.submit(_send_requests, url, expected[number::_CLIENTS], deadline)
                    for number in range(_CLIENTS)
                ]
                for _ in range(_MEMORY_READINGS):
                    time.sleep(_LOAD_SECONDS / _MEMORY_READINGS)
                    megabytes.append(f"{server.memory_info().rss / 1e6:.0f}")
            responses = [response for client in clients for response in client.result()]
        finally:
            server.terminate()
    median, slowest = 1000 * np.percentile([seconds for seconds, _ in responses], [50, 99])
    wrong = sum(not is_right for _, is_right in responses)
    print(f"One client: {1000 * np.median([seconds for seconds, _ in alone]):.1f} ms per request")
    print(
        f"{_CLIENTS} clients: {len(responses):,} requests, {wrong} failed or wrong, "
        f"{len(responses) / _LOAD_SECONDS:.0f} per second; median {median:.0f} ms, "
        f"99th percentile {slowest:.0f} ms"
    )
    print(f"Memory over the run, MB: {', '.join(megabytes)}")


def _send_requests(url: str, expected: list[dict], deadline: float) -> list[tuple[float, bool]]:
    """Request the texts of the expected records in a loop, until the deadline.

    Return the seconds that each request took, and whether its response was the expected record.
    """
    connection = HTTPConnection(url.removeprefix("http://"))
    responses = []
    for record in cycle(expected):
        started = time.perf_counter()
        if started > deadline:
            break
        connection.request("POST", "/predict", json.dumps({"inputs": record["text"]}).encode())
        answer = json.load(connection.getresponse())
        responses.append((time.perf_counter() - started, answer == [record]))
    return responses


def main() -> None:
    cases = {"throughput": throughput, "startup": startup, "serve": serve}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="This is the folder of a model fine-tuned on AG News.")
    parser.add_argument("cases", nargs="+", choices=cases, help="Take these measurements.")
    options = parser.parse_args()
    os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    with tempfile.TemporaryDirectory() as export:
        subprocess.run([*TMCLI, "export", options.run, "--int8", "-o", export], check=True)
        for case in options.cases:
            cases[case](options.run, export)


if __name__ == "__main__":
    main()
