"""`tmcli embed` writes the same vectors as the `transformers` encoder."""

import numpy as np
import pytest
import torch
import transformers
from pyarrow import parquet

TEXTS = ["The striker scored twice in the final.", "Ok", "Shares fell, and fell again."]


@pytest.mark.parametrize("model_type", ["bert", "mpnet"])
@pytest.mark.parametrize("pooling", ["mean", "max", "cls"])
def test_the_vectors_are_those_of_transformers(
    cli, tiny_model, write, tmp_path, model_type, pooling
):
    folder, path = tiny_model(model_type), tmp_path / "out.npy"
    options = ["--pooling", pooling, "--layers", "1,2", "-o", path]
    cli("embed", folder, write("a.txt", "\n".join(TEXTS)), *options)
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for text, ours in zip(TEXTS, np.load(path), strict=True):
        layers = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True)
        rows = torch.cat(layers.hidden_states[1:], dim=-1)[0].detach().numpy()
        stock = {"mean": rows.mean(axis=0), "max": rows.max(axis=0), "cls": rows[0]}[pooling]
        np.testing.assert_allclose(ours, stock / np.linalg.norm(stock), atol=1e-5)


def test_both_formats_hold_every_row_of_a_long_file_in_order(cli, trained, write, tmp_path):
    file = write("a.csv", "id,text\n" + "".join(f"{n:05},goal {n % 7}\n" for n in range(2100)))
    for name in ("out.npy", "out.parquet"):
        cli("embed", trained("frozen", "news"), file, "-o", tmp_path / name)
    array, table = np.load(tmp_path / "out.npy"), parquet.read_table(tmp_path / "out.parquet")
    np.testing.assert_allclose(array, array[np.arange(2100) % 7], atol=1e-5)
    assert not np.allclose(array[0], array[1], atol=1e-3)
    assert table["id"].to_pylist() == [f"{n:05}" for n in range(2100)]
    np.testing.assert_array_equal(table["embedding"].to_pylist(), array)


def test_an_empty_text_keeps_its_row_and_gets_no_vector(cli, bert, write, tmp_path):
    file = write("a.csv", "id,text\n1,goal\n2,\n3,shares\n")
    for name in ("out.npy", "out.parquet"):
        cli("embed", bert, file, "-o", tmp_path / name)
    assert np.isnan(np.load(tmp_path / "out.npy")).mean(axis=1).tolist() == [0, 1, 0]
    vectors = parquet.read_table(tmp_path / "out.parquet")["embedding"].to_pylist()
    assert [vector is None for vector in vectors] == [False, True, False]


def test_what_cannot_be_embedded_is_refused(cli, trained, bert, write, tmp_path):
    file = write("a.txt", "A text.")
    assert ".npy, .parquet" in cli("embed", bert, file, "-o", tmp_path / "a.csv", status=2).err
    assert (
        "svm" in cli("embed", trained("svm", "news"), file, "-o", tmp_path / "a.npy", status=2).err
    )
    assert not list(tmp_path.glob("*.npy*"))
