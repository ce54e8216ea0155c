"""This module starts the server as a real process, and sends it requests."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener


@contextmanager
def serving(folder, *options, **environment):
    """Run `tmcli serve` on a free loopback port, and yield its URL."""
    command = [sys.executable, "-m", "tmcli", "serve", folder, "--port", 0, "--json", *options]
    with subprocess.Popen(
        [*map(str, command)], stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            yield json.loads("".join(process.stdout.readline() for _ in range(3)))["url"]
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 130


def ask(url, body=None, **headers):
    """Send a request, and return the status and the JSON body of the response."""
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    try:
        with build_opener(ProxyHandler({})).open(Request(url, data, headers)) as response:
            return response.status, json.load(response)
    except HTTPError as error:
        return error.code, json.load(error)
