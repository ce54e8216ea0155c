"""The wheel holds everything that the package needs."""

import zipfile
from pathlib import Path

from tests.helpers.processes import python


def test_the_wheel_works_away_from_the_checkout(tmp_path):
    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        names = {Path(name).name for name in wheel.namelist()}
    assert names >= {"LICENSE", "py.typed", "page.html", "explanations.html"}
    away = {"cwd": tmp_path, "PYTHONPATH": str(tmp_path / "site")}
    assert python("-c", "import tmcli; print(tmcli.__file__)", **away).startswith(str(tmp_path))
    python("-m", "tmcli", "compare", "sample:news", "--methods", "nb,svm", "-o", "out", **away)
    assert "svm" in (tmp_path / "out/report.html").read_text()
