"""Time each command, the Python API and HTTP, on a small and a large input.

    python benchmarks/interfaces.py SPLIT DATA/set

SPLIT is a directory in which speed.py has run, and the inputs are rows of the set's training file.
A command is timed as a whole process. annotation_speed.py times the annotation page.
"""

import argparse
import csv
import socket
import subprocess
import sys
import time
from functools import partial
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
from processes import run_llmssl
from tenacity import retry, stop_after_delay, wait_fixed

import llmssl
from llmssl.benchmark.splits import read_data_set

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from mock_server import MockServer, reply

ROW_COUNTS = (50, 5000)
LABEL_INTERVAL, EXPLAINED_INTERVAL = 5, 10  # one row in this many is labelled, or explained
MAX_REQUEST_TEXTS = 1000


def write_rows(path, texts, labels):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *zip(texts, labels, strict=True)])
    return path


def time_call(function):
    started = time.monotonic()
    function()
    return time.monotonic() - started


def time_commands(model, task, texts, labels, directory, teacher_url):
    partial_labels = [
        label if row % LABEL_INTERVAL == 0 else "" for row, label in enumerate(labels)
    ]
    labelled_path = write_rows(directory / "labelled.csv", texts, labels)
    partial_path = write_rows(directory / "partial.csv", texts, partial_labels)
    sample = slice(None, None, EXPLAINED_INTERVAL)
    sample_path = write_rows(directory / "sample.csv", texts[sample], labels[sample])
    output, no_teacher = ["-o", directory / "out.csv"], ["--teacher", "none"]
    teacher = ["--teacher", "mock", "--teacher-url", teacher_url, "--cache", directory / "cache"]
    commands = {
        "train --effort quick": [partial_path, *no_teacher, "-o", directory / "model"],
        "predict": [model, labelled_path, *output],
        "predict --tier fastest": [model, labelled_path, *output],
        "predict --explain": [model, sample_path, *output],
        "evaluate": [model, labelled_path],
        "monitor": [model, labelled_path],
        "review": [model, partial_path, "-o", directory / "review.csv"],
        "label --prompt names": [partial_path, "--task", task, *teacher, *output],
        "discover": [labelled_path, *no_teacher, "-o", directory / "task.json"],
        "export": [model, "-o", directory / "portable"],
        "cache show": ["--cache", directory / "cache"],
        "methods": [],
    }
    for name, arguments in commands.items():
        yield name, run_llmssl(*name.split(), *arguments).seconds


def time_server(model, texts):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "llmssl", "serve", model, "--port", str(port)]
    with (
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as server,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as client,
    ):

        def post_texts():
            for batch in batched(texts, MAX_REQUEST_TEXTS, strict=False):
                client.post("/predict", json={"texts": batch}).raise_for_status()

        try:
            wait_for_health = retry(stop=stop_after_delay(60), wait=wait_fixed(0.05))(client.get)
            yield "serve, until ready", time_call(partial(wait_for_health, "/health"))
            yield "POST /predict", time_call(post_texts)
        finally:
            server.terminate()


def time_interfaces(model, task, texts, labels):
    with TemporaryDirectory() as directory, MockServer() as teacher:
        teacher.respond = lambda _: reply(labels[0])
        yield from time_commands(model, task, texts, labels, Path(directory), teacher.url)
    yield "Python: load and predict", time_call(lambda: llmssl.load(model).predict(texts))
    yield from time_server(model, texts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=ROW_COUNTS)
    options = parser.parse_args()
    rows = read_data_set(options.directory, 1).train
    model, task = options.split / "default", options.directory / "task.json"
    for count in options.rows:
        for name, seconds in time_interfaces(model, task, rows.texts[:count], rows.labels[:count]):
            print(f"| {name} | {count:,} rows | {seconds:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
