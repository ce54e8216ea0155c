"""A file is written whole or not at all, and a stream is written to and never replaced."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tmcli.runs.atomic_writes import open_whole, replacing


def test_of_two_writers_one_wins_whole(tmp_path):
    path = tmp_path / "same.csv"
    with open_whole(path) as first:
        with open_whole(path) as second:
            for _ in range(3):
                for file, line in ((first, "a\n"), (second, "bb\n")):
                    file.write(line)
                    file.flush()
        assert path.read_text() == "bb\n" * 3
    assert path.read_text() == "a\n" * 3
    assert [*tmp_path.iterdir()] == [path]


def test_a_failure_leaves_the_old_file_and_no_draft(write, tmp_path):
    path = write("a" * 250, "old")
    with pytest.raises(KeyboardInterrupt), open_whole(path) as file:
        file.write("half")
        raise KeyboardInterrupt
    assert {one: one.read_text() for one in tmp_path.iterdir()} == {path: "old"}


@pytest.mark.parametrize("mode", [0o600, 0o664])
@pytest.mark.parametrize("ending", ["jsonl", "csv", "xlsx"])
def test_a_replaced_file_keeps_its_mode_and_its_link(cli, trained, write, tmp_path, mode, ending):
    path, link = write("old", "old"), tmp_path / f"link.{ending}"
    path.chmod(mode)
    link.symlink_to(path)
    cli("predict", trained("svm", "news"), "--text", "A goal.", "-o", link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, mode)
    assert path.read_bytes() != b"old"


def test_a_draft_is_no_more_readable_than_its_file_will_be(write, tmp_path):
    usual, private = write("usual", ""), write("private", "")
    private.chmod(0o600)
    with replacing(private) as draft:
        assert draft.stat().st_mode & 0o077 == 0
    with replacing(tmp_path / "new"):
        pass
    assert (tmp_path / "new").stat().st_mode == usual.stat().st_mode


def test_a_pipe_gets_each_part_as_it_is_written(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as reader:
        opened = reader.submit(pipe.open)
        with open_whole(pipe) as file, opened.result() as other_end:
            file.write("first\n")
            file.flush()
            assert other_end.readline() == "first\n"
    assert pipe.is_fifo()


def test_a_library_may_seek_in_what_goes_to_a_stream(write):
    log = write("app.log", "earlier\n")
    with (
        log.open("a") as file,
        replacing(Path(f"/dev/fd/{file.fileno()}")) as draft,
        draft.open("w") as writer,
    ):
        writer.write("? rows\n")
        writer.seek(0)
        writer.write("7")
    assert log.read_text() == "earlier\n7 rows\n"


def predict(*arguments, **streams):
    command = [sys.executable, "-m", "tmcli", "predict", *arguments]
    return subprocess.run(command, check=False, stderr=subprocess.PIPE, text=True, **streams)


def test_standard_output_is_appended_to_where_the_shell_appends(trained, write):
    log = write("app.log", "earlier\n")
    with log.open("a") as file:
        predict(trained("svm", "news"), "--text", "A goal.", "-o", "/dev/stdout", stdout=file)
    earlier, record = log.read_text().splitlines()
    assert (earlier, json.loads(record)["text"]) == ("earlier", "A goal.")


def test_the_file_behind_standard_input_is_not_replaced(trained, write):
    texts = write("texts.txt", "A goal.\n")
    with texts.open() as file:
        done = predict(trained("svm", "news"), "-", "-o", texts, stdin=file)
    assert (done.returncode, texts.read_text()) == (2, "A goal.\n")
