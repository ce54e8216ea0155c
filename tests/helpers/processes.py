"""This module starts real processes, either as new interpreters or with torch preloaded."""

import multiprocessing
import os
import runpy
import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile

ROOT = Path(__file__).parents[2]

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.helpers.preloaded"])


def python(*arguments, cwd=ROOT, **environment):
    """Run a new Python interpreter with these arguments, and return its standard output."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, text=True, cwd=cwd, env=os.environ | environment)


def _run_module(module, arguments, output_path):
    os.dup2(os.open(output_path, os.O_WRONLY), 1)
    sys.argv = [module, *arguments]
    sys.modules.pop(module, None)  # runpy warns of a module that is already imported.
    runpy.run_module(module, run_name="__main__", alter_sys=True)


class Forked:
    """A `Forked` runs `python -m module arguments` in a child of the fork server.

    The child shares no state with the tests, not even the hash seed. A test of what happens at
    import or at exit needs `subprocess` instead.
    """

    def __init__(self, module, *arguments):
        self._output = NamedTemporaryFile("r", encoding="utf-8")  # noqa: SIM115
        words = [str(argument) for argument in arguments]
        self.process = _CONTEXT.Process(target=_run_module, args=(module, words, self._output.name))
        self.process.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        # SIGTERM, unlike SIGKILL, lets a launcher stop its workers.
        self.process.terminate()
        self.process.join()
        self._output.close()

    def output(self):
        """Wait for the process, assert that it succeeded, and return its standard output."""
        self.process.join(timeout=200)
        assert self.process.exitcode == 0
        return self._output.read()
