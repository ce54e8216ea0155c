"""These tests cover what the shell and the terminal get: completions, the version and colour."""

import os
import re
from importlib import metadata

import pytest

from tests.helpers.processes import python


def test_the_shell_gets_completions_and_the_version(cli):
    words = {
        "_TMCLI_COMPLETE": "complete_bash",
        "COMP_WORDS": "tmcli export m --in",
        "COMP_CWORD": "3",
    }
    assert python("-m", "tmcli", **words).split() == ["--int8"]
    assert cli("--version").out == f"tmcli {metadata.version('tmcli')}\n"


@pytest.mark.skipif(os.name != "posix", reason="It needs a pseudo-terminal")
def test_colour_is_for_terminals_that_want_it(trained, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    command = ["-m", "tmcli", "explain", str(trained("svm", "news")), "--text", "The team won."]
    on_terminal = ["-c", f"import pty, sys; pty.spawn([sys.executable, *{command!r}])"]
    colour = re.compile(r"\x1b\[[0-9;]*\b[39][0-8](;[0-9;]*)?m")
    assert colour.search(python(*on_terminal, TERM="xterm"))
    assert not colour.search(python(*on_terminal, TERM="xterm", NO_COLOR="1"))
    assert "\x1b" not in python(*command, TERM="xterm")
