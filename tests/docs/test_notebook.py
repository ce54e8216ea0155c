"""The notebook's cells run as they stand."""

import json
from pathlib import Path

NOTEBOOK = Path(__file__).parents[2] / "docs/notebook.ipynb"


def test_the_notebook_goes_from_a_csv_to_a_report(samples, small_bert, tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(samples)
    (tmp_path / "docs").mkdir()
    monkeypatch.chdir(tmp_path / "docs")
    # The tests are offline, so a local encoder stands in for those of the Hub.
    monkeypatch.setattr(
        "tmcli.experiments.experiment.Experiment.encoders", lambda _: [str(small_bert)]
    )
    names = {}
    for cell in json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert len(names["report"]["comparisons"][0]["results"]) == 3
    assert "<iframe" in names["report"]._repr_html_()
    assert len(names["model"].labels) == 12
    assert names["scores"].mean() > 0.4
