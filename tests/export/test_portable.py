"""`llmssl export`, and the JavaScript example that runs its graph."""

import json
import shutil
import subprocess
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import EXAMPLES, STORED_FORMATS, make_topic_rows

import llmssl
from llmssl.inference.artifact import MANIFEST, add_manifest
from llmssl.model import Model

TEXTS = [
    *make_topic_rows(20, seed=7)[0],
    "a",
    "The  zebra\tate a mango 😍, in ሰላም café 中文",
    "x" * 200 + " truck",
    *(" ".join(make_topic_rows(count, seed=8)[0]) for count in (3, 19, 40, 2000)),
]


@pytest.fixture(scope="module")
def exported(calibrated_model_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("export") / "portable"
    llmssl.load(calibrated_model_directory).export(directory)
    return directory


@pytest.fixture(scope="module")
def example(exported, tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("needs Node.js on the PATH")
    directory = tmp_path_factory.mktemp("example") / "javascript"
    ignore = shutil.ignore_patterns("node_modules", "portable")
    shutil.copytree(EXAMPLES / "javascript", directory, ignore=ignore)
    shutil.copytree(exported, directory / "portable")
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit"], cwd=directory, check=True)
    return directory


def run_graph(directory, model, texts):
    session = onnxruntime.InferenceSession(Path(directory, "model.onnx"))
    rows = model.head_tail_tokenizer.encode_unclipped(texts)
    return np.concatenate([session.run(None, {"input_ids": [row]})[0] for row in rows])


def test_export_has_one_graph_of_standard_operators(cli, calibrated_model_directory):
    assert cli("export", calibrated_model_directory, "-o", "portable").code == 0
    names = sorted(path.name for path in Path("portable").iterdir())
    assert names == ["manifest.json", "model.onnx", "tokenizer.json"]
    graph = onnx.load("portable/model.onnx")
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} == {""}
    float_size = (calibrated_model_directory / "weights.safetensors").stat().st_size
    assert graph.ByteSize() < float_size / 3


@pytest.fixture(scope="module")
def float_model(small_encoder):
    """Without int8 activations, the two implementations must agree to rounding."""
    texts, truth = make_topic_rows(60)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("llmssl.export.onnx_export._estimate_accuracy_loss", lambda *_: 1)
        fitted = llmssl.Classifier(student=small_encoder, effort="quick", teacher=None, quiet=True)
        return fitted.fit(texts, truth)._predictor


@pytest.mark.parametrize(
    ("sizes", "multi_label"),
    [({}, False), ({"windows": 4}, False), ({"max_length": 16, "tail": 0}, False), ({}, True)],
)
def test_graph_gives_probabilities_of_accurate_tier(float_model, sizes, multi_label):
    manifest = json.loads(float_model.files[MANIFEST])
    manifest["task"]["multi_label"], manifest["class_order"] = multi_label, [2, 0, 1]
    for stage in manifest["stages"]:
        stage |= sizes | {"temperature": 3.0, "words_weight": 0.5}
    model = Model.from_files(float_model.files | add_manifest({}, manifest), "accurate")
    model.export("portable")
    actual = run_graph("portable", model, TEXTS)
    np.testing.assert_allclose(actual, model.predict_proba(TEXTS), atol=1e-4)
    assert json.loads(Path("portable", MANIFEST).read_text())["labels"] == [*model.classes_]


def test_int8_weights_give_nearly_the_same_probabilities(exported, calibrated_model_directory):
    model = llmssl.load(calibrated_model_directory, "accurate")
    assert b"MatMulIntegerToFloat" in model.files["model.onnx"]
    differences = run_graph(exported, model, TEXTS) - model.predict_proba(TEXTS)
    assert np.abs(differences).mean() < 0.01


def test_export_replaces_only_an_export(cli, calibrated_model_directory, exported):
    shutil.copytree(calibrated_model_directory, "model")
    shutil.copytree(exported, "portable")
    result = cli("export", "model", "-o", "model")
    assert (result.code, "not part of an export" in result.err) == (2, True)
    assert cli("export", "model", "-o", "portable").code == 0
    Path("portable/notes.txt").write_text("mine")
    assert "notes.txt" in cli("export", "model", "-o", "portable").err


def test_earlier_format_is_refused_with_the_upgrade_step(cli):
    zipfile.ZipFile(STORED_FORMATS).extractall()
    result = cli("export", "model-3", "-o", "portable")
    assert (result.code, "--from MODEL" in result.err) == (2, True)
    assert not Path("portable").exists()


def test_node_gives_python_probabilities(example, exported, calibrated_model_directory):
    model = llmssl.load(calibrated_model_directory)
    output = subprocess.check_output(
        ["node", "predict.js", "portable"], cwd=example, input="\n".join([*TEXTS, " "]).encode()
    )
    *records, blank = map(json.loads, output.splitlines())
    expected = run_graph(exported, model, TEXTS)
    np.testing.assert_allclose([r["probabilities"] for r in records], expected, atol=1e-3)
    assert [r["predicted"] for r in records] == [*model.classes_[expected.argmax(axis=1)]]
    assert blank == {"predicted": None, "probabilities": None}


def test_browser_classifies_a_text(example, page):
    handler = partial(SimpleHTTPRequestHandler, directory=example)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            page.goto(f"http://127.0.0.1:{server.server_port}/")
            page.get_by_label("Text").fill("I saw the tiger and a wolf")
            page.get_by_role("button").click(timeout=120_000)
            result = page.locator("output:has-text('predicted')").inner_text()
        finally:
            server.shutdown()
    assert json.loads(result)["predicted"] == "animal"
