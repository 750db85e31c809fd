"""Compare an exported graph in Node.js and in Python, and with the `accurate` tier.

Each split is a directory in which speed.py has run. The example's packages must be installed.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np
from peers.split_files import read_labelled_rows

import llmssl
from llmssl.inference.onnx_encoder import open_session

EXAMPLE = Path(__file__).parent.parent / "examples" / "javascript"


def compare_runtimes(split, example):
    texts, labels = read_labelled_rows(split / "test.csv")
    texts = [" ".join(text.split()) for text in texts]  # predict.js reads one text a line
    model = llmssl.load(split / "default", "accurate")
    model.export(directory := split.resolve() / "portable")
    session = open_session((directory / "model.onnx").read_bytes())
    tokens = model.head_tail_tokenizer.encode_unclipped(texts)
    python = np.concatenate([session.run(None, {"input_ids": [ids]})[0] for ids in tokens])
    started, command = time.monotonic(), ["node", example / "predict.js", directory]
    output = subprocess.check_output(command, input="\n".join(texts).encode())
    seconds = time.monotonic() - started
    node = np.array([json.loads(line)["probabilities"] for line in output.splitlines()])
    exported, accurate = model.classes_[python.argmax(axis=1)], model.predict(texts)
    return {
        "texts": len(texts),
        "max_node_difference": float(np.abs(node - python).max()),
        "graph_accuracy": float(np.mean(exported == labels)),
        "accurate_accuracy": float(np.mean(accurate == labels)),
        "agreement": float(np.mean(exported == accurate)),
        "node_seconds": seconds,
        "megabytes": (directory / "model.onnx").stat().st_size / 1e6,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splits", type=Path, nargs="+")
    parser.add_argument("--example", type=Path, default=EXAMPLE)
    options = parser.parse_args()
    for split in options.splits:
        print(split.name, compare_runtimes(split, options.example), flush=True)
