"""Against real Ollama and llama-server; `make test-servers` sets both up."""

import json
from pathlib import Path

import pytest
import real_servers
from conftest import CLASSES, EXAMPLES, read_csv, write_csv

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def server_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("servers")


@pytest.fixture(scope="module", params=[real_servers.run_ollama, real_servers.run_llama_server])
def teacher(request, server_directory):
    with request.param(server_directory) as url:
        yield ["--teacher", real_servers.NAME, "--teacher-url", url, "--concurrency", 2]


def test_label_gives_labels_with_probabilities(cli, teacher):
    texts = ["I loved it, wonderful!", "Terrible. I hated it.", "A great film.", "Awful and dull."]
    write_csv("in.csv", [["text"], *([text] for text in texts)])
    task = ["--labels", "positive,negative", "--instruction", "Decide the review's sentiment."]
    assert cli("label", "in.csv", *task, *teacher, "-o", "out.csv").code == 0
    rows = read_csv("out.csv")
    assert [row["predicted"] for row in rows] == ["positive", "negative"] * 2
    assert all(0.5 <= float(row["confidence"]) < 1 for row in rows)


def test_second_training_run_uses_cache(cli, teacher, tickets, small_encoder):
    write_csv(
        "in.csv", [("text", "label"), *zip(tickets.texts[::8], tickets.labels[::8], strict=True)]
    )
    options = [
        "--task",
        EXAMPLES / "task.json",
        "--student",
        small_encoder,
        "--prompt",
        "zero-shot",
    ]
    assert cli("train", "in.csv", *options, *teacher).code == 0
    report = json.loads(Path("model/report.json").read_text())["teacher"]
    assert report["answered"] == 13
    assert report["usage"]["input_tokens"] > 13 * 50
    assert "0 questions asked" in cli("train", "in.csv", *options, *teacher).out
    assert cli("predict", "model", EXAMPLES / "new.csv", "-o", "out.csv").code == 0
    assert read_csv("out.csv")[-1]["predicted"] in CLASSES


def test_invalid_path_aborts_with_http_status(cli, teacher):
    write_csv("in.csv", [["text"], ["hello"]])
    result = cli(
        "label", "in.csv", "--labels", "a,b", *teacher, "--teacher-url", teacher[3] + "/no"
    )
    assert result.code == 1
    assert "HTTP 404" in result.err
